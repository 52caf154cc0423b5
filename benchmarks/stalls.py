"""Finds the longest time for which the GUI thread answers nothing."""

import time
from typing import Any

from qtpy.QtCore import QEvent, QEventLoop, QObject, Qt, QTimer
from qtpy.QtWidgets import QOpenGLWidget

_BEAT_MS = 5


def idle(seconds: float) -> None:
    QTimer.singleShot(round(1000 * seconds), (loop := QEventLoop()).quit)
    loop.exec()


class Stalls(QObject):
    """The canvas is drawn, and that time is counted apart: with no GPU it is done in software."""

    def __init__(self, canvas: QOpenGLWidget) -> None:
        super().__init__()
        self._beat, self._drawing = time.perf_counter(), 0.0
        self._longest = self._longest_with_drawing = 0.0
        self._timer = QTimer(self)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._take_beat)
        self._timer.start(_BEAT_MS)
        canvas.installEventFilter(self)

    def eventFilter(self, canvas: Any, event: Any) -> bool:
        if event.type() != QEvent.Type.Paint:
            return False
        start = time.perf_counter()
        canvas.event(event)
        self._drawing += time.perf_counter() - start
        return True

    def _take_beat(self) -> None:
        now = time.perf_counter()
        self._longest_with_drawing = max(self._longest_with_drawing, now - self._beat)
        self._longest = max(self._longest, now - self._beat - self._drawing)
        self._beat, self._drawing = now, 0.0

    def longest(self) -> tuple[float, float]:
        """In milliseconds since the last call: without drawing the canvas, and with it."""
        self._take_beat()
        found = 1000 * self._longest, 1000 * self._longest_with_drawing
        self._longest = self._longest_with_drawing = 0.0
        return found
