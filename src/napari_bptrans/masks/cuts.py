"""Finds where a video jumps from one picture to an unrelated one, from frames' descriptors."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_bptrans.masks.appearance import DESCRIPTOR_BYTES

# A change is 1 - correlation. Of pairs of unrelated frames, 98% change by more than the first
# figure and 85% by more than the second.
_RELATED = 0.3
FAST_MOTION = 0.6
_SLIGHT = 0.1  # Never a cut, however still the camera is around it.
_BUILD_UP = 3  # Fast motion comes with changes beside it that are at least a third as large,
_ABRUPT = 30  # and nothing that a camera does is this many times larger than those beside it.
_NOISE = 4  # Grey levels of contrast. Pictures with less, such as red-outs, are alike.
_BLOCK = 4096  # Frames at a time, so that memory is flat.


def as_rows(descriptors: bytes) -> np.ndarray:
    """Descriptors, one after the other, as N x 64 uint8. A frame that has none is all 0."""
    return np.frombuffer(descriptors, np.uint8).reshape(-1, DESCRIPTOR_BYTES)


def picture_change(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between rows of descriptors: 0 for the same picture in any light, about 1 for another."""
    a, b = (rows - rows.mean(-1, np.float32, keepdims=True) for rows in (first, second))
    spreads = [(rows**2).mean(-1) + _NOISE**2 for rows in (a, b)]
    return 1 - ((a * b).mean(-1) + _NOISE**2) / np.sqrt(spreads[0] * spreads[1])


def find_cuts(descriptors: np.ndarray) -> np.ndarray:
    """For each of N x 64 descriptors in order of time: whether a cut comes just before it."""
    cuts = np.zeros(len(descriptors), bool)
    if len(descriptors) < 2:
        return cuts
    blocks = (descriptors[start : start + _BLOCK + 1] for start in range(0, len(cuts), _BLOCK))
    changes = np.concatenate([picture_change(block[:-1], block[1:]) for block in blocks])
    # Two changes on each side, since a video may show every picture twice.
    beside = np.sort(sliding_window_view(np.pad(changes, 2), 5)[:, [0, 1, 3, 4]])
    largest, next_largest = beside[:, -1], beside[:, -2]
    is_motion = (
        (changes < FAST_MOTION) & (changes < _BUILD_UP * largest) & (next_largest < _RELATED)
    )
    is_abrupt = (changes > _SLIGHT) & (changes > _ABRUPT * largest) & (len(changes) > 2)
    cuts[1:] = ((changes > _RELATED) & ~is_motion) | is_abrupt
    return cuts
