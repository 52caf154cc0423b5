"""The ``bptrans`` command line."""
