"""What the panels of one viewer share."""
