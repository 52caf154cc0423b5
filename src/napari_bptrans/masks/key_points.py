"""Boundary key points: where an outline is most convex or most concave.

One rule, BA-Transformer's, both supervises the gate and places the points that users see.
"""

import itertools

import numpy as np
from skimage.measure import find_contours

from napari_bptrans.masks.box import bounding_box
from napari_bptrans.masks.polyps import each_polyp

_SIDE = 512  # The rule is stated for masks of this size,
_STEP = 4  # and traces every fourth pixel of them.
_MARK = 15  # Half the side of the square that a key point marks in the gate's target.
# From this many contour points up: the disc's radius, and the neighbours on each side.
_SCALES = ((350, 10, 40), (300, 15, 30), (200, 10, 20), (100, 10, 15), (30, 6, 3))
_FEWEST = 8
_MOST = 64


def outlines(mask: np.ndarray) -> list[np.ndarray]:
    """Each closed run of a binary mask's boundary pixels, holes too, as N x 2 in order."""
    box = bounding_box(mask)
    if box is None:
        return []
    traced = []
    # At a level just under 1, every vertex rounds to the foreground pixel beside it.
    for contour in find_contours(np.pad(mask[box.slices], 1), 0.9, fully_connected="high"):
        pixels = np.rint(contour).astype(int) + (box.top - 1, box.left - 1)
        moved = (pixels[1:] != pixels[:-1]).any(axis=1)
        traced.append(pixels[1:][moved] if moved.any() else pixels[:1])
    return traced


def _resample(mask: np.ndarray) -> np.ndarray:
    rows, columns = ((2 * np.arange(_SIDE) + 1) * side // (2 * _SIDE) for side in mask.shape)
    return mask.take(rows, axis=0).take(columns, axis=1)


def _extremes(square: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each contour of a 512 x 512 binary mask, with those of its points that the rule keeps."""
    found = []
    for contour in outlines(square[::_STEP, ::_STEP]):
        points = contour * _STEP
        scale = next((scale for scale in _SCALES if len(points) >= scale[0]), None)
        if scale is None:
            found.append((points, points[:0]))
            continue
        _, radius, reach = scale
        offsets = np.arange(-radius, radius + 1)
        dy, dx = np.nonzero(np.hypot.outer(offsets, offsets) <= radius)
        inside = np.pad(square, radius)[points[:, :1] + dy, points[:, 1:] + dx].sum(axis=1)
        shifts = np.r_[-reach:0, 1 : reach + 1]
        around = inside[(np.arange(len(points))[:, None] + shifts) % len(points)]
        found.append((points, points[(inside > around.max(1)) | (inside < around.min(1))]))
    return found


def gate_target(mask: np.ndarray, cells: int) -> np.ndarray:
    """The cells x cells map that supervises the gate: True near a binary mask's key points.

    A contour too small or too smooth for any key point marks its whole outline, so that the gate
    is never taught that a small polyp has no boundary.
    """
    target = np.zeros((cells, cells), bool)
    square = _resample(mask)
    # A speck can fall between the traced pixels.
    for contour, kept in _extremes(square) or [(np.argwhere(square), np.empty((0, 2), int))]:
        points, half = (kept, _MARK) if len(kept) else (contour, 0)
        first = (points - half).clip(0) * cells // _SIDE
        last = (points + half) * cells // _SIDE + 1
        for top, left, bottom, right in np.hstack([first, last]).tolist():
            target[top:bottom, left:right] = True
    return target


def key_points(labels: np.ndarray) -> np.ndarray:
    """Key points of every polyp in a label image: N x 2, y and x, in order along each outline.

    They are the rule's points, moved onto the full-size outline, and topped up until joining
    them traces the polyp's shape.
    """
    square = _resample(labels)
    found = [np.empty((0, 2))]
    for label, box, mask in each_polyp(labels):
        traced = [outline + box[:2] for outline in outlines(mask)]
        pixels = np.concatenate(traced)
        chosen = np.zeros(len(pixels), bool)
        for _, kept in _extremes(square == label):
            for point in (kept + 0.5) * labels.shape / _SIDE - 0.5:
                chosen[np.square(pixels - point).sum(axis=1).argmin()] = True
        ends = np.cumsum([len(outline) for outline in traced])[:-1]
        for outline, seeds in zip(traced, np.split(chosen, ends), strict=True):
            found.append(outline[_top_up(outline, np.flatnonzero(seeds).tolist() or [0])])
    return np.concatenate(found)


def _top_up(outline: np.ndarray, chosen: list[int]) -> list[int]:
    """Add the outline's pixel farthest from the polygon of chosen ones, until that fits."""
    count = len(outline)
    points = outline @ np.array([1j, 1])
    tolerance = max(1.0, 0.015 * float(np.ptp(outline, axis=0).max()))

    def worst(start: int, stop: int) -> tuple[float, int, int, int]:
        stretch = points[np.arange(start, stop + 1) % count] - points[start % count]
        chord = stretch[-1]
        along = ((stretch * chord.conjugate()).real / max(abs(chord) ** 2, 1)).clip(0, 1)
        gaps = np.abs(stretch - along * chord)
        # Along a straight stretch there is no farthest pixel, so longer ones are halved first.
        if gaps.max() < 1e-6:
            return (stop - start - 1) * 1e-9, start, (start + stop) // 2, stop
        return float(gaps.max()), start, start + int(gaps.argmax()), stop

    stretches = [worst(*ends) for ends in itertools.pairwise([*chosen, chosen[0] + count])]
    while len(stretches) < min(count, _MOST):
        gap, start, middle, stop = farthest = max(stretches)
        if gap <= tolerance and len(stretches) >= _FEWEST:
            break
        stretches.remove(farthest)
        stretches += [worst(start, middle), worst(middle, stop)]
    return sorted(start % count for _, start, _, _ in stretches)
