"""A live plot of a fine-tune: the loss, and Dice on held-out frames."""

from typing import Any

from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_bptrans.progress import Progress

_COLOURS = {"loss": QColor(230, 120, 0), "dice": QColor(0, 158, 115)}
_TITLES = {"loss": "loss", "dice": "held-out Dice"}


class LearningPlot(QWidget):
    """Each curve has its own scale, and its last value stands above it."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(110)
        self.curves: dict[str, list[tuple[float, float]]] = {name: [] for name in _COLOURS}

    def clear(self) -> None:
        for curve in self.curves.values():
            curve.clear()
        self.update()

    def extend(self, records: list[Progress]) -> None:
        for record in records:
            for name, curve in self.curves.items():
                if (value := getattr(record, name, None)) is not None:
                    if name == "loss" and curve:
                        value = 0.85 * curve[-1][1] + 0.15 * value
                    curve.append((record.done / record.total, value))
        self.update()

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.fillRect(self.rect(), QColor(128, 128, 128, 40))
        area = self.rect().adjusted(6, 22, -6, -6)
        sides = Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight
        for (name, curve), side in zip(self.curves.items(), sides, strict=True):
            painter.setPen(QPen(_COLOURS[name], 2))
            title = _TITLES[name] + (f" {curve[-1][1]:.3f}" if curve else "")
            painter.drawText(self.rect().adjusted(6, 3, -6, 0), side, title)
            values = [value for _, value in curve]
            low = min(values, default=0) - 0.02
            span = max(values, default=0) + 0.02 - low
            points = [
                QPointF(
                    area.left() + x * area.width(), area.bottom() - (y - low) / span * area.height()
                )
                for x, y in curve
            ]
            painter.drawPolyline(QPolygonF(points))
