"""The timeline under the picture: a ruler, confidence, lesions, near-misses and reviews."""

import math
from typing import Any

import numpy as np
from qtpy.QtCore import QPoint, QPointF, QRect, QRectF, QSize, Qt, QTimer, Signal
from qtpy.QtGui import QColor, QImage, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_bptrans.plugin.reviewing.colours import CHOSEN, LESION_LOOKS, NEAR_MISS, ink
from napari_bptrans.plugin.reviewing.procedure_watch import ProcedureWatch
from napari_bptrans.plugin.reviewing.thumbnails import Thumbnails
from napari_bptrans.plugin.reviewing.timeline_hover import TimelineHover
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.plugin.widgets.controls import picture
from napari_bptrans.review.procedure import Card
from napari_bptrans.review.source_stack import SourceStack
from napari_bptrans.review.timeline import ruler, timeline

_FEWEST_FRAMES = 20
_LEAST_BAR = 7  # Pixels, so that a lesion of one frame can be seen and clicked.
_HOVER_MS = 60


class Timeline(QWidget):
    """Click or drag to go somewhere, turn the wheel to zoom, and drag with the right to pan."""

    card_clicked = Signal(object)

    def __init__(self, workspace: Workspace, watch: ProcedureWatch, thumbnails: Thumbnails) -> None:
        super().__init__()
        self._workspace, self._watch = workspace, watch
        self.shown = self.marked = range(0)
        self._stack: SourceStack | None = None
        self._index = -1
        self._bars: list[tuple[QRectF, Card]] = []
        self._states: tuple[object, QImage] = None, QImage()
        self._pan_from: tuple[float, int] | None = None
        self.hover = TimelineHover(self, watch, thumbnails)
        self._hover_due = QTimer(self)
        self._hover_due.setSingleShot(True)
        self._hover_due.timeout.connect(self._show_hover)
        self._pointer = QPoint()
        self.setMouseTracking(True)
        workspace.layers.view_changed.connect(self._follow)
        watch.changed.connect(self.update)
        self._follow()

    def _follow(self) -> None:
        current = self._workspace.current
        if current and current.stack is not self._stack:
            self.shown = range(len(current.stack))
        elif current and current.index != self._index and current.index not in self.shown:
            self._show_from(current.index - len(self.shown) // 2, len(self.shown))
        self._stack, self._index = (current.stack, current.index) if current else (None, -1)
        self.update()

    def _show_from(self, start: int, length: int) -> None:
        total = len(self._stack or ())
        length = min(max(length, _FEWEST_FRAMES), total)
        start = min(max(start, 0), total - length)
        self.shown = range(start, start + length)
        self.update()

    def zoom(self, factor: float, about: int | None = None) -> None:
        """Keep a frame where it is; by default, the one on screen."""
        if self._stack is not None:
            about = self._index if about is None else about
            length = math.ceil(len(self.shown) / factor)
            share = (about - self.shown.start) / len(self.shown) if about in self.shown else 0.5
            self._show_from(round(about - share * length), length)

    def x_of(self, index: float) -> float:
        return (index - self.shown.start) / len(self.shown) * self.width()

    def index_at(self, x: float) -> int:
        place = int(x / self.width() * len(self.shown))
        return self.shown[min(max(place, 0), len(self.shown) - 1)]

    def _span(self, first: int, last: int, top: float, height: float, least: float) -> QRectF:
        left, right = self.x_of(first), self.x_of(last + 1)
        spare = max(least - (right - left), 0) / 2
        left, right = max(left - spare, -least), min(right + spare, self.width() + least)
        return QRectF(left, top, right - left, height)

    def paintEvent(self, event: Any) -> None:
        with QPainter(self) as painter:
            self._paint(painter)

    def _paint(self, painter: QPainter) -> None:
        painter.fillRect(self.rect(), ink(self, 0.07))
        font = self.font()
        font.setPixelSize(round(0.68 * self.fontMetrics().height()))
        painter.setFont(font)
        self._bars = []
        if self._stack is None:
            return
        line = painter.fontMetrics().height()
        below = QRect(0, 2 * line + 3, self.width(), self.height() - 2 * line - 3)
        painter.drawImage(below, self._states_picture(self._stack, below.size()))
        self._paint_ruler(painter, self._stack, line)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        self._paint_misses(painter, line)
        self._paint_lesions(painter, line)
        if len(self.marked) > 1:
            marked = self._span(self.marked[0], self.marked[-1], line, self.height() - line, 2)
            painter.fillRect(marked, ink(self, 0.22))
        head = self._span(self._index, self._index, line, self.height() - line, 2)
        painter.fillRect(head, ink(self, 0.3))
        painter.fillRect(QRectF(head.center().x() - 1, line - 3, 2, self.height()), ink(self))

    def _states_picture(self, stack: SourceStack, size: QSize) -> QImage:
        wanted = stack, stack.revision, self.shown, size
        if self._states[0] != wanted:
            status = stack.frame_status[self.shown.start : self.shown.stop]
            self._states = wanted, picture(timeline(status, size.width(), size.height()))
        return self._states[1]

    def _paint_ruler(self, painter: QPainter, stack: SourceStack, line: int) -> None:
        room = painter.fontMetrics().horizontalAdvance("00:00 (00,000)") + 2 * line
        for index, text in ruler(stack, self.shown, self.width() // room):
            x = round(self.x_of(index))
            painter.setPen(ink(self, 0.25))
            painter.drawLine(x, 2, x, self.height())
            if x + painter.fontMetrics().horizontalAdvance(text) + 4 < self.width():
                painter.setPen(ink(self, 0.85))
                painter.drawText(x + 3, painter.fontMetrics().ascent(), text)

    def _paint_misses(self, painter: QPainter, line: int) -> None:
        for miss in self._watch.misses:
            x, top, bottom = self.x_of(miss.best + 0.5), line + 3, 2 * line
            painter.setPen(QPen(QColor(NEAR_MISS), 1.5))
            painter.setBrush(Qt.BrushStyle.NoBrush if miss.is_checked else QColor(NEAR_MISS))
            corners = (x, top), (x - line / 2.5, bottom), (x + line / 2.5, bottom)
            painter.drawPolygon(QPolygonF([QPointF(*corner) for corner in corners]))

    def _paint_lesions(self, painter: QPainter, line: int) -> None:
        procedure, chosen = self._watch.procedure, self._watch.chosen
        cards = procedure.cards if procedure else []
        tops, taken_until = {}, -1
        for card in cards:  # One that overlaps an earlier one lies beneath it.
            tops[card.lesion.id] = line + 1 if card.first > taken_until else 2 * line + 2
            if card.first > taken_until:
                taken_until = card.last
        # Short lesions are drawn over long ones, and the chosen one over all.
        for card in sorted(cards, key=lambda card: (card is chosen, -len(card.labels))):
            if card.last < self.shown.start or card.first >= self.shown.stop:
                continue
            look, top = LESION_LOOKS[card.lesion.state], tops[card.lesion.id]
            if len(card.visits) > 1:
                link = self._span(card.first, card.last, top + line / 2, 2, 0)
                painter.fillRect(link, QColor(look.colour))
            for first, last in card.visits:
                bar = self._span(first, last, top, line + 1, _LEAST_BAR)
                painter.setPen(QPen(QColor(CHOSEN), 2) if card is chosen else QColor("black"))
                painter.setBrush(QColor(look.colour))
                painter.drawRoundedRect(bar, 2, 2)
                painter.setPen(QColor("black"))
                for text in (f"{look.sign} {card.lesion.id}", look.sign):
                    if painter.fontMetrics().horizontalAdvance(text) <= bar.width():
                        painter.drawText(bar, Qt.AlignmentFlag.AlignCenter, text)
                        break
                self._bars.append((bar, card))

    def mousePressEvent(self, event: Any) -> None:
        current, spot = self._workspace.current, event.position()
        if current is None:
            return
        self.hover.hide()
        if event.button() != Qt.MouseButton.LeftButton:
            self._pan_from = spot.x(), self.shown.start
        elif hit := [card for bar, card in self._bars if bar.contains(spot)]:
            self.card_clicked.emit(hit[-1])
        else:
            current.go_to(self.index_at(spot.x()))

    def mouseMoveEvent(self, event: Any) -> None:
        current, x = self._workspace.current, event.position().x()
        if current is None:
            return
        if self._pan_from:
            moved = round((x - self._pan_from[0]) / self.width() * len(self.shown))
            self._show_from(self._pan_from[1] - moved, len(self.shown))
        elif event.buttons() & Qt.MouseButton.LeftButton:
            current.seek(self.index_at(x))
        else:
            self._pointer = event.pos()
            self._hover_due.start(_HOVER_MS)

    def mouseReleaseEvent(self, event: Any) -> None:
        self._pan_from = None

    def wheelEvent(self, event: Any) -> None:
        if self._stack is None:
            return
        self.hover.hide()
        turn = event.angleDelta()
        if turn.x() or event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            moved = (turn.x() or turn.y()) / 120 * len(self.shown) / 8
            self._show_from(round(self.shown.start - moved), len(self.shown))
        else:
            self.zoom(1.5 ** np.clip(turn.y() / 120, -3, 3), self.index_at(event.position().x()))

    def _show_hover(self) -> None:
        if self._stack is not None and self.underMouse():
            hit = [card for bar, card in self._bars if bar.contains(QPointF(self._pointer))]
            index = hit[-1].best if hit else self.index_at(self._pointer.x())
            self.hover.show_frame(self._stack, index, self._pointer.x())

    def leaveEvent(self, event: Any) -> None:
        self.hover.hide()

    def hideEvent(self, event: Any) -> None:
        self.hover.hide()
