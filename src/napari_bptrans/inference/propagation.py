"""Carries corrected masks through a clip: outwards from each, and blended between two."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from napari_bptrans.inference.checks import Clip, checked_labels
from napari_bptrans.inference.result import Result
from napari_bptrans.inference.tracker import Sighting, Tracker
from napari_bptrans.masks.logit_map import Heat, blended
from napari_bptrans.sources.pixels import as_rgb


def propagate(
    tracker: Tracker, frames: Clip, masks: Mapping[int, np.ndarray], within: range
) -> Iterator[tuple[int, Result | None]]:
    def follow(anchor: int, indices: range) -> Iterator[tuple[int, Sighting]]:
        if indices:
            first = as_rgb(frames[anchor])
            labels = checked_labels(masks[anchor], first.shape[:2])
            later = ((index, as_rgb(frames[index])) for index in indices)
            yield from tracker.follow(first, labels, later)

    anchors = sorted(map(int, masks))
    for index, sighting in follow(anchors[-1], range(anchors[-1] + 1, within.stop)):
        yield index, _result(sighting)
    for start, stop in itertools.pairwise(anchors):
        ahead = {}
        for index, sighting in follow(start, range(start + 1, stop)):
            ahead[index] = sighting
            yield index, None
        for index, sighting in follow(stop, range(stop - 1, start, -1)):
            if index in ahead:
                sighting = _blend(ahead.pop(index), sighting, (index - start) / (stop - start))
            yield index, _result(sighting)
        yield from ((index, _result(sighting)) for index, sighting in ahead.items())
    for index, sighting in follow(anchors[0], range(anchors[0] - 1, within.start - 1, -1)):
        yield index, _result(sighting)


def _result(sighting: Sighting) -> Result:
    labels = np.zeros(sighting.shape, np.uint8)
    for label, heat in reversed(sighting.polyps.items()):
        labels[heat.mask(sighting.shape)] = label
    return Result(labels, sighting.confidence)


def _blend(first: Sighting, second: Sighting, share: float) -> Sighting:
    """``share`` is the second's. Where labels differ, the nearer correction's hold."""
    near, far = (first, second) if share <= 0.5 else (second, first)
    others, polyps = dict(far.polyps), {}
    for label, heat in near.polyps.items():
        overlaps = {other: _overlap(heat, others[other]) for other in others}
        match = max(overlaps, key=overlaps.__getitem__, default=None)
        if match is not None and overlaps[match] > 0.2:
            heat = blended(heat, others.pop(match), min(share, 1 - share))
        polyps[label] = heat
    polyps |= {label: heat for label, heat in others.items() if label not in polyps}
    return Sighting(near.shape, polyps, max(near.confidence, far.confidence))


def _overlap(first: Heat, second: Heat) -> float:
    part = first.view.joined(second.view)
    a, b = (heat.over(part).logits > 0 for heat in (first, second))
    return float((a & b).sum() / max((a | b).sum(), 1))
