"""The long jobs that are running in a viewer's project."""

from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_bptrans.plugin.session.autosave import Autosave
from napari_bptrans.plugin.widgets.tasks import Task
from napari_bptrans.progress import Job

_CANCEL_SECONDS = 10


class Jobs(QObject):
    """One job at a time under each name. A job outlives the panel that started it."""

    ended = Signal()

    def __init__(self, autosave: Autosave) -> None:
        super().__init__()
        self._autosave = autosave
        self.tasks: dict[str, Task] = {}

    def is_running(self, name: str) -> bool:
        return name in self.tasks and self.tasks[name].is_running

    @property
    def any_running(self) -> bool:
        return any(task.is_running for task in self.tasks.values())

    def start(self, name: str, job: Job[Any]) -> Task:
        """It sees every edit made so far, and does not run if they cannot be saved."""
        self.tasks[name] = task = Task(self._autosave.after_saving(job))
        task.ended.connect(self._autosave.show_changes)
        task.ended.connect(self.ended)
        return task

    def cancel_all(self) -> None:
        for task in self.tasks.values():
            task.cancel()
        for task in self.tasks.values():
            task.wait(_CANCEL_SECONDS)
