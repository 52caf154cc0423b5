"""Carries masks through a clip: outwards from each reference frame, and blended between two."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from napari_bptrans.inference.checks import Clip, checked_labels
from napari_bptrans.inference.result import Result
from napari_bptrans.inference.tracker import TrackedFrame, Tracker
from napari_bptrans.masks.logit_map import LogitMap, interpolate_outlines
from napari_bptrans.masks.matching import match
from napari_bptrans.masks.polyps import without_specks
from napari_bptrans.sources.pixels import as_rgb

_SAME_POLYP = 0.2  # Two outlines with a greater IoU are one polyp, carried from either side.


def propagate(
    tracker: Tracker, frames: Clip, masks: Mapping[int, np.ndarray], within: range
) -> Iterator[tuple[int, Result | None]]:
    def follow(reference: int, indices: range) -> Iterator[tuple[int, TrackedFrame]]:
        if indices:
            first = as_rgb(frames[reference])
            labels = checked_labels(masks[reference], first.shape[:2])
            later = ((index, as_rgb(frames[index])) for index in indices)
            yield from tracker.follow(first, labels, later)

    references = sorted(map(int, masks))
    for index, tracked in follow(references[-1], range(references[-1] + 1, within.stop)):
        yield index, _result(tracked)
    for start, stop in itertools.pairwise(references):
        ahead = {}
        for index, tracked in follow(start, range(start + 1, stop)):
            ahead[index] = tracked
            yield index, None
        for index, tracked in follow(stop, range(stop - 1, start, -1)):
            if index in ahead:
                tracked = _blend(ahead.pop(index), tracked, (index - start) / (stop - start))
            yield index, _result(tracked)
        yield from ((index, _result(tracked)) for index, tracked in ahead.items())
    for index, tracked in follow(references[0], range(references[0] - 1, within.start - 1, -1)):
        yield index, _result(tracked)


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
