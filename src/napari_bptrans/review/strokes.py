"""Groups brush strokes into runs. A run is stored as one review, which keeps histories short."""

from dataclasses import dataclass

import numpy as np
from skimage import measure

from napari_bptrans.masks.codec import decode_crop, decode_mask
from napari_bptrans.masks.polyps import each_polyp
from napari_bptrans.project.records import Action, FrameId

PAUSE_SECONDS = 10  # Longer than it takes to change the tool or to zoom.
_ERASED_SHARE = 0.5  # A polyp that has lost more of its pixels is erased, and not trimmed.

type Masks = dict[FrameId, bytes]


@dataclass(frozen=True, eq=False)
class Stroke:
    """A stroke's result so far. A long one is saved several times, under one ``number``.

    Attributes
    ----------
    masks
        Empty where the stroke has changed nothing after all.
    action
        Its run.
    closes
        The run before it, with the masks to keep of that, where this stroke erased their polyp.
    """

    number: int
    masks: Masks
    action: Action
    closes: tuple[Action, Masks] | None = None


class StrokeRun:
    """Says which run each stroke belongs to."""

    def __init__(self) -> None:
        self.end()

    def end(self) -> None:
        self._action: Action | None = None
        self._drawn: Masks = {}  # The masks when the run last added to them.
        self._frames: set[FrameId] = set()
        self._time = 0.0

    def take(self, number: int, before: Masks, masks: Masks, time: float) -> Stroke:
        """``before`` is what the frames showed when this part of the stroke began."""
        if time - self._time > PAUSE_SECONDS or masks.keys() != self._frames:
            self.end()
        closes = None
        if self._action and any(_erases_polyp(self._drawn[key], masks[key]) for key in self._drawn):
            closes = self._action, self._drawn
            self.end()
        self._action = self._action or Action.new("draw")
        self._frames, self._time = set(masks), time
        if any(_adds(before[key], masks[key]) for key in masks):
            self._drawn = masks
        return Stroke(number, masks, self._action, closes)


def _adds(before: bytes, after: bytes) -> bool:
    labels = decode_mask(after)
    return bool(np.any((labels != decode_mask(before)) & (labels > 0)))


def _erases_polyp(before: bytes, after: bytes) -> bool:
    """The brush gives every polyp the same label, so parts that lie apart count singly."""
    _, outer, crop = decode_crop(before)
    if not crop.size:
        return False
    labels, parts = decode_mask(after)[outer.slices], measure.label(crop)
    return any(
        (labels[box.slices][part] == 0).mean() > _ERASED_SHARE for _, box, part in each_polyp(parts)
    )
