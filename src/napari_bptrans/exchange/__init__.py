"""Masks into and out of a project."""
