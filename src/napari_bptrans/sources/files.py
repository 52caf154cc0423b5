"""Which files are data, and in what order they come."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from napari_bptrans.errors import SourceError

TIFF_SUFFIXES = (".tif", ".tiff")
STILL_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", *TIFF_SUFFIXES)
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".asf"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts"),
)


def natural_order(path: Path) -> tuple[list[list[str | int]], str]:
    """A sort key that puts ``frame2`` before ``frame10``."""
    parts = [re.split(r"(\d+)", part.casefold()) for part in path.parts]
    return [[int(run) if run.isdecimal() else run for run in part] for part in parts], str(path)


def walk(folder: Path) -> list[Path]:
    """The files under a folder in natural order, less hidden ones and any dataset's masks."""

    def refuse(error: OSError) -> None:
        raise SourceError(f"Cannot list {error.filename}: {error.strerror}. Check the path.")

    found = []
    visited = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # A second link to the same folder.
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        if "images" in folders and "masks" in folders:
            folders.remove("masks")
        found += [Path(parent, name) for name in files if not name.startswith(".")]
    return sorted(found, key=natural_order)


def is_dataset(folder: Path) -> bool:
    return (folder / "images").is_dir() and (folder / "masks").is_dir()


def is_data(path: Path) -> bool:
    """Whether a file found in a folder is meant to be read. DICOM files often have no suffix."""
    if path.suffix.lower() in (*STILL_SUFFIXES, *VIDEO_SUFFIXES):
        return True
    from napari_bptrans.sources.dicom import holds_images

    return holds_images(path)


class Input(NamedTuple):
    """A file to read, its path inside the input folder, and the name of that folder."""

    path: Path
    name: str
    collection: str


def folder_title(folder: Path) -> str:
    """A folder's name. Every dataset has an ``images``, so that goes by its parent's."""
    folder = folder.resolve()
    return (folder.parent if folder.name == "images" else folder).name


def find_inputs(path: Path) -> list[Input]:
    """A file, or each file of a folder. A dataset's input folder is its ``images/``."""
    if not path.exists():
        raise SourceError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        return [Input(path, path.name, folder_title(path.parent))]
    root = path / "images" if is_dataset(path) else path
    title = folder_title(root)
    found = [Input(f, f.relative_to(root).as_posix(), title) for f in walk(root) if is_data(f)]
    if not found:
        raise SourceError(f"{root} holds no videos, images or DICOM files. Check the path.")
    return found
