"""Array-like views for napari's layers, which read and write a frame at a time."""

import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import napari
import numpy as np
from napari.utils.notifications import show_info, show_warning
from qtpy.QtCore import QTimer

from napari_bptrans.errors import BPTransError, ProjectError, SourceError
from napari_bptrans.review.canvas import Canvas
from napari_bptrans.sources.files import Input
from napari_bptrans.sources.frames import Frames

_MAX_BYTES = 500_000_000
_PREPARED = 3  # The frame on screen, the next to be shown, and one that is being decoded.


class _Stack:
    """Frames along a first axis, which a single still goes without."""

    dtype = np.dtype(np.uint8)
    _is_edited = False  # Then what is read must be a copy.

    def __init__(self, count: int, frame_shape: tuple[int, ...], *, has_time: bool) -> None:
        self.has_time = has_time
        self._full_shape = (count, *frame_shape)
        self.shape = self._full_shape if has_time else frame_shape
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)

    def _frame(self, index: int) -> np.ndarray:
        raise NotImplementedError

    def _frame_to_show(self, index: int) -> np.ndarray:
        return self._frame(index)

    def __len__(self) -> int:
        return self.shape[0]

    def _split(self, key: Any) -> tuple[Any, tuple[Any, ...]]:
        """The part of an index that picks frames, and the rest of it."""
        parts = list(key) if isinstance(key, tuple) else [key]
        for place, part in enumerate(parts):
            if part is Ellipsis:
                parts[place : place + 1] = [slice(None)] * (self.ndim - len(parts) + 1)
                break
        if not self.has_time:
            return 0, tuple(parts)
        time, *rest = parts or [slice(None)]
        return time, tuple(rest)

    def _frames_of(self, time: Any) -> tuple[Sequence[int], Any]:
        """The frames that ``time`` picks, and the same choice among those frames alone."""
        every = range(self._full_shape[0])
        if isinstance(time, slice):
            return every[time], slice(None)
        if np.ndim(time) == 0:
            return [every[operator.index(time)]], 0
        picked, places = np.unique(np.arange(len(every))[time], return_inverse=True)
        return picked.tolist(), places

    def _check_small(self, count: int) -> None:
        if count > 1 and count * math.prod(self._full_shape[1:]) > _MAX_BYTES:
            raise BPTransError(
                f"{count:,} frames are too many to hold in memory at once. Work on one frame at a "
                "time, and save masks with Export in the Batch label panel."
            )

    def __getitem__(self, key: Any) -> np.ndarray:
        time, rest = self._split(key)
        indices, local = self._frames_of(time)
        if len(indices) > 1 and _leave_volume_view():
            sliced = sum(isinstance(part, slice) for part in (time, *rest))
            shape = (2,) * sliced + self._full_shape[1 + len(rest) :]
            return np.zeros(shape, self.dtype)
        if len(indices) == 1:
            picked = self._frame_to_show(indices[0])[None][(local, *rest)]
            return np.array(picked, copy=self._is_edited or None)
        self._check_small(len(indices))
        block = np.array([self._frame(index) for index in indices], self.dtype)
        return block.reshape(-1, *self._full_shape[1:])[(local, *rest)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)


def _leave_volume_view() -> bool:
    """If the viewer shows time as a direction in space, turn it back and say so.

    napari slices before any listener hears of the change, so that cannot be prevented.
    """
    viewer = napari.current_viewer()
    if viewer is None or min(viewer.dims.displayed) >= viewer.dims.ndim - 2:
        return False

    def turn_back() -> None:
        if min(viewer.dims.displayed) < viewer.dims.ndim - 2:
            viewer.dims.update({"ndisplay": 2, "order": tuple(range(viewer.dims.ndim))})
            viewer.reset_view()
            show_info("A video is shown one frame at a time.")

    QTimer.singleShot(0, turn_back)
    return True


class FrameStack(_Stack):
    """T x H x W x 3. Smaller frames lie in the top left corner, so their coordinates hold.

    ``inputs`` are the files that it shows; an array has none.
    """

    def __init__(
        self,
        frames: Frames,
        shape: tuple[int, int],
        *,
        has_time: bool,
        inputs: Sequence[Input] = (),
    ) -> None:
        super().__init__(len(frames), (*shape, 3), has_time=has_time)
        self.frames = frames
        self.inputs = inputs
        self._complaint = ""
        self._prepared: dict[int, np.ndarray] = {}

    def __deepcopy__(self, memo: object) -> FrameStack:
        return self  # It cannot be changed, so a duplicated layer may share it.

    def display(self, name: str) -> dict[str, Any]:
        """The arguments of its image layer."""
        axes = ("frame", "y", "x") if self.has_time else ("y", "x")
        return {"name": name, "rgb": True, "contrast_limits": (0, 255), "axis_labels": axes}

    def prepare(self, index: int) -> None:
        """Decode a frame ahead of showing it. Safe on any thread."""
        with suppress(SourceError):  # Showing it will say why.
            self.pixels(index)

    def pixels(self, index: int) -> np.ndarray:
        """A frame at its own size."""
        prepared = self._prepared
        if index not in prepared:
            frame = self.frames[index].view()
            frame.flags.writeable = False
            prepared = dict(list(prepared.items())[1 - _PREPARED :])  # A copy, for other threads.
            prepared[index] = frame
            self._prepared = prepared
        return prepared[index]

    def _frame(self, index: int) -> np.ndarray:
        try:
            frame = self.pixels(index)
        except SourceError as error:
            if self._complaint != str(error):
                self._complaint = str(error)
                show_warning(self._complaint)
            return np.zeros(self._full_shape[1:], self.dtype)
        missing = np.subtract(self._full_shape[1:], frame.shape)
        return np.pad(frame, [(0, amount) for amount in missing]) if missing.any() else frame


class MaskStack(_Stack):
    """T x H x W over a canvas. Every edit in napari comes through ``__setitem__``, whatever
    events it does or does not send.

    ``blank`` holds the frames that were shown empty because the store did not answer in time.
    """

    _is_edited = True

    def __init__(self, canvas: Canvas, *, has_time: bool, on_write: Callable[[], None]) -> None:
        super().__init__(len(canvas.stack), canvas.stack.shape, has_time=has_time)
        self.canvas = canvas
        self.blank: set[int] = set()
        self._on_write = on_write

    def _frame(self, index: int) -> np.ndarray:
        return self.canvas.labels(index)

    def _frame_to_show(self, index: int) -> np.ndarray:
        try:
            return self._frame(index)
        except ProjectError:  # The caption says why.
            self.blank.add(index)
            return np.zeros(self._full_shape[1:], self.dtype)

    def __deepcopy__(self, memo: object) -> Any:
        """A duplicated layer gets its own pixels if they fit, and else shares these."""
        return self[...] if self.size <= _MAX_BYTES else self

    def __setitem__(self, key: Any, value: Any) -> None:
        time, rest = self._split(key)
        indices, local = self._frames_of(time)
        self._check_small(len(indices))
        if self.blank.intersection(indices):  # A brush would write the blank over the real mask.
            return
        if len(indices) == 1:
            with self.canvas.painting(indices[0]) as pixels:
                pixels[None][(local, *rest)] = value
        elif indices:
            block = np.array([self._frame(index) for index in indices])
            block[(local, *rest)] = value
            for index, labels in zip(indices, block, strict=True):
                with self.canvas.painting(index) as pixels:
                    pixels[:] = labels
        self._on_write()
