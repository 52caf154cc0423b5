"""Small pictures of frames with their outlines, drawn on another thread and kept in flat memory."""

import threading
from collections import OrderedDict, deque
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from qtpy.QtCore import QObject, QRect, Qt, Signal
from qtpy.QtGui import QColor, QImage, QPainter

from napari_bptrans.errors import BPTransError
from napari_bptrans.masks.codec import decode_mask
from napari_bptrans.masks.overlay import thumbnail
from napari_bptrans.plugin.widgets.controls import picture
from napari_bptrans.project.records import FrameRecord
from napari_bptrans.review.source_stack import SourceStack, mask_with_rejected
from napari_bptrans.sources.frames import Frames

_KEPT_BYTES = 48_000_000
_WAITING = 160  # Older wishes are dropped. They are made again if they are still on screen.


class Wish(NamedTuple):
    """A frame with the mask in force; or with only these ``labels``, even if they are rejected."""

    stack: SourceStack
    frame: int
    side: int
    labels: tuple[int, ...] | None = None


class Thumbnail(NamedTuple):
    """The ``record`` that was drawn. There is none if there is a ``problem``."""

    image: QImage
    record: FrameRecord | None
    revision: int
    problem: str = ""


class Thumbnails(QObject):
    drawn = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._kept: OrderedDict[Wish, Thumbnail] = OrderedDict()
        self._wishes: deque[Wish] = deque(maxlen=_WAITING)
        self._lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1)
        self._is_working = False

    def get(self, wish: Wish) -> Thumbnail | None:
        """What there is now. One that is missing or may be stale is drawn, the newest first."""
        with self._lock:
            if kept := self._kept.get(wish):
                self._kept.move_to_end(wish)
            if kept is None or kept.revision != wish.stack.revision:
                if wish in self._wishes:
                    self._wishes.remove(wish)
                self._wishes.append(wish)
                if not self._is_working:
                    self._is_working = True
                    self._worker.submit(self._work)
        return kept

    def paint(
        self,
        painter: QPainter,
        place: QRect,
        stack: SourceStack,
        frame: int,
        labels: tuple[int, ...] | None = None,
    ) -> Thumbnail | None:
        """Fit a frame's picture into a place, as finely as the screen shows it."""
        device = painter.device()
        side = max(place.width(), place.height()) * (device.devicePixelRatioF() if device else 1)
        kept = self.get(Wish(stack, frame, round(side), labels))
        painter.fillRect(place, QColor("black"))
        if kept and kept.record:
            size = kept.image.size().scaled(place.size(), Qt.AspectRatioMode.KeepAspectRatio)
            fitted = QRect(place.topLeft(), size)
            fitted.moveCenter(place.center())
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(fitted, kept.image)
        return kept

    def forget(self) -> None:
        with self._lock:
            self._wishes.clear()
            self._kept.clear()

    def _next_wish(self) -> Wish | None:
        with self._lock:
            self._is_working = bool(self._wishes)
            return self._wishes.pop() if self._wishes else None

    def _work(self) -> None:
        wish = self._next_wish()
        while wish:
            with (stack := wish.stack).reader() as frames:
                while wish and wish.stack is stack:
                    self._keep(wish, _draw(wish, frames, self._kept.get(wish)))
                    wish = self._next_wish()

    def _keep(self, wish: Wish, drawn: Thumbnail) -> None:
        with self._lock:
            self._kept[wish] = drawn
            while sum(each.image.sizeInBytes() for each in self._kept.values()) > _KEPT_BYTES:
                self._kept.popitem(last=False)
        self.drawn.emit()


def _draw(wish: Wish, frames: Frames, old: Thumbnail | None) -> Thumbnail:
    stack, revision = wish.stack, wish.stack.revision

    def mask_of(record: FrameRecord) -> bytes:
        return record.mask if wish.labels is None else mask_with_rejected(record)

    try:
        record = stack.project.frames.record(stack.key(wish.frame))
        if old and old.record and mask_of(old.record) == mask_of(record):
            return Thumbnail(old.image, record, revision)
        labels = decode_mask(mask_of(record))
        if wish.labels is not None:
            labels[~np.isin(labels, wish.labels)] = 0
        return Thumbnail(
            picture(thumbnail(frames[wish.frame], labels, wish.side)), record, revision
        )
    except BPTransError as error:
        return Thumbnail(QImage(), None, revision, str(error))
