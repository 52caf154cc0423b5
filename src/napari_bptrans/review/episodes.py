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


def find_episodes(status: np.ndarray, indices: np.ndarray, times: np.ndarray) -> list[Episode]:
    """The episodes of `FRAME_STATUS` rows in order, given each row's index and time.

    A rejected one stays listed, and a still is its own.
    """
    chosen = status["detected"] | status["polyp"]
    rows, indices = status[chosen], indices[chosen]
    is_apart = (np.diff(times[chosen]) > GAP_SECONDS) & (np.diff(indices) > 1)
    starts = np.flatnonzero(is_apart | (np.diff(rows["source"]) != 0)) + 1
    episodes = []
    for part, numbers in zip(np.split(rows, starts), np.split(indices, starts), strict=True):
        if len(part):
            merit = part["polyp"] + part["confidence"] * part["sharpness"]
            episodes.append(
                Episode(
                    first=int(numbers[0]),
                    last=int(numbers[-1]),
                    best=int(numbers[merit.argmax()]),
                    waiting=int((part["polyp"] & (part["state"] < State.CORRECTED)).sum()),
                    with_polyp=int(part["polyp"].sum()),
                )
            )
    return episodes
