"""Steadies a frame's outline with those of the frames around it.

The sensitivity plays no part, so a new one redraws only the frames that gain or lose a mask.
"""

from collections.abc import Callable

import numpy as np

from napari_bptrans.inference.deciding import Evidence, Shots
from napari_bptrans.masks.logit_map import LogitMap, grid
from napari_bptrans.masks.outlining import LEAST_PEAK

CACHED_MAPS = 32  # More than lie between an outline's two guides at 120 frames a second.
_STEADY_SECONDS = 0.07  # An outline is compared with those this long before and after it,
_FARTHEST_SECONDS = 0.11  # or with the next frames', if they are no further than this.
_GUIDE_SECONDS = 1.0  # A weak frame is guided by good ones up to this far away.
_SAME_OUTLINE = 0.95  # An IoU. A smaller change is not worth drawing a mask again.
_SAME_VIEW = 0.02  # Of its side. The view that is found wavers by a few pixels.


def choose_guides(evidence: Evidence, shots: Shots, threshold: float) -> np.ndarray:
    """N x 2: the frame before and the frame after that guide each outline, or the frame itself.

    A guide is good: it reaches the model's own ``threshold``, and no person has cleared it.
    """
    is_good = (evidence.confidences >= threshold) & (evidence.reviews >= 0)
    own, clock = np.arange(len(is_good)), shots.clock
    before = np.minimum(np.searchsorted(clock, clock - _STEADY_SECONDS), own - 1)
    after = np.maximum(np.searchsorted(clock, clock + _STEADY_SECONDS) - 1, own + 1)
    near = np.c_[before, after].clip(0, len(own) - 1)
    is_near = np.abs(clock[near] - clock[:, None]) <= _FARTHEST_SECONDS
    # One guide alone would drag a moving outline back to where it was.
    is_usable = (is_near & is_good[near] & (near != own[:, None])).all(axis=1, keepdims=True)

    last = np.maximum.accumulate(np.where(is_good, own, 0))
    coming = np.minimum.accumulate(np.where(is_good, own, len(own) - 1)[::-1])[::-1]
    far = np.c_[last, coming]
    is_within = is_good[far] & (np.abs(clock[far] - clock[:, None]) <= _GUIDE_SECONDS)
    guides = np.where(
        is_good[:, None],
        np.where(is_usable, near, own[:, None]),
        np.where(is_within, far, own[:, None]),
    )
    return evidence.frames[guides]


def steadied(
    frame: int, guides: np.ndarray, logit_map_of: Callable[[int], LogitMap | None], *, is_weak: bool
) -> LogitMap | None:
    """The map to draw a frame's mask from, or None if that is its own."""
    own = logit_map_of(frame)
    nearest_first = sorted(set(guides.tolist()) - {frame}, key=lambda g: (abs(g - frame), g))
    others = [found for found in map(logit_map_of, nearest_first) if found is not None]
    if not others:
        return None
    if own is None:
        return others[0]
    cells = [_on_cells_of(own, other) for other in others]
    logits = _for_weak(own.logits, cells) if is_weak else _among_good(own.logits, cells)
    was, now = own.logits > 0, logits > 0
    is_same = np.count_nonzero(was & now) >= _SAME_OUTLINE * np.count_nonzero(was | now)
    return None if is_same else LogitMap(logits, own.region)


def _on_cells_of(own: LogitMap, other: LogitMap) -> np.ndarray:
    shift = max(abs(a - b) for a, b in zip(own.region, other.region, strict=True))
    if shift <= _SAME_VIEW * min(own.region.shape):
        return other.logits
    return other.at(grid(own.region, len(own.logits)))


def _among_good(own: np.ndarray, guides: list[np.ndarray]) -> np.ndarray:
    if len(guides) < 2:
        return own
    first, second = (guide > 0 for guide in guides)
    # A polyp that outruns its own width would vanish from the median.
    if np.count_nonzero(first & second) < np.count_nonzero(first) / 2:
        return own
    return _median(own, *guides)


def _for_weak(own: np.ndarray, guides: list[np.ndarray]) -> np.ndarray:
    """What the frame and its guides agree on, or else the nearer guide's outline."""
    agreed = _median(own, *guides) if len(guides) == 2 else (own + guides[0]) / 2
    return agreed if agreed.max() > LEAST_PEAK else guides[0]


def _median(own: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """It follows an edge that moves one way, and removes what only one frame has."""
    return own.clip(np.minimum(first, second), np.maximum(first, second))
