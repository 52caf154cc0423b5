"""The Review panel's list of a frame's reviews."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
from qtpy.QtCore import QSize

from napari_bptrans.errors import BPTransError
from napari_bptrans.masks.codec import decode_mask, has_polyp
from napari_bptrans.masks.overlay import thumbnail
from napari_bptrans.plugin.session.following_list import FollowingList
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.plugin.widgets.controls import icon
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.records import TO_CORRECT, FrameId, ReviewRecord, State
from napari_bptrans.review.source_stack import SourceStack

_ICON = QSize(70, 56)
_PICTURES = 40  # Older entries are listed without one.


class _History(NamedTuple):
    key: FrameId
    reviews: list[ReviewRecord]
    pictures: list[np.ndarray]


class HistoryList(FollowingList):
    """The frame on screen's reviews, the newest first, each with a picture of its outline."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.setIconSize(_ICON)
        self._history: _History | None = None
        self._asked: object = None

    def chosen(self) -> tuple[FrameId, ReviewRecord]:
        if not (self._history and 0 <= self.currentRow() < len(self._history.reviews)):
            raise BPTransError("Click an entry of the history first.")
        return self._history.key, self._history.reviews[self.currentRow()]

    def refresh(self) -> None:
        current = self._workspace.current
        if current is None:
            self._history = self._asked = None
            self.fill([])
            return
        wanted = current.stack, current.index, current.stack.revision
        if wanted != self._asked and self.load(_read(current.stack, current.index), self._take):
            self._asked = wanted

    def _take(self, history: _History) -> None:
        if self._history and history[:2] == self._history[:2]:
            return
        self._history = history
        texts = [describe(review) for review in history.reviews]
        if texts:
            texts[0] += ", in force"
        self.fill([])
        self.fill(texts or ["Nobody has reviewed this frame."])
        for number, pixels in enumerate(history.pictures):
            if item := self.item(number):
                item.setIcon(icon(pixels))


def describe(review: ReviewRecord) -> str:
    what = str(review.state).capitalize()
    if review.state == State.PREDICTED:
        what = "To correct" if review.origin == TO_CORRECT else "Back to prediction"
    elif review.state != State.UNUSABLE and not has_polyp(review.mask):
        what += ", no polyp"
    if review.action.kind in ("undo", "redo", "restore", "import"):
        what += f" ({review.action.kind})"
    when = "time unknown"
    if review.action.time:
        when = f"{datetime.fromisoformat(review.action.time).astimezone():%d %b %Y %H:%M}"
    return f"{what}\n{review.reviewer}, {when}" if review.reviewer else f"{what}\n{when}"


def _read(stack: SourceStack, index: int) -> Job[_History]:
    yield Progress("Reading the history")
    key = stack.key(index)
    record, reviews = stack.project.frames.record(key), stack.project.reviews.history(key)[::-1]
    pictures = []
    for review in reviews[:_PICTURES]:
        mask = review.mask
        if review.state == State.PREDICTED and record.prediction:
            mask = record.prediction.mask
        try:
            labels = decode_mask(record.checked(mask))
            pictures.append(thumbnail(stack.frames[index], labels, 2 * _ICON.width()))
        except BPTransError:  # Restoring it, or the frame itself, will say why.
            pictures.append(np.zeros((_ICON.height(), _ICON.width(), 3), np.uint8))
    return _History(key, reviews, pictures)
