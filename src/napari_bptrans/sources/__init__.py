"""Lazy frame readers."""
