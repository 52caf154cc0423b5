"""A strip of frames with their confidence and state. Click or drag to go there."""

from typing import Any

import numpy as np
from qtpy.QtCore import QRectF, Signal
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QWidget

from napari_bptrans.plugin.widgets.controls import picture
from napari_bptrans.review.timeline import timeline


class TimelineBar(QWidget):
    """Shows a whole stack, or the ``reach`` frames on each side of the current one."""

    clicked = Signal(int)

    def __init__(self, tip: str, reach: int | None = None) -> None:
        super().__init__()
        self.setFixedHeight(30)
        self.setToolTip(tip)
        self._reach = reach
        self._frame_status: np.ndarray | None = None
        self._shown = self._chosen = range(0)
        self._is_dragging = False

    def show_frames(self, frame_status: np.ndarray, chosen: range, index: int) -> None:
        """``chosen`` is highlighted: the current frame, or the range that a mark would apply to."""
        self._frame_status, self._chosen = frame_status, chosen
        if self._reach is None:
            self._shown = range(len(frame_status))
        elif not self._is_dragging:
            start = max(min(index - self._reach, len(frame_status) - 2 * self._reach - 1), 0)
            self._shown = range(len(frame_status))[start : start + 2 * self._reach + 1]
        self.update()

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        painter.fillRect(self.rect(), QColor(128, 128, 128, 40))
        if self._frame_status is None:
            return
        width, height = self.width(), self.height()
        pixels = timeline(self._frame_status[self._shown.start : self._shown.stop], width, height)
        painter.drawImage(0, 0, picture(pixels))
        scale = width / len(self._shown)
        left = min((self._chosen.start - self._shown.start) * scale, width - 2)
        marker = QRectF(left, 0, max(len(self._chosen) * scale - 1, 1), height - 1)
        ink = self.palette().windowText().color()
        painter.setPen(ink)
        ink.setAlpha(70)
        painter.setBrush(ink)
        painter.drawRect(marker)

    def mousePressEvent(self, event: Any) -> None:
        self._is_dragging = True
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: Any) -> None:
        if self._shown:
            place = int(event.pos().x() / self.width() * len(self._shown))
            self.clicked.emit(self._shown[min(max(place, 0), len(self._shown) - 1)])

    def mouseReleaseEvent(self, event: Any) -> None:
        self._is_dragging = False
