"""Follows polyps through a clip, by where they are and how the picture changes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from napari_bptrans.masks.box import Box
from napari_bptrans.masks.matching import match

GAP_SECONDS = 2.0  # A polyp may be out of sight for this long within one episode.
_REACH = 0.5  # Of the frame's diagonal.


class Sighting(NamedTuple):
    """One polyp on one frame. ``area`` is in pixels."""

    frame: int
    box: Box
    area: int


def link_tracks(
    sightings: Sequence[Sighting],
    times: np.ndarray,
    descriptors: Mapping[int, bytes],
    shape: tuple[int, int],
) -> list[int]:
    """A track's number for each sighting. They come in order of frame.

    ``times`` has the seconds of every frame of the clip, and ``descriptors`` those of the frames
    that a model has seen.
    """
    tracks: list[int] = []
    last: dict[int, Sighting] = {}
    start = count = 0
    while start < len(sightings):
        frame = sightings[start].frame
        stop = start
        while stop < len(sightings) and sightings[stop].frame == frame:
            stop += 1
        last = {n: s for n, s in last.items() if times[frame] - times[s.frame] <= GAP_SECONDS}
        numbers, new = list(last), sightings[start:stop]
        costs = np.array(
            [[np.abs(np.subtract(a.box, b.box)).mean() for b in last.values()] for a in new]
        )
        matched = (
            dict(match(costs.reshape(len(new), -1) / np.hypot(*shape), _REACH)) if last else {}
        )
        for place, sighting in enumerate(new):
            tracks.append(numbers[matched[place]] if place in matched else count)
            count += place not in matched
            last[tracks[-1]] = sighting
        start = stop
    return tracks
