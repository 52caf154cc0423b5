"""Finds the longest time for which the GUI thread answers nothing."""

import time
from collections.abc import Iterable
from typing import Any

from napari import Viewer
from qtpy.QtCore import QEvent, QEventLoop, QObject, Qt, QTimer
from qtpy.QtWidgets import QWidget

_BEAT_MS = 5


def idle(seconds: float) -> None:
    QTimer.singleShot(round(1000 * seconds), (loop := QEventLoop()).quit)
    loop.exec()


class Stalls(QObject):
    """Two things are napari's, and are counted apart: drawing the window, which with no GPU is done
    in software, and adding or removing a layer. Painting the widgets in ``ours`` is not.
    """

    def __init__(self, viewer: Viewer, window: QWidget, ours: Iterable[QWidget]) -> None:
        super().__init__()
        self._window = window
        self._beat = time.perf_counter()
        self._napari_s = self._longest = self._longest_whole = 0.0
        self._timer = QTimer(self)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._take_beat)
        self._timer.start(_BEAT_MS)
        for widget in (window, *ours):
            widget.installEventFilter(self)
        for name in ("insert", "__delitem__"):
            self._count_apart(type(viewer.layers), name)

    def _count_apart(self, kind: type, name: str) -> None:
        method = getattr(kind, name)

        def timed(*arguments: object) -> None:
            start, before = time.perf_counter(), self._napari_s
            method(*arguments)
            self._napari_s = before + time.perf_counter() - start

        setattr(kind, name, timed)

    def eventFilter(self, widget: Any, event: Any) -> bool:
        is_window = widget is self._window
        if event.type() != (QEvent.Type.UpdateRequest if is_window else QEvent.Type.Paint):
            return False
        if not is_window and widget.parent().inherits("QAbstractItemView"):
            paint = widget.parent().viewportEvent
        else:
            paint = widget.event
        start = time.perf_counter()
        paint(event)
        self._napari_s += (time.perf_counter() - start) * (1 if is_window else -1)
        return True

    def _take_beat(self) -> None:
        now = time.perf_counter()
        self._longest_whole = max(self._longest_whole, now - self._beat)
        self._longest = max(self._longest, now - self._beat - max(self._napari_s, 0))
        self._beat, self._napari_s = now, 0.0

    def longest(self) -> tuple[float, float]:
        """In milliseconds since the last call: without napari's part, and with it."""
        self._take_beat()
        found = 1000 * self._longest, 1000 * self._longest_whole
        self._longest = self._longest_whole = 0.0
        return found
