"""Runs a job off the GUI thread.

napari's own workers neither report a ``RuntimeError`` nor close a cancelled generator.
"""

import logging
import threading
import time
from collections import deque
from typing import Any

from qtpy.QtCore import QEventLoop, QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QApplication, QLabel, QProgressDialog

from napari_bptrans.errors import BPTransError
from napari_bptrans.progress import Job, Progress, ProgressFormatter, finish

_POLL_MS = 50
_TURN_SECONDS = 0.01  # Of waiting, between two turns for the window.
_PROGRESS_SECONDS = 0.33  # Each repaint takes the interpreter from the job.
_DIALOG_SECONDS = 0.5  # A job that ends sooner needs no dialog.


class CancelledError(BPTransError):
    """The user pressed Cancel."""


class Task(QObject):
    """A running job. Its signals arrive on the GUI thread; progress, at most thrice a second."""

    progressed = Signal(list)  # The records since the last time.
    ended = Signal()

    def __init__(self, job: Job[Any]) -> None:
        super().__init__()
        self.result: Any = None
        self.error: BPTransError | None = None
        self._records: deque[Progress] = deque(maxlen=1000)
        self.stage = "Working"
        self._due = 0.0
        self._cancelled = threading.Event()
        self._thread = threading.Thread(target=self._run, args=[job], daemon=True)
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll)
        self._timer.start(_POLL_MS)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._timer.isActive()

    def cancel(self) -> None:
        self._cancelled.set()

    def wait(self, seconds: float | None = None) -> None:
        self._thread.join(seconds)
        self._poll()

    def _run(self, job: Job[Any]) -> None:
        def note(progress: Progress) -> None:
            self._records.append(progress)
            self.stage = progress.stage
            if self._cancelled.is_set():
                raise CancelledError("Cancelled.")

        try:
            self.result = finish(job, note)
        except BPTransError as error:
            self.error = error
        except Exception as error:
            logging.getLogger(__name__).exception("A job failed")
            self.error = BPTransError(
                f"Unexpected {type(error).__name__}: {error}. Your work is saved. "
                "Please report this, with the traceback from the terminal."
            )

    def _poll(self) -> None:
        has_ended = not self._thread.is_alive()
        if self._records and (has_ended or time.monotonic() > self._due):
            self._due = time.monotonic() + _PROGRESS_SECONDS
            self.progressed.emit([self._records.popleft() for _ in range(len(self._records))])
        if has_ended and self.is_running:
            self._timer.stop()
            self.ended.emit()


def wait_for[T](job: Job[T]) -> T:
    """A job's result, for callers that cannot go on without it. The window stays alive, and a
    job that takes a while gets a dialog with Cancel."""
    if QApplication.instance() is None:
        return finish(job)
    task = Task(job)
    task.wait(_TURN_SECONDS)
    deadline = time.monotonic() + _DIALOG_SECONDS
    while task.is_running and time.monotonic() < deadline:
        # Keys and clicks wait their turn, so that they act on what this job leaves.
        QApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
        task.wait(_TURN_SECONDS)
    if task.is_running:
        dialog = QProgressDialog("", "Cancel", 0, 0, QApplication.activeWindow())
        dialog.setLabel(label := QLabel(task.stage))
        label.setTextFormat(Qt.TextFormat.PlainText)
        dialog.setWindowTitle("BP-Trans")
        dialog.setWindowModality(Qt.WindowModality.ApplicationModal)
        dialog.setAutoReset(False)
        dialog.setMinimumWidth(420)
        formatter, loop = ProgressFormatter(), QEventLoop()

        def show(records: list[Progress]) -> None:
            label.setText(formatter.describe(records[-1]))
            dialog.setMaximum(records[-1].total)
            dialog.setValue(records[-1].done)

        task.progressed.connect(show)
        task.ended.connect(loop.quit)
        dialog.canceled.connect(task.cancel)
        dialog.show()
        while task.is_running:
            loop.exec()
            task.wait(0.05)
        dialog.close()
        dialog.deleteLater()
    if task.error:
        raise task.error
    result: T = task.result
    return result
