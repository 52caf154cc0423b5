"""Decodes a frame on another thread before it is shown, since a jump in a video takes long."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from qtpy.QtCore import QCoreApplication, QEventLoop, QObject, Qt, Signal

_POLL_SECONDS = 0.015


class Seeker(QObject):
    """``prepare(index)`` runs on its thread, and then ``show(index)`` on the GUI's."""

    _prepared = Signal(int)

    def __init__(self, prepare: Callable[[int], None], show: Callable[[int], None]) -> None:
        super().__init__()
        self._prepare, self._show = prepare, show
        self._worker = ThreadPoolExecutor(1)
        self._wanted: int | None = None
        self._is_busy = False
        self._prepared.connect(self._arrive, Qt.ConnectionType.QueuedConnection)

    def go_to(self, index: int) -> None:
        """Returns once the frame is shown. Keys and clicks wait, and then act on that frame."""
        self.cancel()
        prepared = self._worker.submit(self._prepare, index)
        while wait([prepared], _POLL_SECONDS).not_done:
            QCoreApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
        self._show(index)

    def seek(self, index: int) -> None:
        """Returns at once. Frames that are asked for faster than they can be shown are skipped."""
        self._wanted = index
        if not self._is_busy:
            self._is_busy = True
            prepared = self._worker.submit(self._prepare, index)
            prepared.add_done_callback(lambda _: self._prepared.emit(index))

    def cancel(self) -> None:
        self._wanted = None

    def _arrive(self, index: int) -> None:
        self._is_busy = False
        if self._wanted is None:
            return
        if self._wanted == index:
            self._wanted = None
        else:
            self.seek(self._wanted)
        self._show(index)
