"""A project: a folder with one SQLite file and the models fine-tuned in it."""

import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self

from napari_bptrans.errors import ProjectError
from napari_bptrans.project.database import Database
from napari_bptrans.project.frame_table import FrameTable
from napari_bptrans.project.model_table import ModelTable
from napari_bptrans.project.records import FrameId
from napari_bptrans.project.source_table import SourceTable

FILE_NAME = "bptrans.sqlite"


def project_folder(path: Path) -> Path | None:
    """The project that a path is, as its folder or as its SQLite file."""
    folder = path.parent if path.name == FILE_NAME else path
    return folder if (folder / FILE_NAME).is_file() else None


class ProjectStore:
    """An open project. Threads may share it, and processes on one machine may each open it."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.folder = (project_folder(path) or path).resolve()
        if not create and not project_folder(self.folder):
            raise ProjectError(
                f"{path} is not a project: it has no {FILE_NAME}. Check the path, or start one "
                "with 'bptrans segment INPUT --project DIR'."
            )
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ProjectError(
                f"Cannot make the project {path}: {error.strerror}. Choose another folder."
            ) from error
        self._database = Database(self.folder / FILE_NAME)
        self.sources = SourceTable(self._database, self.folder)
        self.frames = FrameTable(self._database)
        self.models = ModelTable(self._database, self.folder)

    def transaction(self) -> AbstractContextManager[object]:
        """Make several writes one. Keep it short: every other writer waits."""
        return self._database.writing()

    @property
    def position(self) -> FrameId | None:
        """The frame that was last on screen."""
        stored = self._database.setting("position")
        return FrameId(*json.loads(stored)) if stored else None

    def remember_position(self, key: FrameId) -> None:
        self._database.set_setting("position", json.dumps(key))

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
