"""The marks on what we write, by which a scan of a folder knows not to read it as input."""

import json
from contextlib import closing
from pathlib import Path, PurePosixPath

from napari_bptrans import paths
from napari_bptrans.errors import SourceError

PROJECT_FILE_NAME = "bptrans.sqlite"
MANIFEST_NAME = ".bptrans-export.json"
OVERLAY_COMMENT = "napari-bptrans overlay"  # The container's ``comment``.


def is_project_file(path: Path) -> bool:
    """Whether it is a project's database, its journal or a link to either.

    A scan must not open these: closing a file drops all of this process's POSIX locks on it,
    SQLite's too.
    """
    if path.is_symlink():
        path = path.resolve()
    return path.name.startswith(PROJECT_FILE_NAME)


def is_overlay(video: Path) -> bool:
    """False for a video that cannot be read, so that opening it says what is wrong."""
    import av  # Slow to import, and a machine that only trains lacks it.

    from napari_bptrans.sources.packets import Demuxer

    try:
        with closing(Demuxer(video, lambda: video.open("rb"))) as demuxer:
            # Matroska puts the key in capitals.
            tags = {key.lower(): value for key, value in demuxer.container.metadata.items()}
    except (av.FFmpegError, OSError, ValueError, SourceError):
        return False
    return tags.get("comment") == OVERLAY_COMMENT


def read_manifest(folder: Path) -> set[str]:
    """The POSIX paths, relative to a folder, that an export wrote there. Empty if none did."""
    manifest = folder / MANIFEST_NAME
    if not paths.is_file(manifest):
        return set()
    try:
        match json.loads(manifest.read_bytes()):
            case {"files": list(names)} if all(_stays_inside(name) for name in names):
                return set(names)
        cause = "it is not a list of the folder's files"
    except OSError as error:
        cause = str(error.strerror)
    except ValueError:
        cause = "it is not JSON"
    raise SourceError(
        f"Cannot read the export's manifest {manifest}: {cause}. "
        "Move that export away, or export to another folder."
    )


def _stays_inside(name: object) -> bool:
    if not isinstance(name, str):
        return False
    path = PurePosixPath(name)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts
