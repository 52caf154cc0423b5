"""Runs of detections in a clip."""

from typing import NamedTuple

import numpy as np

from napari_bptrans.masks.tracking import GAP_SECONDS
from napari_bptrans.project.records import State


class Episode(NamedTuple):
    """Frames ``first`` to ``last``. ``best`` shows it well; ``waiting`` are not reviewed."""

    first: int
    last: int
    best: int
    waiting: int
    with_polyp: int

    @property
    def status(self) -> str:
        if self.waiting:
            return "to review"
        return "accepted" if self.with_polyp else "rejected"


def are_apart(indices: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each frame but the last: whether the gap to the next one ends an episode."""
    return (np.diff(times) > GAP_SECONDS) & (np.diff(indices) > 1)


def is_within(seconds: float, of: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each time: whether it is that near to one of some sorted moments."""
    return np.searchsorted(of, times + seconds, "right") > np.searchsorted(of, times - seconds)


def find_episodes(status: np.ndarray, indices: np.ndarray, times: np.ndarray) -> list[Episode]:
    """The episodes of `FRAME_STATUS` rows in order, given each row's index and time.

    A rejected one stays listed, and a still is its own.
    """
    chosen = status["detected"] | status["polyp"]
    rows, indices = status[chosen], indices[chosen]
    if not len(rows):
        return []
    is_first = np.r_[True, are_apart(indices, times[chosen]) | (np.diff(rows["source"]) != 0)]
    starts, polyp = np.flatnonzero(is_first), rows["polyp"].astype(int)
    merit = polyp + rows["confidence"] * rows["sharpness"]
    by_merit = np.lexsort((-merit, np.cumsum(is_first)))
    columns = (
        indices[starts],
        np.maximum.reduceat(indices, starts),
        indices[by_merit[starts]],
        np.add.reduceat(polyp * (rows["state"] < State.CORRECTED), starts),
        np.add.reduceat(polyp, starts),
    )
    return [Episode(*row) for row in np.column_stack(columns).tolist()]
