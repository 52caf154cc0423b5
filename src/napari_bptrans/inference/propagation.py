"""Carries masks through a clip: outwards from each reference frame, and blended between two."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from napari_bptrans.inference.checks import Clip, checked_labels
from napari_bptrans.inference.result import Detection, Result
from napari_bptrans.inference.tracker import TrackedFrame, Tracker
from napari_bptrans.masks.logit_map import LogitMap, interpolate_outlines
from napari_bptrans.masks.matching import match
from napari_bptrans.masks.polyps import without_specks
from napari_bptrans.sources.pixels import as_rgb

_SAME_POLYP = 0.2  # Two outlines with a greater IoU are one polyp, carried from either side.
_PATIENCE = 4  # Frames in a row that may lose every polyp.


class Propagation:
    """``detect`` is a model's `segment`, and ``masks`` are the labels of the reference frames."""

    def __init__(
        self,
        detect: Callable[[np.ndarray], Detection],
        frames: Clip,
        masks: Mapping[int, np.ndarray],
    ) -> None:
        self._detect, self._frames, self._masks = detect, frames, masks

    def through(self, within: range) -> Iterator[tuple[int, Result | None]]:
        """Each frame that a polyp reaches, and None for each frame whose result must wait."""
        references = sorted(map(int, self._masks))
        yield from self.along(references[-1], range(references[-1] + 1, within.stop))
        for start, stop in itertools.pairwise(references):
            yield from self._between(start, stop)
        yield from self.along(references[0], range(references[0] - 1, within.start - 1, -1))

    def along(
        self, reference: int, indices: Sequence[int], patience: float = _PATIENCE
    ) -> Iterator[tuple[int, Result | None]]:
        """From one reference over some frames, until more than ``patience`` in a row lose it."""
        for index, tracked in self._follow(reference, indices, patience):
            yield index, tracked and _result(tracked)

    def _between(self, start: int, stop: int) -> Iterator[tuple[int, Result | None]]:
        ahead = {}
        for index, tracked in self._follow(start, range(start + 1, stop), _PATIENCE):
            if tracked:
                ahead[index] = tracked
            yield index, None
        for index, tracked in self._follow(stop, range(stop - 1, start, -1), _PATIENCE):
            if tracked and index in ahead:
                tracked = _blend(ahead.pop(index), tracked, (index - start) / (stop - start))
            yield index, tracked and _result(tracked)
        yield from ((index, _result(tracked)) for index, tracked in ahead.items())

    def _follow(
        self, reference: int, indices: Sequence[int], patience: float
    ) -> Iterator[tuple[int, TrackedFrame | None]]:
        if not indices:
            return
        first = as_rgb(self._frames[reference])
        labels = checked_labels(self._masks[reference], first.shape[:2])
        if not labels.any():
            return
        tracker, missed = Tracker(self._detect, first, labels), 0
        for index in indices:
            tracked = tracker.follow(as_rgb(self._frames[index]))
            yield index, tracked
            missed = 0 if tracked else missed + 1
            if missed > patience:
                return


def _result(tracked: TrackedFrame) -> Result:
    labels = np.zeros(tracked.shape, np.uint8)
    for label, logit_map in reversed(tracked.polyps.items()):
        box, mask = logit_map.cropped_mask()
        labels[box.slices][mask] = label
    return Result(without_specks(labels), tracked.confidence)


def _blend(first: TrackedFrame, second: TrackedFrame, share: float) -> TrackedFrame:
    """``share`` is the second's. Where labels differ, the nearer correction's hold."""
    near, far = (first, second) if share <= 0.5 else (second, first)
    ours, theirs = list(near.polyps), list(far.polyps)
    ious = [[_iou(near.polyps[a], far.polyps[b]) for b in theirs] for a in ours]
    polyps, unmatched = dict(near.polyps), dict(far.polyps)
    for row, column in match(-np.array(ious), gate=-_SAME_POLYP):
        pair = polyps[ours[row]], unmatched.pop(theirs[column])
        polyps[ours[row]] = interpolate_outlines(*pair, min(share, 1 - share))
    polyps |= {label: outline for label, outline in unmatched.items() if label not in polyps}
    return TrackedFrame(near.shape, polyps, max(near.confidence, far.confidence))


def _iou(first: LogitMap, second: LogitMap) -> float:
    region = first.region.joined(second.region)
    a, b = (logit_map.resampled(region).logits > 0 for logit_map in (first, second))
    return int((a & b).sum()) / max(int((a | b).sum()), 1)
