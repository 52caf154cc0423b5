"""A person's edits to a stack: strokes and marks, with one undo history, saved with retries."""

import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import Enum

import numpy as np

from napari_bptrans.masks.codec import decode_crop, empty_mask, encode_mask
from napari_bptrans.project.records import BY_HAND, FrameRecord, ReviewRecord, State
from napari_bptrans.review.source_stack import SourceStack

_HISTORY = 100
_CACHED = 4

Step = dict[
    int, tuple[ReviewRecord | None, ReviewRecord | None]
]  # Each frame's review before and after.


class Mark(Enum):
    """A verdict on a frame or a range."""

    ACCEPT = "Accept"
    NO_POLYP = "No polyp"
    UNUSABLE = "Unusable"
    PREDICTION = "Back to prediction"


class Editor:
    """What is on screen is the store, overlaid with whatever has not been saved yet.

    Undo restores whole reviews, state and all, so model output that was painted on and undone
    is never taken for a correction.
    """

    def __init__(self, stack: SourceStack) -> None:
        self.stack = stack
        self._lock = threading.RLock()  # napari may slice on a thread of its own.
        self._shown: dict[int, tuple[FrameRecord, np.ndarray]] = {}
        self._stroke: dict[int, tuple[FrameRecord, np.ndarray]] = {}  # Before, and the canvas.
        self._painted: set[int] = set()
        self._unsaved: dict[int, ReviewRecord | None] = {}
        self._past: deque[Step] = deque(maxlen=_HISTORY)
        self._future: list[Step] = []

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved or self._painted)

    def record(self, index: int) -> FrameRecord:
        with self._lock:
            self._settle()
            return self._overlaid(index, self._load(index)[0])

    def labels(self, index: int) -> np.ndarray:
        """A frame's mask, at the stack's size. Change it only inside `painting`."""
        with self._lock:
            return (self._stroke.get(index) or self._load(index))[1]

    def _overlaid(self, index: int, record: FrameRecord) -> FrameRecord:
        return record._replace(review=self._unsaved.get(index, record.review))

    def _fetch(self, index: int) -> FrameRecord:
        return self._overlaid(index, self.stack.project.frames.record(self.stack.key(index)))

    def _load(self, index: int) -> tuple[FrameRecord, np.ndarray]:
        entry = self._shown.pop(index, None)
        if entry is None:
            record = self._fetch(index)
            entry = record, np.zeros(self.stack.shape, np.uint8)
            if record.answer:
                _, box, crop = decode_crop(record.answer.mask)
                entry[1][box.slices] = crop
        self._shown[index] = entry
        if len(self._shown) > _CACHED:
            del self._shown[next(iter(self._shown))]
        return entry

    def refresh(self) -> list[int]:
        """Follow the store. Returns the indices that changed there."""
        with self._lock:
            changed = self.stack.refresh()
            for index in self._shown.keys() & changed:
                del self._shown[index]
            return changed

    @contextmanager
    def painting(self, index: int) -> Iterator[np.ndarray]:
        """A frame's canvas. All painting up to `end_stroke` is one step of the history."""
        with self._lock:
            if index not in self._stroke:
                record, labels = self._load(index)
                self._stroke[index] = record, labels.copy()
            self._painted.add(index)
            yield self._stroke[index][1]

    def _painted_review(self, index: int) -> ReviewRecord | None:
        before, canvas = self._stroke[index]
        source = self.stack.source(index)
        mask = encode_mask(canvas[: source.height, : source.width])
        unchanged = mask == (before.answer.mask if before.answer else self._empty(index))
        return before.review if unchanged else ReviewRecord(State.CORRECTED, BY_HAND, mask)

    def _empty(self, index: int) -> bytes:
        source = self.stack.source(index)
        return empty_mask(source.height, source.width)

    def _settle(self) -> None:
        self._put({index: self._painted_review(index) for index in self._painted})
        self._painted.clear()

    def _put(self, reviews: dict[int, ReviewRecord | None]) -> None:
        self._unsaved |= reviews
        for index in self._shown.keys() & reviews.keys():
            del self._shown[index]

    def end_stroke(self) -> None:
        with self._lock:
            step = {i: (self._stroke[i][0].review, self._painted_review(i)) for i in self._stroke}
            self._put({index: step[index][1] for index in self._painted})
            self._stroke.clear()
            self._painted.clear()
            self._remember(step)

    def _remember(self, step: Step) -> list[int]:
        step = {index: change for index, change in step.items() if change[0] != change[1]}
        if step:
            self._past.append(step)
            self._future.clear()
        return list(step)

    def mark(self, mark: Mark, indices: range, *, detections_only: bool = False) -> list[int]:
        """Apply a verdict as one step of the history. Returns the indices that it changed.

        A range accepts no unseen frame, since nobody has looked at it. With ``detections_only``,
        as for an episode, human work and frames with no mask are left as they are.
        """
        with self._lock:
            self.end_stroke()
            step = {}
            for index, stored in zip(indices, self.stack.records(indices), strict=True):
                # What was seen is what is accepted, even if a run has just replaced it.
                record = self._shown[index][0] if index in self._shown else stored
                record = self._overlaid(index, record)
                unseen = mark is Mark.ACCEPT and len(indices) > 1
                unseen &= record.state in (State.UNSEEN, State.UNUSABLE)
                if not (unseen or (detections_only and (record.is_human or not record.has_polyp))):
                    step[index] = record.review, self._marked(mark, index, record)
            return self._apply(step)

    def put_propagated(self, masks: Mapping[int, bytes], origin: str) -> list[int]:
        """Lay masks over all but human work, as one step. Returns the indices that it changed."""
        with self._lock:
            self.end_stroke()
            step: Step = {}
            for index, mask in masks.items():
                record = self._fetch(index)
                if not record.is_human:
                    step[index] = record.review, ReviewRecord(State.PROPAGATED, origin, mask)
            return self._apply(step)

    def _apply(self, step: Step) -> list[int]:
        changed = self._remember(step)
        self._put({index: step[index][1] for index in changed})
        return changed

    def _marked(self, mark: Mark, index: int, record: FrameRecord) -> ReviewRecord | None:
        if mark is Mark.PREDICTION:
            return None
        state = State.UNUSABLE if mark is Mark.UNUSABLE else State.ACCEPTED
        if mark is Mark.NO_POLYP or record.answer is None:
            return ReviewRecord(state, BY_HAND, self._empty(index))
        return ReviewRecord(state, record.answer.origin, record.answer.mask)

    def undo(self) -> list[int]:
        with self._lock:
            self.end_stroke()
            if not self._past:
                return []
            self._future.append(step := self._past.pop())
            self._put({index: before for index, (before, _) in step.items()})
            return list(step)

    def redo(self) -> list[int]:
        with self._lock:
            self.end_stroke()
            if not self._future:
                return []
            self._past.append(step := self._future.pop())
            self._put({index: after for index, (_, after) in step.items()})
            return list(step)

    def save(self) -> None:
        """Write every edit, a stroke in progress too. If that fails, all stay for another try."""
        with self._lock:
            self._settle()
            if self._unsaved:
                reviews = {self.stack.key(index): review for index, review in self._unsaved.items()}
                self.stack.project.frames.save_reviews(reviews)
                self._unsaved.clear()
