"""The marks on what we write, by which a scan of a folder knows not to read it as input."""

import json
from pathlib import Path, PurePosixPath

from napari_bptrans import paths
from napari_bptrans.errors import SourceError

PROJECT_FILE_NAME = "bptrans.sqlite"
MANIFEST_NAME = ".bptrans-export.json"
OVERLAY_COMMENT = "napari-bptrans overlay"  # The container's ``comment``.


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
