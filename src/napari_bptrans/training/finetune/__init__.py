"""Learning from a project's reviewed frames."""
