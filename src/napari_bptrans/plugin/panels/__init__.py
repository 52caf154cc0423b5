"""The four docked panels, and what they have in common."""
