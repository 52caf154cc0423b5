"""A reader or a writer for each file format."""
