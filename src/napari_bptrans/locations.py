"""The user's own folders. ``BPTRANS_HOME`` moves both."""

import os
from pathlib import Path

_NAME = "napari-bptrans"


def data_folder() -> Path:
    """Holds the project for work begun without one."""
    import platformdirs

    home = os.environ.get("BPTRANS_HOME")
    return Path(home) if home else platformdirs.user_data_path(_NAME, appauthor=False)


def cache_folder() -> Path:
    """Holds what can be made again: video indexes and networks prepared for the CPU."""
    import platformdirs

    home = os.environ.get("BPTRANS_HOME")
    return Path(home, "cache") if home else platformdirs.user_cache_path(_NAME, appauthor=False)
