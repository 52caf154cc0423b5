"""The procedure on screen, read again on another thread whenever it changes."""

from qtpy.QtCore import QObject, QTimer, Signal

from napari_bptrans.errors import BPTransError
from napari_bptrans.plugin.layers.layer_session import LayerSession
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.plugin.widgets.tasks import Task
from napari_bptrans.review.near_misses import NearMiss
from napari_bptrans.review.procedure import Card, Procedure, read_procedure

MISSES_AT_A_TIME = 5
_SETTLE_MS = 60  # Stepping through stills need not read each one.
_PAUSE_MS = 250  # Between two readings, while a job or the brush keeps changing it.


class ProcedureWatch(QObject):
    """``changed`` also fires when another lesion is chosen."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._read: Procedure | None = None
        self._preferred: int | None = None  # Of the lesions that share a frame.
        self._misses_shown = MISSES_AT_A_TIME
        self._reading: Task | None = None
        self._is_awaited = False
        self._due = QTimer(self)
        self._due.setSingleShot(True)
        self._due.timeout.connect(self._start_reading)
        workspace.layers.view_changed.connect(self._read_soon)
        self._read_soon()

    @property
    def session(self) -> LayerSession:
        if self._workspace.current is None:
            raise BPTransError("Nothing is open for review. Press Open…, or choose an image layer.")
        return self._workspace.current

    @property
    def procedure(self) -> Procedure | None:
        """It may be a moment out of date, but is never another source's."""
        current, read = self._workspace.current, self._read
        if current and read and (read.stack, read.source.id) == (current.stack, current.key.source):
            return read
        return None

    @property
    def chosen(self) -> Card | None:
        """The lesion that the keys act on. It follows the frame on screen."""
        if self.procedure is None:
            return None
        cards = self.procedure.cards_at(self.session.judged_index)
        return min(cards, key=lambda c: (c.lesion.id != self._preferred, c.is_judged), default=None)

    @property
    def misses(self) -> list[NearMiss]:
        return self.procedure.misses[: self._misses_shown] if self.procedure else []

    @property
    def chosen_miss(self) -> NearMiss | None:
        index = self.session.judged_index if self.misses else -1
        return next((miss for miss in self.misses if miss.first <= index <= miss.last), None)

    def prefer(self, card: Card) -> None:
        self._preferred = card.lesion.id
        self.changed.emit()

    def show_more_misses(self) -> None:
        self._misses_shown += MISSES_AT_A_TIME
        self.changed.emit()

    def fresh(self) -> Procedure:
        """With every edit so far."""
        self._workspace.autosave.call(lambda: None)
        if self.procedure is None or self._is_stale():
            self._is_awaited = True
            try:
                job = read_procedure(self.session.stack, self.session.key.source)
                self._take(self._workspace.autosave.wait_for(job))
            finally:
                self._is_awaited = False
        assert self._read is not None
        return self._read

    def _is_stale(self) -> bool:
        current, read = self._workspace.current, self.procedure
        return current is not None and (read is None or read.revision != current.stack.revision)

    def _read_soon(self) -> None:
        if self._workspace.current is None:
            self._read = None
        elif self._is_stale() and self._reading is None and not self._due.isActive():
            self._due.start(_PAUSE_MS if self.procedure else _SETTLE_MS)

    def _start_reading(self) -> None:
        if self._is_stale() and not self._is_awaited:
            self._reading = Task(read_procedure(self.session.stack, self.session.key.source))
            self._reading.ended.connect(self._reading_ended)

    def _reading_ended(self) -> None:
        assert self._reading is not None
        task, self._reading = self._reading, None
        # The caption tells of a store that cannot be read.
        if task.error is None and self._workspace.current:
            if self.procedure is None or task.result.revision >= self.procedure.revision:
                self._take(task.result)
            self._read_soon()

    def _take(self, procedure: Procedure) -> None:
        if self._read is None or self._read.source.id != procedure.source.id:
            self._misses_shown = MISSES_AT_A_TIME
        self._read = procedure
        self.changed.emit()
