"""Editing, history, episodes and the queue, over the store. Nothing here needs Qt."""
