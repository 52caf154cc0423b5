"""The masks of a stack as pixels to show and to paint on."""

import itertools
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from napari_bptrans.errors import DamagedMaskError, LockedError
from napari_bptrans.masks.codec import decode_crop, empty_mask, encode_mask, has_polyp
from napari_bptrans.project.records import BY_HAND, FrameRecord, State
from napari_bptrans.review.editor import Editor
from napari_bptrans.review.source_stack import SourceStack

_CACHED_FRAMES = 4


class Shown(NamedTuple):
    """A frame's record, and its mask at the stack's size. ``problem`` says why that is blank."""

    record: FrameRecord
    labels: np.ndarray
    problem: str = ""

    @property
    def mask(self) -> bytes:
        return empty_mask(*self.record.shape) if self.problem else self.record.mask


@dataclass
class _OpenStroke:
    """For each index: what it showed before, its pixels now, and its mask as last queued."""

    number: int
    before: dict[int, Shown] = field(default_factory=dict)
    pixels: dict[int, np.ndarray] = field(default_factory=dict)
    queued: dict[int, bytes] = field(default_factory=dict)
    is_dirty: bool = False


class Canvas:
    """What is on screen: the store, overlaid with the strokes that it does not have yet.

    The store is read on another thread. If it takes over ``patience`` seconds to answer, as when
    it is locked, `shown` raises `LockedError`, and succeeds once the answer is there.
    """

    _stroke_numbers = itertools.count()  # One editor may serve several canvases.

    def __init__(self, stack: SourceStack, editor: Editor, patience: float | None = None) -> None:
        self.stack = stack
        self.editor = editor
        self._patience = patience
        self._lock = threading.RLock()  # napari may slice on a thread of its own.
        self._cache: dict[int, Shown] = {}
        self._reader = ThreadPoolExecutor(1)
        self._reading: tuple[int, Future[Shown]] | None = None
        self._stroke: _OpenStroke | None = None

    def shown(self, index: int) -> Shown:
        with self._lock:
            self.flush()
            return self._load(index)

    def read_ahead(self, index: int) -> None:
        """On any thread: have a frame's mask ready, so that showing it need not wait."""
        with self._lock:
            if index in self._cache or (self._reading and not self._reading[1].done()):
                return
            self._reading = index, (future := self._reader.submit(self._read, index))
        wait([future], self._patience)

    def labels(self, index: int) -> np.ndarray:
        """A frame's mask. Change it only inside `painting`."""
        with self._lock:
            if self._stroke and index in self._stroke.pixels:
                return self._stroke.pixels[index]
            return self._load(index).labels

    def _load(self, index: int) -> Shown:
        shown = self._cache.pop(index, None) or self._await(index)
        self._cache[index] = shown
        if len(self._cache) > _CACHED_FRAMES:
            del self._cache[next(iter(self._cache))]
        return shown

    def _await(self, index: int) -> Shown:
        is_late = self._reading is not None and not self._reading[1].done()
        if self._reading is None or (self._reading[0] != index and not is_late):
            self._reading = index, self._reader.submit(self._read, index)
        future = self._reading[1]
        if not is_late:  # One wait is enough to know that the store is slow.
            wait([future], self._patience)
        if not future.done() or self._reading[0] != index:
            raise LockedError(
                "Waiting for the project: another program has it locked, or its disk is slow."
            )
        self._reading = None
        return future.result()

    def _read(self, index: int) -> Shown:
        key = self.stack.key(index)
        unsaved = self.editor.unsaved_mask(key)  # First, since saving takes it off the queue.
        record = self.stack.project.frames.record(key)
        if unsaved is not None:
            record = _painted(record, unsaved)
        labels = np.zeros(self.stack.shape, np.uint8)
        try:
            _, box, crop = decode_crop(record.mask)
        except DamagedMaskError as error:
            return Shown(record, labels, str(error))
        labels[box.slices] = crop
        return Shown(record, labels)

    def forget(self, indices: Iterable[int]) -> None:
        """These frames have changed in the store. Call it where the screen is redrawn."""
        with self._lock:
            changed = set(indices)
            for index in self._cache.keys() & changed:
                if self.editor.unsaved_mask(self.stack.key(index)) is None:
                    del self._cache[index]
            if self._reading and self._reading[0] in changed:
                self._reading = -1, self._reading[1]

    @contextmanager
    def painting(self, index: int) -> Iterator[np.ndarray]:
        """A frame's pixels. All painting up to `end_stroke` is one step of the undo history."""
        with self._lock:
            stroke = self._stroke or _OpenStroke(next(self._stroke_numbers))
            if index not in stroke.pixels:
                shown = self._load(index)
                stroke.before[index], stroke.queued[index] = shown, shown.mask
                stroke.pixels[index] = shown.labels.copy()
            self._stroke, stroke.is_dirty = stroke, True
            yield stroke.pixels[index]

    def flush(self) -> None:
        """Hand the stroke so far to the editor, which saves it."""
        with self._lock:
            if (stroke := self._stroke) is None or not stroke.is_dirty:
                return
            stroke.is_dirty = False
            masks = {}
            for index, pixels in stroke.pixels.items():
                height, width = stroke.before[index].record.shape
                masks[index] = encode_mask(pixels[:height, :width])
            if masks == stroke.queued:
                return
            # A model's mask that a stroke has left as it was is still the model's.
            changed = [index for index in masks if masks[index] != stroke.before[index].mask]
            self.editor.paint(
                stroke.number,
                {self.stack.key(index): stroke.queued[index] for index in changed},
                {self.stack.key(index): masks[index] for index in changed},
            )
            stroke.queued = masks
            self._cache = {i: shown for i, shown in self._cache.items() if i not in masks}
            for index in list(masks)[-_CACHED_FRAMES:]:
                self._cache[index] = stroke.before[index]
                if index in changed:
                    record = _painted(stroke.before[index].record, masks[index])
                    self._cache[index] = Shown(record, stroke.pixels[index].copy())

    def end_stroke(self) -> None:
        with self._lock:
            self.flush()
            self._stroke = None


def _painted(record: FrameRecord, mask: bytes) -> FrameRecord:
    return replace(
        record,
        state=State.CORRECTED,
        origin=BY_HAND,
        has_polyp=has_polyp(mask),
        stored_mask=mask,
        review=None,
    )
