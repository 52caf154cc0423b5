"""A project on disk: a folder with one SQLite file, its backups, and the models tuned in it."""

import getpass
import itertools
import json
import os
import sqlite3
import tempfile
from contextlib import AbstractContextManager, ExitStack, closing
from datetime import datetime
from pathlib import Path
from typing import Self

from napari_bptrans import paths
from napari_bptrans.errors import ProjectError, SettingsError
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.database import Database
from napari_bptrans.project.finish_table import FinishTable
from napari_bptrans.project.frame_table import FrameTable
from napari_bptrans.project.lesion_table import LesionTable
from napari_bptrans.project.migration import migrate_format_1
from napari_bptrans.project.model_table import ModelTable
from napari_bptrans.project.records import FrameId
from napari_bptrans.project.review_table import ReviewTable
from napari_bptrans.project.reviewed_table import ReviewedTable
from napari_bptrans.project.schema import APPLICATION_ID, FORMAT_VERSION, create_tables
from napari_bptrans.project.sighting_table import SightingTable
from napari_bptrans.project.source_counts import SourceCounter
from napari_bptrans.project.source_table import SourceTable
from napari_bptrans.sources.own_files import PROJECT_FILE_NAME

_LONGEST_REVIEWER = 100


def project_folder(path: Path) -> Path | None:
    """The project that a path is, as its folder or as its SQLite file."""
    folder = path.parent if path.name == PROJECT_FILE_NAME else path
    return folder if paths.is_file(folder / PROJECT_FILE_NAME) else None


def reviewer_name(given: str | None = None) -> str:
    """Who works: the name given, or ``BPTRANS_REVIEWER``, or else the login name."""
    if given is not None and not (isinstance(given, str) and given.isprintable()):
        raise SettingsError(f"The reviewer is {given!r}. Give a name on one line, such as AB.")
    name = (given or "").strip() or os.environ.get("BPTRANS_REVIEWER", "").strip()
    if len(name) > _LONGEST_REVIEWER:
        raise SettingsError(f"A reviewer's name has at most {_LONGEST_REVIEWER} characters.")
    try:
        return name or getpass.getuser()
    except OSError:  # A container's user may have no name.
        return ""


class ProjectStore:
    """An open project. Threads may share it, and processes on one machine may each open it.

    Attributes
    ----------
    reviewer
        The name that goes with each review made through it.
    """

    def __init__(self, path: Path, *, create: bool = False, reviewer: str | None = None) -> None:
        self.reviewer = reviewer_name(reviewer)
        self.folder = (project_folder(path) or path).resolve()
        if not project_folder(self.folder):
            if not create:
                raise ProjectError(
                    f"{path} is not a project: it has no {PROJECT_FILE_NAME}. Check the path, or "
                    "start one with 'bptrans segment INPUT --project DIR'."
                )
            _create(self.folder)
        with ExitStack() as opened:
            self._open(opened)
            self._opened = opened.pop_all()
        self.sources = SourceTable(self._database, self.folder)
        self.frames = FrameTable(self._database, self.sources)
        self.reviews = ReviewTable(self._database)
        self.reviewed = ReviewedTable(self._database)
        self.sightings = SightingTable(self._database)
        self.lesions = LesionTable(self._database)
        self.finishes = FinishTable(self._database)
        self.counts = SourceCounter(self._database, self.sources, self.finishes)
        self.models = ModelTable(self._database, self.folder)

    def _open(self, opened: ExitStack) -> None:
        file = self.folder / PROJECT_FILE_NAME
        if not file.stat().st_size:
            raise ProjectError(
                f"{file} is empty, so the project in it is lost. Restore it from a backup, such "
                f"as one in {self.folder / 'backups'}, or delete it to start a new project."
            )
        self._database = opened.enter_context(closing(Database(file)))
        self.is_writable = os.access(file, os.W_OK) and os.access(self.folder, os.W_OK)
        if self._format() == FORMAT_VERSION:
            return
        if self.is_writable:
            with self.transaction():
                if self._format() < FORMAT_VERSION:  # Another program may have been quicker.
                    self.back_up("format-1")
                    migrate_format_1(self._database)
            return
        # A project on a read-only disk can still be looked at and exported, through a copy.
        copy = Path(opened.enter_context(tempfile.TemporaryDirectory()), PROJECT_FILE_NAME)
        self._database.copy_to(copy)
        self._database = opened.enter_context(closing(Database(copy)))
        migrate_format_1(self._database)
        self._database.forbid_writing()
        self._database.path = file

    def _format(self) -> int:
        file = self._database.path
        if self._database.value("PRAGMA application_id") != APPLICATION_ID:
            raise ProjectError(f"{file} is another program's file. Choose another folder.")
        if (version := self._database.value("PRAGMA user_version")) > FORMAT_VERSION:
            raise ProjectError(
                f"{file} has project format {version}, from a newer napari-bptrans. "
                "Upgrade to open it."
            )
        return int(version)

    def transaction(self) -> AbstractContextManager[object]:
        """Make several reads and writes one. Keep it short: every other writer waits."""
        return self._database.writing()

    def wait_until_free(self) -> Job[None]:
        """Wait for as long as another program has the project locked, and say so."""
        while self._database.is_locked():
            yield Progress("Waiting for the project, which another program has locked")

    def back_up(self, reason: str) -> Path:
        """Copy the SQLite file into ``backups``. No earlier backup is replaced."""
        stem = f"{datetime.now():%Y-%m-%d-%H%M%S}-{reason}"
        names = (f"{stem}-{number}.sqlite" for number in itertools.count(1))
        folder = self.folder / "backups"
        path = next(folder / name for name in names if not paths.exists(folder / name))
        try:
            self._database.copy_to(path)
        except OSError as error:
            raise ProjectError(
                f"Cannot write the backup {path}: {error.strerror}, so nothing was changed. "
                "Check that the folder can be written and that the disk has room."
            ) from error
        return path

    @property
    def position(self) -> FrameId | None:
        """The frame that was last on screen."""
        stored = self._database.setting("position")
        return FrameId(*json.loads(stored)) if stored else None

    def remember_position(self, key: FrameId) -> None:
        self._database.set_setting("position", json.dumps(key))

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _create(folder: Path) -> None:
    """The file appears with its tables, so an empty one is always a damaged one."""
    file = folder / PROJECT_FILE_NAME
    draft = folder / f".new-{os.getpid()}.sqlite"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        with closing(sqlite3.connect(draft, autocommit=False)) as connection:
            create_tables(connection)
            connection.commit()
        if paths.exists(file):  # Another program was quicker.
            draft.unlink()
        else:
            draft.rename(file)
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", error)
        raise ProjectError(
            f"Cannot make the project {folder}: {cause}. Choose another folder."
        ) from error
