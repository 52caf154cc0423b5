"""The parts of the Review panel: its keys and tools, the cards, the timeline and the grid."""
