"""What the objects of one open project share, and how they run a job."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from napari_bptrans.errors import LeftOutWarning, NothingDoneError, ProjectError, SettingsError
from napari_bptrans.progress import Job, Progress, finish
from napari_bptrans.project.records import FrameId
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.editor import Editor
from napari_bptrans.sources.frames import Frames

type OnProgress = Callable[[Progress], object] | None


class Context:
    """One source at a time is open for reading, so memory does not grow with their number."""

    def __init__(self, store: ProjectStore) -> None:
        self.folder: Path = store.folder
        self.is_closed = False
        self._editor = Editor(store)
        self._reader: tuple[int, Frames] | None = None

    def check_open(self) -> None:
        if self.is_closed:
            raise ProjectError(f"{self.folder} is closed. Open it again with open_project.")

    @property
    def editor(self) -> Editor:
        self.check_open()
        return self._editor

    @property
    def store(self) -> ProjectStore:
        return self.editor.project

    def image(self, key: FrameId) -> np.ndarray:
        sources = self.store.sources
        if self._reader is None or self._reader[0] != key.source:
            self.close_reader()
            self._reader = key.source, sources.open(sources[key.source])
        return self._reader[1][key.frame]

    def close_reader(self) -> None:
        if self._reader is not None:
            self._reader[1].close()
            self._reader = None

    def close(self) -> None:
        self.close_reader()
        self._editor.project.close()
        self.is_closed = True


def run[T](job: Job[T], progress: OnProgress) -> T:
    """Run a job to its end. Even with no ``progress``, a download is announced."""
    if progress is not None and not callable(progress):
        raise SettingsError(f"progress is {progress!r}. Give a function, such as print.")
    return finish(job, progress or _announce_download)


def _announce_download(progress: Progress) -> None:
    if progress.stage.startswith("Downloading"):
        print(progress.stage, file=sys.stderr)


def report_failures(result: object, failures: list[str], *, did_some: bool) -> None:
    """A program must hear of what was left out, even if it ignores the result."""
    if not failures:
        return
    message = failures[0]
    if len(failures) > 1:
        message += f" The result's failures list {len(failures) - 1:,} more."
    if not did_some:
        raise NothingDoneError(message, result)
    warnings.warn(message, LeftOutWarning, stacklevel=3)
