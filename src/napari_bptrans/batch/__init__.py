"""Labelling many sources into a project."""
