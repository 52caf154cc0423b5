"""Where nothing may be written: outside the chosen folder, on a source, or in a project's files."""

import functools
import itertools
from collections.abc import Iterable
from pathlib import Path

from napari_bptrans import paths
from napari_bptrans.errors import ProjectError
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.sources.own_files import PROJECT_FILE_NAME

RESERVED_PREFIX = ".bptrans"  # Of the manifest and of staging folders.
_PROJECT_FOLDERS = ("models", "backups")


class Confined:
    """Turns names into paths that lie inside one resolved folder, with no link on the way."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._folders: dict[str, Path] = {}  # Checked once, however many files each holds.

    def __truediv__(self, name: str) -> Path:
        folder, slash, last = name.rpartition("/")
        if folder not in self._folders:
            self._folders[folder] = self._unlinked(self / folder if folder else self.root)
        path = self._folders[folder] / last
        is_absolute = slash and not folder
        # On Windows, a backslash or a drive makes the path's name differ from ``last``.
        if is_absolute or last in ("", "..") or path.name != last:
            raise ProjectError(f"{name!r} would lead out of {self.root}. Choose another path.")
        if last.casefold().startswith(RESERVED_PREFIX):
            raise ProjectError(f"{path} is reserved for an export's own use. Choose another path.")
        return path

    @staticmethod
    def _unlinked(folder: Path) -> Path:
        if folder.resolve() != folder:
            raise ProjectError(
                f"{folder} is a link to {folder.resolve()}, and an export follows no links. "
                "Remove the link, or choose another path."
            )
        return folder


class Guard:
    """Refuses what no option may replace."""

    def __init__(self, project: ProjectStore) -> None:
        self._project = project
        self._checked: set[Path] = set()

    def check_outside_projects(self, path: Path) -> None:
        """An export may lie in a project's folder, but not among its own files or in a clip."""
        for part in itertools.chain([path], path.parents):
            if part in self._checked:
                break
            if self._clips and paths.is_dir(part) and _identity(part) in self._clips:
                raise ProjectError(
                    f"{part} holds the frames of a clip of this project, so nothing is written "
                    "into it. Choose a path outside it."
                )
            name = part.name.casefold()
            is_database = name.startswith(PROJECT_FILE_NAME)  # Or its journal.
            if is_database or (
                name in _PROJECT_FOLDERS and paths.exists(part.with_name(PROJECT_FILE_NAME))
            ):
                raise ProjectError(f"{part} is reserved for a project. Choose another path.")
        self._checked.add(path.parent)

    def check_replaceable(self, file: Path) -> None:
        self.check_outside_projects(file)
        if not paths.is_file(file):
            kind = "a folder" if paths.is_dir(file) else "not an ordinary file"
            raise ProjectError(f"{file} is {kind}, so no file replaces it. Choose another path.")
        if _identity(file) in self._sources:
            raise ProjectError(f"{file} is a source of this project. Choose another path.")

    @functools.cached_property
    def _sources(self) -> set[tuple[int, int]]:
        return _identities(self._project.sources)

    @functools.cached_property
    def _clips(self) -> set[tuple[int, int]]:
        return _identities(self._project.sources.still_clips())


def _identities(sources: Iterable[SourceRecord]) -> set[tuple[int, int]]:
    found = set()
    for source in sources:
        try:
            if source.path:
                found.add(_identity(source.path))
        except OSError:
            continue  # What cannot be reached is not the file that was just looked at.
    return found


def _identity(file: Path) -> tuple[int, int]:
    """The same for every spelling of a path, and for every link to it."""
    status = file.stat()
    return status.st_dev, status.st_ino
