"""Keeps the window and the store in step, on another thread, so that the window never waits."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Protocol

from napari.utils.notifications import show_error
from qtpy.QtCore import QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QMessageBox

from napari_bptrans.errors import BPTransError, ProjectError
from napari_bptrans.plugin.widgets.tasks import wait_for
from napari_bptrans.progress import Job
from napari_bptrans.review.editor import Editor

_TICK_MS = 200
_RETRY_SECONDS = 2
_SLOW_SECONDS = 1.5  # A save that takes longer is waiting for something, and the user is told.
_KEPT = "Your edits are kept, and saving is tried again."


class Follower(Protocol):
    """Something on screen that mirrors the store."""

    def flush(self) -> None:
        """On the GUI thread: hand edits in progress to the editor."""

    def read_changes(self) -> None:
        """On another thread: ask the store what is new."""

    def show_changes(self) -> None:
        """On the GUI thread: show what was read."""


class Autosave(QObject):
    """``problem`` is why edits are not on the disk, or empty if they are."""

    changed = Signal()

    def __init__(self, followers: Callable[[], Sequence[Follower]]) -> None:
        super().__init__()
        self.problem = ""
        self._followers = followers
        self._editor: Editor | None = None
        self._worker = ThreadPoolExecutor(1)
        self._round: Future[str] | None = None
        self._round_began = self._retry_at = 0.0
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._tick)

    @property
    def editor(self) -> Editor:
        if self._editor is None:
            raise ProjectError(
                "No project is open yet. Press Open…, and choose a video or a project."
            )
        return self._editor

    def watch(self, editor: Editor) -> None:
        self._editor, self._round = editor, None
        self._timer.start(_TICK_MS)

    def _tick(self) -> None:
        self._flush()
        if self._round and not self._round.done():
            if self.editor.has_unsaved and time.monotonic() - self._round_began > _SLOW_SECONDS:
                waiting = "Another program has the project locked, or its disk is slow."
                self._report(self.problem or f"Not saved yet. {waiting} {_KEPT}")
        elif self._round:
            problem, self._round = self._round.result(), None
            self._retry_at = time.monotonic() + _RETRY_SECONDS if problem else 0
            self._report(problem)
        self.show_changes()
        if self._round is None and time.monotonic() >= self._retry_at:
            self._round_began = time.monotonic()
            self._round = self._worker.submit(self._save_and_read, self.editor)

    def save_soon(self) -> None:
        """Without waiting for the next tick, which a closing viewer may never reach."""
        self._worker.submit(self.editor.save)

    def _save_and_read(self, editor: Editor) -> str:
        problem = ""
        try:
            editor.save()
        except ProjectError as error:
            problem = f"Not saved. {error} {_KEPT}"
        self._read_changes()
        return problem

    def _flush(self) -> None:
        for follower in self._followers():
            follower.flush()

    def _read_changes(self) -> None:
        with suppress(ProjectError):  # Saving reports it, and the next round reads again.
            for follower in self._followers():
                follower.read_changes()

    def show_changes(self) -> None:
        for follower in self._followers():
            follower.show_changes()
        if self._editor and not self._editor.has_unsaved:
            self._report("")

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            is_news, self.problem = not self.problem, problem
            self.changed.emit()
            if is_news:
                show_error(problem)

    def after_saving[T](self, job: Job[T]) -> Job[T]:
        """The job, which starts only once every edit so far is saved. Call `show_changes` after."""
        self._flush()
        editor = self.editor

        def run() -> Job[T]:
            try:
                return (yield from editor.after_saving(job))
            finally:
                self._read_changes()

        return run()

    def wait_for[T](self, job: Job[T]) -> T:
        """The result of a job that needs the store. The window stays alive meanwhile."""
        try:
            return wait_for(self.after_saving(job))
        finally:
            self.show_changes()

    def call[T](self, function: Callable[[], T]) -> T:
        """`wait_for`, for what takes only a moment once the store is free."""

        def job() -> Job[T]:
            yield from ()
            return function()

        return self.wait_for(job())

    def save(self) -> None:
        if self._editor is not None:
            self._flush()
            if self._editor.has_unsaved:
                self.call(lambda: None)

    def save_or_ask(self) -> None:
        """Before quitting: save, or have the user say that the edits may be lost."""
        buttons = QMessageBox.StandardButton
        while True:
            try:
                self.save()
                break
            except BPTransError as error:
                box = QMessageBox(
                    QMessageBox.Icon.Critical, "BP-Trans", f"Some edits are not saved. {error}"
                )
            box.setTextFormat(Qt.TextFormat.PlainText)
            box.setStandardButtons(buttons.Retry | buttons.Discard)
            if box.exec() == buttons.Discard:
                self.editor.discard_unsaved()
                break
        self._timer.stop()
