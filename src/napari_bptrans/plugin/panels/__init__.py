"""The docked panels, and their keys and tools."""
