"""A job's progress, time left and Cancel, and then its result."""

from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QProgressBar, QVBoxLayout, QWidget

from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.plugin.widgets.controls import Note, button, row
from napari_bptrans.plugin.widgets.tasks import CancelledError, Task
from napari_bptrans.progress import Job, Progress, ProgressFormatter

_FAILURES_SHOWN = 3


class JobBar(QWidget):
    """Runs one job at a time under ``name``, and picks it up again if its panel is reopened.

    It speaks through a ``note`` of its own, unless it is given one.
    """

    progressed = Signal(list)
    succeeded = Signal(object)
    running_changed = Signal(bool)

    def __init__(
        self, workspace: Workspace, name: str, *starters: QWidget, note: Note | None = None
    ) -> None:
        super().__init__()
        self._workspace, self._name, self._starters = workspace, name, starters
        self._formatter = ProgressFormatter()
        self._bar = QProgressBar()
        self.cancel_button = button("Cancel", "Stop after the current step.", self._cancel)
        self._running = row(self._bar, self.cancel_button)
        self.note = note or Note()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._running)
        if note is None:
            layout.addWidget(self.note)
        self._running.hide()
        if self.is_running:
            self._follow(workspace.jobs.tasks[name])

    @property
    def is_running(self) -> bool:
        return self._workspace.jobs.is_running(self._name)

    def start(self, job: Job[Any]) -> None:
        if not self.is_running:
            self._follow(self._workspace.jobs.start(self._name, job))

    def _follow(self, task: Task) -> None:
        self._formatter = ProgressFormatter()
        self._bar.setRange(0, 0)
        self.note.say("Starting")
        self._set_running(True)
        task.progressed.connect(self._show)
        task.ended.connect(self._end)

    def _set_running(self, is_running: bool) -> None:
        self._running.setVisible(is_running)
        self.running_changed.emit(is_running)
        for starter in self._starters:
            starter.setDisabled(is_running)

    def _cancel(self) -> None:
        self._workspace.jobs.tasks[self._name].cancel()

    def _show(self, records: list[Progress]) -> None:
        self._bar.setMaximum(records[-1].total)
        self._bar.setValue(records[-1].done)
        if not self.note.is_error:
            self.note.say(self._formatter.describe(records[-1]))
        self.progressed.emit(records)

    def _end(self) -> None:
        task = self._workspace.jobs.tasks[self._name]
        self._set_running(False)
        if task.error:
            self.note.say(str(task.error), is_error=not isinstance(task.error, CancelledError))
            return
        failures = getattr(task.result, "failures", [])
        self.note.say(
            "\n".join([str(task.result), *failures[:_FAILURES_SHOWN]]), is_error=bool(failures)
        )
        self.succeeded.emit(task.result)
