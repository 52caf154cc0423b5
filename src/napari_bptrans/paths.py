"""Asks what is at a path. Unlike ``Path.exists``, these never take unreadable for missing."""

import stat
from pathlib import Path

from napari_bptrans.errors import UnreadableError


def exists(path: Path) -> bool:
    return _mode(path) != 0


def is_file(path: Path) -> bool:
    return stat.S_ISREG(_mode(path))


def is_dir(path: Path) -> bool:
    return stat.S_ISDIR(_mode(path))


def _mode(path: Path) -> int:
    try:
        return path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return 0
    except OSError as error:
        raise UnreadableError(
            f"Cannot read {path}: {error.strerror}. Check its permissions and those of its "
            "folders, and that its drive is connected."
        ) from error
