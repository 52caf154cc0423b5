"""The cards of lesions and of near-misses: a picture, a strip of other frames, and a few lines."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from qtpy.QtCore import QModelIndex, QRect, QSize, Qt, Signal
from qtpy.QtGui import QColor, QPainter, QPen
from qtpy.QtWidgets import QAbstractItemView, QStyledItemDelegate

from napari_bptrans.plugin.reviewing.colours import CHOSEN, LESION_LOOKS, NEAR_MISS, ink
from napari_bptrans.plugin.reviewing.thumbnails import Thumbnails
from napari_bptrans.plugin.widgets.controls import Listing
from napari_bptrans.progress import count
from napari_bptrans.review.near_misses import NearMiss
from napari_bptrans.review.procedure import STRIP_FRAMES, Card
from napari_bptrans.review.source_stack import SourceStack

_GAP = 4
_LINES = 3


class CardFace(NamedTuple):
    """What is drawn. ``labels`` names each frame's outlines; with none, all are shown."""

    stack: SourceStack
    colour: str
    lines: list[str]
    best: int
    strip: list[int]
    labels: Mapping[int, tuple[int, ...]]


def lesion_face(stack: SourceStack, card: Card) -> CardFace:
    lesion, look = card.lesion, LESION_LOOKS[card.lesion.state]
    where = lesion.source.name
    if not lesion.source.is_still:
        where = f"{stack.clock(card.first)} to {stack.clock(card.last)}, "
        where += count(len(lesion.frames), "frame")
    remarks = [f"{v:g} mm" if name == "size_mm" else str(v) for name, v in lesion.facts.items()]
    if lesion.same_as:
        remarks.append(f"lesion {lesion.same_as} again?")
    if card.confirmed:
        remarks.append(f"{card.confirmed:,} reviewed")
    if card.propagated:
        remarks.append(f"{card.propagated:,} propagated")
    lines = [f"{look.sign} Lesion {lesion.id}: {look.words}", where, ", ".join(remarks)]
    lines = [" ".join(line.split()) for line in lines]
    return CardFace(stack, look.colour, lines, card.best, card.strip, card.labels)


def miss_face(stack: SourceStack, miss: NearMiss) -> CardFace:
    look = LESION_LOOKS["rejected"]
    title = "✓ Checked" if miss.is_checked else "▲ Is there a polyp?"
    frames = range(miss.first, miss.last + 1)
    lines = [
        title,
        f"{stack.clock(miss.best)}, {count(len(frames), 'frame')}",
        f"confidence up to {miss.confidence:.2f}",
    ]
    places = ((2 * part + 1) * len(frames) // (2 * STRIP_FRAMES) for part in range(STRIP_FRAMES))
    strip = sorted({frames[place] for place in places} - {miss.best})
    colour = look.colour if miss.is_checked else NEAR_MISS
    return CardFace(stack, colour, lines, miss.best, strip, {})


class CardList(Listing):
    """``picked`` gives a card's row, and the frame whose picture was clicked."""

    picked = Signal(int, int)

    def __init__(self, thumbnails: Thumbnails) -> None:
        super().__init__()
        self.faces: list[CardFace] = []
        self._thumbnails = thumbnails
        self.setItemDelegate(_Delegate(self))
        self.setUniformItemSizes(True)
        self.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        thumbnails.drawn.connect(self._redraw)

    def _redraw(self) -> None:
        if viewport := self.viewport():
            viewport.update()

    def show_faces(self, faces: list[CardFace]) -> None:
        self.faces = faces
        self.fill(["\n".join(face.lines) for face in faces])
        self._redraw()

    def choose_row(self, row: int) -> None:
        if row != self.currentRow():
            self.setCurrentRow(row)

    @property
    def card_height(self) -> int:
        return round(self.fontMetrics().height() * (_LINES + 2.6)) + 2 * _GAP

    def _places(self, card: QRect) -> tuple[QRect, QRect, list[QRect]]:
        """Of the best frame, of the text, and of each frame of the strip."""
        inner = card.adjusted(2 * _GAP, _GAP, -_GAP, -_GAP)
        best = QRect(inner.topLeft(), QSize(round(inner.height() * 1.15), inner.height()))
        text = inner.adjusted(best.width() + _GAP, 0, 0, 0)
        text.setHeight(_LINES * self.fontMetrics().height())
        height = inner.bottom() - text.bottom() - 1
        step = min(text.width() // STRIP_FRAMES, round(height * 1.3))
        strip = [
            QRect(text.left() + place * step, text.bottom() + 2, step - 2, height)
            for place in range(STRIP_FRAMES)
        ]
        return best, text, strip

    def paint_card(self, painter: QPainter, card: QRect, row: int) -> None:
        face, (best, text, strip) = self.faces[row], self._places(card)
        painter.fillRect(card.adjusted(0, 1, 0, -1), ink(self, 0.06))
        painter.fillRect(
            QRect(card.left(), best.top(), _GAP + 1, best.height()), QColor(face.colour)
        )
        # The newest wish is served first, and the best frame matters most.
        for frame, place in [*zip(face.strip, strip, strict=False), (face.best, best)]:
            self._thumbnails.paint(painter, place, face.stack, frame, face.labels.get(frame))
        for number, line in enumerate(face.lines):
            font = self.font()
            font.setBold(number == 0)
            painter.setFont(font)
            painter.setPen(ink(self, 1 if number == 0 else 0.85))
            metrics = painter.fontMetrics()
            shown = metrics.elidedText(line, Qt.TextElideMode.ElideRight, text.width())
            place = text.adjusted(0, number * self.fontMetrics().height(), 0, 0)
            painter.drawText(place, Qt.AlignmentFlag.AlignLeft, shown)
        if row == self.currentRow():
            painter.setPen(QPen(QColor(CHOSEN), 2))
            painter.drawRect(card.adjusted(1, 1, -1, -1))

    def mousePressEvent(self, event: Any) -> None:
        at = self.indexAt(event.pos())
        if at.isValid():
            face, (_, _, strip) = self.faces[at.row()], self._places(self.visualRect(at))
            hit = [f for f, x in zip(face.strip, strip, strict=False) if x.contains(event.pos())]
            self.picked.emit(at.row(), hit[0] if hit else face.best)

    def mouseMoveEvent(self, event: Any) -> None:
        """Dragging would mark another card than the one on screen."""

    def mouseDoubleClickEvent(self, event: Any) -> None:
        self.mousePressEvent(event)


class _Delegate(QStyledItemDelegate):
    def __init__(self, cards: CardList) -> None:
        super().__init__(cards)
        self._cards = cards

    def sizeHint(self, option: Any, index: QModelIndex) -> QSize:
        return QSize(0, self._cards.card_height)

    def paint(self, painter: Any, option: Any, index: QModelIndex) -> None:
        painter.save()
        self._cards.paint_card(painter, option.rect, index.row())
        painter.restore()
