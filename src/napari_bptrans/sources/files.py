"""Which files are data, and in what order they come."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from napari_bptrans import paths
from napari_bptrans.errors import SourceError, UnreadableError
from napari_bptrans.sources.own_files import (
    MANIFEST_NAME,
    PROJECT_FILE_NAME,
    is_overlay,
    is_project_file,
    read_manifest,
)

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


@contextmanager
def collecting(problems: list[str] | None) -> Iterator[None]:
    """Add the message of a source's failure to ``problems`` and go on. With no list, raise it."""
    try:
        yield
    except SourceError as error:
        if problems is None:
            raise
        problems.append(str(error))


def unlistable(error: OSError) -> UnreadableError:
    return UnreadableError(
        f"Cannot list {error.filename}: {error.strerror}. "
        "Check its permissions, and that its drive is connected."
    )


def walk(folder: Path, problems: list[str] | None = None) -> list[Path]:
    """The files under a folder in natural order.

    Hidden files, any dataset's masks, and the projects and exports in subfolders are passed over.
    So is an export in the folder itself, if it lies among the user's own data.
    """

    def report(error: OSError) -> None:
        with collecting(problems):
            raise unlistable(error)

    found = []
    visited = set()
    exported: set[Path] = set()
    exported_here: set[Path] = set()
    for parent, folders, names in folder.walk(on_error=report, follow_symlinks=True):
        subfolders = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        folders.clear()  # Nothing below is entered unless this folder turns out to be input.
        is_named = parent == folder
        real = parent.resolve()  # A folder may have a second link.
        if real in visited or (PROJECT_FILE_NAME in names and not is_named):
            continue
        visited.add(real)
        if "images" in subfolders and "masks" in subfolders:
            subfolders.remove("masks")
        with collecting(problems):
            if MANIFEST_NAME in names:
                listed = exported_here if is_named else exported
                listed.update(parent / name for name in read_manifest(parent))
            folders.extend(subfolders)
            found += [parent / name for name in names if not name.startswith(".")]
    files = set(found) - exported
    if exported_here and any(is_data(file) for file in files - exported_here):
        files -= exported_here
    return sorted(files, key=natural_order)


def is_dataset(folder: Path) -> bool:
    return paths.is_dir(folder / "images") and paths.is_dir(folder / "masks")


def is_data(path: Path) -> bool:
    """Whether a file is of a kind that we read. DICOM files often have no suffix."""
    if is_project_file(path):
        return False
    if path.suffix.lower() in (*STILL_SUFFIXES, *VIDEO_SUFFIXES):
        return True
    from napari_bptrans.sources.dicom import holds_images

    return holds_images(path)


class Input(NamedTuple):
    """A file to read, its path inside the input folder, and the name of that folder.

    With a ``frame_rate``, it is a folder whose stills are the frames of one clip.
    """

    path: Path
    name: str
    collection: str
    frame_rate: float | None = None


def folder_title(folder: Path) -> str:
    """A folder's name. Every dataset has an ``images``, so that goes by its parent's."""
    folder = folder.resolve()
    return (folder.parent if folder.name == "images" else folder).name


def find_inputs(path: Path, problems: list[str] | None = None) -> list[Input]:
    """A file, or each file of a folder. A dataset's input folder is its ``images/``.

    ``problems`` collects a message for each subfolder that cannot be read. Without it, one raises.
    """
    if not paths.exists(path):
        raise SourceError(f"{path} does not exist. Check the path.")
    if not paths.is_dir(path):
        if is_project_file(path):
            raise SourceError(f"{path} is a project's own file. Give videos or images as input.")
        return [Input(path, path.name, folder_title(path.parent))]
    root = path / "images" if is_dataset(path) else path
    title = folder_title(root)
    files = [file for file in walk(root, problems) if _is_input(file)]
    if not files:
        raise SourceError(
            f"{root} holds no videos, images or DICOM files that can be read. Check the path. "
            "Projects, exports and overlays inside it are read only when they are named."
        )
    return [Input(file, file.relative_to(root).as_posix(), title) for file in files]


def _is_input(file: Path) -> bool:
    return is_data(file) and not (file.suffix.lower() in VIDEO_SUFFIXES and is_overlay(file))
