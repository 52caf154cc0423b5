"""Stretches of a video where the model came close to drawing a polyp, and drew none."""

from typing import NamedTuple

import numpy as np

from napari_bptrans.masks.tracking import GAP_SECONDS
from napari_bptrans.project.records import State
from napari_bptrans.review.episodes import is_within
from napari_bptrans.review.queue import legibility

_LEAST_CONFIDENCE = 0.15
_STEADY_SECONDS = 0.15  # On each side. A polyp lasts, and a glint does not.


class NearMiss(NamedTuple):
    """Indices ``first`` to ``last``. It ``is_checked`` once a person has reviewed one of them."""

    first: int
    last: int
    best: int
    confidence: float
    is_checked: bool


def near_misses(status: np.ndarray, times: np.ndarray) -> list[NearMiss]:
    """From one video's `FRAME_STATUS` rows, the likeliest to hold a polyp first.

    Frames close to a detection are left out, since its lesion stands for them.
    """
    confidences = status["confidence"].astype(float)
    sightings = times[status["polyp"] | status["detected"]]
    is_beside_one = is_within(GAP_SECONDS, sightings, times)
    indices = np.flatnonzero((confidences >= _LEAST_CONFIDENCE) & ~is_beside_one)
    if not len(indices):
        return []
    running = np.r_[0, np.cumsum(confidences)]
    first = np.searchsorted(times, times - _STEADY_SECONDS)
    stop = np.searchsorted(times, times + _STEADY_SECONDS, "right")
    steady = (running[stop] - running[first]) / np.maximum(stop - first, 1)
    scores = (steady + confidences) * legibility(status["sharpness"])
    is_reviewed = status["state"] >= State.CORRECTED
    found = []
    for run in np.split(indices, np.flatnonzero(np.diff(times[indices]) > GAP_SECONDS) + 1):
        start, end, best = int(run[0]), int(run[-1]), int(run[scores[run].argmax()])
        is_checked = bool(is_reviewed[start : end + 1].any())
        found.append(NearMiss(start, end, best, float(confidences[best]), is_checked))
    return sorted(found, key=lambda miss: -scores[miss.best])
