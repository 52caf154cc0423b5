"""Carries corrected masks through a clip: outwards from each, and blended between two."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from napari_bptrans.inference.checks import Clip, checked_labels
from napari_bptrans.inference.result import Result
from napari_bptrans.inference.tracker import TrackedFrame, Tracker
from napari_bptrans.masks.logit_map import LogitMap, blended
from napari_bptrans.sources.pixels import as_rgb


def propagate(
    tracker: Tracker, frames: Clip, masks: Mapping[int, np.ndarray], within: range
) -> Iterator[tuple[int, Result | None]]:
    def follow(anchor: int, indices: range) -> Iterator[tuple[int, TrackedFrame]]:
        if indices:
            first = as_rgb(frames[anchor])
            labels = checked_labels(masks[anchor], first.shape[:2])
            later = ((index, as_rgb(frames[index])) for index in indices)
            yield from tracker.follow(first, labels, later)

    anchors = sorted(map(int, masks))
    for index, tracked in follow(anchors[-1], range(anchors[-1] + 1, within.stop)):
        yield index, _result(tracked)
    for start, stop in itertools.pairwise(anchors):
        ahead = {}
        for index, tracked in follow(start, range(start + 1, stop)):
            ahead[index] = tracked
            yield index, None
        for index, tracked in follow(stop, range(stop - 1, start, -1)):
            if index in ahead:
                tracked = _blend(ahead.pop(index), tracked, (index - start) / (stop - start))
            yield index, _result(tracked)
        yield from ((index, _result(tracked)) for index, tracked in ahead.items())
    for index, tracked in follow(anchors[0], range(anchors[0] - 1, within.start - 1, -1)):
        yield index, _result(tracked)


def _result(tracked: TrackedFrame) -> Result:
    labels = np.zeros(tracked.shape, np.uint8)
    for label, logit_map in reversed(tracked.polyps.items()):
        labels[logit_map.mask(tracked.shape)] = label
    return Result(labels, tracked.confidence)


def _blend(first: TrackedFrame, second: TrackedFrame, share: float) -> TrackedFrame:
    """``share`` is the second's. Where labels differ, the nearer correction's hold."""
    near, far = (first, second) if share <= 0.5 else (second, first)
    others, polyps = dict(far.polyps), {}
    for label, logit_map in near.polyps.items():
        overlaps = {other: _overlap(logit_map, others[other]) for other in others}
        match = max(overlaps, key=overlaps.__getitem__, default=None)
        if match is not None and overlaps[match] > 0.2:
            logit_map = blended(logit_map, others.pop(match), min(share, 1 - share))
        polyps[label] = logit_map
    polyps |= {label: logit_map for label, logit_map in others.items() if label not in polyps}
    return TrackedFrame(near.shape, polyps, max(near.confidence, far.confidence))


def _overlap(first: LogitMap, second: LogitMap) -> float:
    part = first.view.joined(second.view)
    a, b = (logit_map.over(part).logits > 0 for logit_map in (first, second))
    return int((a & b).sum()) / max(int((a | b).sum()), 1)
