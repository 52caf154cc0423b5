"""The one way to write outside a project: whole or not at all, and only over our own files."""
