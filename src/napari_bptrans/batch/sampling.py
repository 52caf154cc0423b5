"""Which frames of a clip a run with ``--every N`` looks at."""

import numpy as np
from scipy import ndimage

from napari_bptrans.masks.tracking import GAP_SECONDS
from napari_bptrans.project.records import State


def sampled_frames(
    status: np.ndarray, done: np.ndarray, times: np.ndarray, every: int, threshold: float
) -> np.ndarray:
    """True for every n-th frame, those around a detection, and the gaps within an episode.

    Detections are judged alone here. More frames then only ever add to them, so a run that was
    killed and resumed ends with the same frames as an unbroken one.
    """
    is_done = np.isin(status["frame"], done)
    is_detected = (status["state"] < State.CORRECTED) & (status["confidence"] >= threshold)
    is_outlined = (status["state"] > State.PREDICTED) & status["polyp"]
    found = status["frame"][is_done & (is_detected | is_outlined)]
    sampled = np.zeros(len(times), bool)
    sampled[found] = True
    sampled = ndimage.maximum_filter1d(sampled, 2 * every - 1)
    for gap in np.flatnonzero(np.diff(found) > every):
        start, stop = found[gap : gap + 2]
        sampled[start:stop] |= abs(times[stop] - times[start]) <= GAP_SECONDS
    sampled[::every] = True
    sampled[status["frame"][status["detected"]]] = True  # Another model's polyps too.
    return sampled
