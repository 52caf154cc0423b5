"""The BP-Trans network and its checkpoints."""
