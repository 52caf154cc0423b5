"""Runs of detections in a clip."""

from typing import NamedTuple

import numpy as np

from napari_bptrans.project.records import State

GAP = 15  # A detection may lapse for this many frames, about half a second, within an episode.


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


def find_episodes(frame_status: np.ndarray, places: np.ndarray | None = None) -> list[Episode]:
    """The episodes of `FRAME_STATUS` rows in order. A rejected one stays listed, and a still is its own.

    ``places`` gives each row's number in the result; the default is its frame.
    """
    chosen = frame_status["detected"] | frame_status["polyp"]
    rows, places = (
        frame_status[chosen],
        (frame_status["frame"] if places is None else places)[chosen],
    )
    if not len(rows):
        return []
    starts = np.flatnonzero(
        np.r_[True, (np.diff(places) > GAP + 1) | (np.diff(rows["source"]) != 0)]
    )
    merit = rows["polyp"] + rows["confidence"] * rows["sharpness"]
    waiting = np.add.reduceat(rows["state"] < State.CORRECTED, starts, dtype=int).tolist()
    polyps = np.add.reduceat(rows["polyp"], starts, dtype=int).tolist()
    numbers = places.tolist()
    return [
        Episode(
            numbers[start], numbers[stop - 1], numbers[start + merit[start:stop].argmax()], *rest
        )
        for start, stop, *rest in zip(
            starts, [*starts[1:], len(rows)], waiting, polyps, strict=True
        )
    ]
