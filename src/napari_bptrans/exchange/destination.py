"""Where an export goes. It appears whole, and replaces nothing unasked."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_bptrans.atomic import staged
from napari_bptrans.errors import ProjectError
from napari_bptrans.project.store import ProjectStore

_EXPORTED = (".png", ".tif", ".csv", ".json", ".txt", ".yaml", ".html", ".mp4")


@contextmanager
def destination(project: ProjectStore, path: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield a hidden path to write a file or a folder at, which then takes ``path``'s place."""
    path = path.resolve()
    try:
        taken = path.is_file() or (path.is_dir() and any(path.iterdir()))
        if taken and not overwrite:
            raise ProjectError(f"{path} exists already. Choose another path, or ask to overwrite.")
        if taken:
            _check_replaceable(project, path)
        path.parent.mkdir(parents=True, exist_ok=True)
        aside = tempfile.TemporaryDirectory(dir=path.parent, prefix=".replaced-")
        with aside, staged(path) as draft:
            yield draft
            if taken and not (draft.is_file() and path.is_file()):
                path.rename(Path(aside.name, path.name))
    except OSError as error:
        raise ProjectError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Check that the folder can be written and that the disk has room."
        ) from error


def _check_replaceable(project: ProjectStore, path: Path) -> None:
    """Overwriting is for an earlier export, and not for a mistyped path to anything else."""
    if any(source.path and source.path.is_relative_to(path) for source in project.sources):
        raise ProjectError(f"{path} holds frames of this project. Choose another path.")
    for file in path.rglob("*") if path.is_dir() else [path]:
        is_harmless = file.name in (".DS_Store", "Thumbs.db") or (file == path and not path.suffix)
        if file.is_file() and file.suffix not in _EXPORTED and not is_harmless:
            raise ProjectError(f"{file} is not part of an export. Choose another path.")
