"""From a logit map to the labels of its polyps, with no specks."""

import math

import numpy as np
from scipy import ndimage

from napari_bptrans.masks.box import Box, bounding_box
from napari_bptrans.masks.codec import empty_mask, encode_crop
from napari_bptrans.masks.logit_map import LIMIT, LogitMap
from napari_bptrans.masks.polyps import MAX_LABEL, smallest_polyp

LEAST_PEAK = 1.0  # A map with no clear positive is raised to this, so that it has an outline.
_MARGIN = 2  # Cells around an outline whose logits place it.
# A part beside the strongest one is a polyp of its own only if it is large and sure enough.
_OWN_AREA = 0.002  # Of the region: a disc that is a twentieth as wide as the view.
_OWN_PEAK = 4.0  # A logit.
_FRAGMENT_GAP = 0.04  # Of the region's side.
_FRAGMENT_AREA = 0.3  # Of the polyp that it lies beside.


def evidence_map(logit_map: LogitMap) -> LogitMap:
    """What a project stores of a frame's logits: the likeliest outline, and the cells near it.

    Every mask is drawn from this, so that one drawn from the store equals one drawn at once.
    """
    logits = logit_map.logits + max(LEAST_PEAK - float(logit_map.logits.max()), 0)
    near = ndimage.maximum_filter(logits > 0, 2 * _MARGIN + 1)
    return LogitMap(np.where(near, logits, -LIMIT), logit_map.region).quantised()


def outline_polyps(logit_map: LogitMap, shape: tuple[int, int]) -> np.ndarray:
    """H x W uint8 labels, the largest polyp first."""
    labels = np.zeros(shape, np.uint8)
    if drawn := _draw(logit_map, shape):
        labels[drawn[0].slices] = drawn[1]
    return labels


def encode_polyps(logit_map: LogitMap, shape: tuple[int, int]) -> bytes:
    """`outline_polyps` as an encoded mask, without the cost of a whole frame."""
    drawn = _draw(logit_map, shape)
    return encode_crop(shape, *drawn) if drawn else empty_mask(*shape)


def _draw(logit_map: LogitMap, shape: tuple[int, int]) -> tuple[Box, np.ndarray] | None:
    logits, polyps = logit_map.logits, []
    for cells in _group_parts(logits):
        alone = LogitMap(np.where(cells, logits, -np.abs(logits)), logit_map.region)
        box, mask = alone.cropped_mask()
        if (area := np.count_nonzero(mask)) >= smallest_polyp(shape):
            polyps.append((area, *_tightened(box, mask)))
    if not polyps:
        return None
    polyps = sorted(polyps, key=lambda polyp: -polyp[0])[:MAX_LABEL]
    outer = polyps[0][1]
    for _, box, _ in polyps:
        outer = outer.joined(box)
    labels = np.zeros(outer.shape, np.uint8)
    for label, (_, box, mask) in enumerate(polyps, start=1):
        np.copyto(labels[box.shifted(-outer.top, -outer.left).slices], label, where=mask)
    return outer, labels


def _tightened(box: Box, mask: np.ndarray) -> tuple[Box, np.ndarray]:
    tight = bounding_box(mask)
    assert tight is not None
    return tight.shifted(box.top, box.left), mask[tight.slices]


def _group_parts(logits: np.ndarray) -> list[np.ndarray]:
    """The positive cells of each polyp. A lesser part joins a polyp, is one, or is dropped."""
    parts, count = ndimage.label(logits > 0)
    if count < 2:
        return [parts > 0] * count
    areas = np.bincount(parts.ravel())
    strengths = np.bincount(parts.ravel(), logits.ravel())
    reach = 2 * math.ceil(_FRAGMENT_GAP * len(logits)) + 1
    polyps: list[np.ndarray] = []
    for part in np.argsort(-strengths[1:], kind="stable") + 1:
        if polyps and areas[part] < _OWN_AREA * logits.size:
            continue
        cells = parts == part
        around = ndimage.maximum_filter(cells, reach)
        is_sure = logits[cells].max() >= _OWN_PEAK
        for polyp in polyps:
            is_lesser = not is_sure or areas[part] < _FRAGMENT_AREA * np.count_nonzero(polyp)
            if is_lesser and (polyp & around).any():
                polyp |= cells
                break
        else:
            if is_sure or not polyps:
                polyps.append(cells)
    return polyps
