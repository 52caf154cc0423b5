"""One page of the grid: as many thumbnails as fit, with a cursor."""

import time
from typing import Any

from qtpy.QtCore import QRect, Qt, Signal
from qtpy.QtGui import QColor, QPainter, QPen
from qtpy.QtWidgets import QWidget

from napari_bptrans.plugin.reviewing.colours import CHOSEN, WRONG, ink
from napari_bptrans.plugin.reviewing.thumbnails import Thumbnail, Thumbnails
from napari_bptrans.project.records import State
from napari_bptrans.review.source_stack import SourceStack

_CELL_IN_LINES = 10  # A cell's least width, in lines of text.
_CELL_SHAPE = 0.92  # Its least height, as a share of that.
_MOST_COLUMNS = 8  # On a large screen, the pictures grow and not their number.
_TAGS = {State.ACCEPTED: "✓ accepted", State.CORRECTED: "✓ corrected", State.UNUSABLE: "unusable"}


class GridPage(QWidget):
    """``painted`` holds what each frame's cell last showed."""

    clicked = Signal(int)
    double_clicked = Signal(int)
    right_clicked = Signal(int)
    resized = Signal()

    def __init__(self, thumbnails: Thumbnails) -> None:
        super().__init__()
        self._thumbnails = thumbnails
        self.stack: SourceStack | None = None
        self.frames: list[int] = []
        self.place = 0  # The cursor's.
        self.empty_text = ""
        self.painted: dict[int, Thumbnail] = {}
        self._whole_since: float | None = None
        self.setMouseTracking(True)
        thumbnails.drawn.connect(self.update)

    @property
    def columns(self) -> int:
        fitting = self.width() // (_CELL_IN_LINES * self.fontMetrics().height())
        return min(max(fitting, 1), _MOST_COLUMNS)

    @property
    def rows(self) -> int:
        return max(int(self.height() / (self.width() / self.columns * _CELL_SHAPE)), 1)

    @property
    def seconds_in_sight(self) -> float:
        """Since the last of its pictures appeared."""
        return 0 if self._whole_since is None else time.monotonic() - self._whole_since

    def show_frames(self, stack: SourceStack, frames: list[int]) -> None:
        self.stack, self.frames, self.place = stack, frames, 0
        self.painted, self._whole_since = {}, None
        self.update()

    def move_cursor(self, place: int) -> None:
        if 0 <= place < len(self.frames) and place != self.place:
            self.place = place
            self.update()

    def cell(self, place: int) -> QRect:
        row, column = divmod(place, self.columns)
        width, height = self.width() // self.columns, self.height() // self.rows
        return QRect(column * width, row * height, width, height).adjusted(3, 3, -3, -3)

    def paintEvent(self, event: Any) -> None:
        with QPainter(self) as painter:
            self._paint(painter)

    def _paint(self, painter: QPainter) -> None:
        if self.stack is None or not self.frames:
            painter.setPen(ink(self))
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, self.empty_text)
            return
        # The last wish is served first.
        for place, frame in reversed(list(enumerate(self.frames))):
            drawn = self._thumbnails.paint(painter, self.cell(place), self.stack, frame)
            if drawn:
                self.painted[frame] = drawn
                self._paint_state(painter, self.cell(place), self.stack, frame, drawn)
        painter.setPen(QPen(QColor(CHOSEN), 2))
        painter.drawRect(self.cell(self.place).adjusted(-2, -2, 2, 2))
        if self._whole_since is None and len(self.painted) == len(self.frames):
            self._whole_since = time.monotonic()

    def _paint_state(
        self, painter: QPainter, cell: QRect, stack: SourceStack, frame: int, drawn: Thumbnail
    ) -> None:
        row = stack.frame_status[frame]
        tag = _TAGS.get(State(row["state"]), "")
        ground, letters = QColor(0, 0, 0, 170), QColor("white")
        if drawn.problem:
            tag = "cannot be read"
        elif row["to_correct"]:
            tag, ground, letters = "✕ to correct", QColor(WRONG), QColor("black")
            painter.setPen(QPen(ground, 5))
            painter.drawRect(cell.adjusted(2, 2, -2, -2))
        elif row["state"] == State.UNSEEN:
            tag = "not segmented"
        elif not row["polyp"] and row["state"] != State.UNUSABLE:
            tag = "✓ no polyp" if tag else "no polyp"
        if tag:
            metrics = self.fontMetrics()
            place = QRect(0, 0, metrics.horizontalAdvance(tag) + 10, metrics.height() + 2)
            place.moveBottomLeft(cell.bottomLeft())
            painter.fillRect(place, ground)
            painter.setPen(letters)
            painter.drawText(place, Qt.AlignmentFlag.AlignCenter, tag)

    def _frame_at(self, event: Any) -> int | None:
        for place, frame in enumerate(self.frames):
            if self.cell(place).contains(event.pos()):
                self.move_cursor(place)
                return frame
        return None

    def mouseMoveEvent(self, event: Any) -> None:
        self._frame_at(event)

    def mousePressEvent(self, event: Any) -> None:
        if (frame := self._frame_at(event)) is not None:
            is_left = event.button() == Qt.MouseButton.LeftButton
            (self.clicked if is_left else self.right_clicked).emit(frame)

    def mouseDoubleClickEvent(self, event: Any) -> None:
        if (frame := self._frame_at(event)) is not None:
            self.double_clicked.emit(frame)

    def resizeEvent(self, event: Any) -> None:
        self.resized.emit()
