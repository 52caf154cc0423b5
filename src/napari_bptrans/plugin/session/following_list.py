"""A list that follows the project."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QTimer

from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.plugin.widgets.controls import Listing, is_seen
from napari_bptrans.plugin.widgets.tasks import Task
from napari_bptrans.progress import Job

_REFRESH_MS = 400


class FollowingList(Listing):
    """Redraws soon after the project changes, and only while it can be seen."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._loading: tuple[Task, Callable[[Any], None]] | None = None
        self._due = QTimer(self)
        self._due.setSingleShot(True)
        self._due.timeout.connect(self._refresh_if_seen)
        self._is_stale = True
        workspace.layers.view_changed.connect(self.refresh_soon)
        workspace.project_changed.connect(self.refresh_soon)

    def refresh_soon(self) -> None:
        self._is_stale = True
        if not self._due.isActive():
            self._due.start(_REFRESH_MS)

    def _refresh_if_seen(self) -> None:
        if self._is_stale and is_seen(self):
            self._is_stale = False
            self.refresh()

    def paintEvent(self, event: Any) -> None:
        super().paintEvent(event)
        if self._is_stale and not self._due.isActive():  # It has come into sight.
            self._due.start(0)

    def refresh(self) -> None:
        raise NotImplementedError

    def load[T](self, job: Job[T], take: Callable[[T], None]) -> bool:
        """Read on another thread. If an earlier read is still going, refresh later instead."""
        if self._loading is not None:
            self.refresh_soon()
            return False
        self._loading = Task(job), take
        self._loading[0].ended.connect(self._loaded)
        return True

    def _loaded(self) -> None:
        assert self._loading is not None
        (task, take), self._loading = self._loading, None
        if task.error is None:
            take(task.result)
