"""The picture that follows the mouse along the timeline, and says what lies there."""

from typing import Any

from qtpy.QtCore import QPoint, QRect, Qt
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QWidget

from napari_bptrans.plugin.reviewing.colours import LESION_LOOKS
from napari_bptrans.plugin.reviewing.procedure_watch import ProcedureWatch
from napari_bptrans.plugin.reviewing.thumbnails import Thumbnails
from napari_bptrans.project.records import TO_CORRECT, State
from napari_bptrans.review.source_stack import SourceStack

_WIDTH_IN_LINES = 13


class TimelineHover(QWidget):
    def __init__(self, timeline: QWidget, watch: ProcedureWatch, thumbnails: Thumbnails) -> None:
        super().__init__(timeline, Qt.WindowType.ToolTip)
        self._timeline, self._watch, self._thumbnails = timeline, watch, thumbnails
        self._frame: tuple[SourceStack, int] | None = None
        self.lines: list[str] = []
        thumbnails.drawn.connect(self.update)

    def show_frame(self, stack: SourceStack, index: int, x: int) -> None:
        self._frame, self.lines = (stack, index), [stack.place(index), self._what(stack, index)]
        line = self.fontMetrics().height()
        self.resize(_WIDTH_IN_LINES * line, (_WIDTH_IN_LINES + 1) * line)
        left = min(max(x - self.width() // 2, 0), self._timeline.width() - self.width())
        self.move(self._timeline.mapToGlobal(QPoint(left, -self.height() - 4)))
        self.show()
        self.update()

    def _what(self, stack: SourceStack, index: int) -> str:
        row, procedure = stack.frame_status[index], self._watch.procedure
        words = [TO_CORRECT if row["to_correct"] else str(State(row["state"]))]
        for card in procedure.cards_at(index) if procedure else []:
            words.insert(0, f"lesion {card.lesion.id}: {LESION_LOOKS[card.lesion.state].words}")
        if any(miss.first <= index <= miss.last for miss in self._watch.misses):
            words.insert(0, "near-miss")
        return ", ".join(words)

    def paintEvent(self, event: Any) -> None:
        with QPainter(self) as painter:
            self._paint(painter)

    def _paint(self, painter: QPainter) -> None:
        metrics = self.fontMetrics()
        painter.fillRect(self.rect(), QColor("black"))
        place = self.rect().adjusted(2, 2, -2, -2 * metrics.height() - 4)
        if self._frame:
            self._thumbnails.paint(painter, place, *self._frame)
        painter.setPen(QColor("white"))
        shown = [
            metrics.elidedText(x, Qt.TextElideMode.ElideMiddle, place.width()) for x in self.lines
        ]
        below = QRect(place.bottomLeft(), self.rect().bottomRight())
        painter.drawText(below, Qt.AlignmentFlag.AlignCenter, "\n".join(shown))
