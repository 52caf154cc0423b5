"""Follows polyps through a clip, by where they are and how the picture changes."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_bptrans.masks.box import Box
from napari_bptrans.masks.cuts import FAST_MOTION, as_rows, find_cuts, picture_change
from napari_bptrans.masks.matching import match

GAP_SECONDS = 2.0  # A polyp may be out of sight for this long within one episode.
_ROUNDING = 1e-6  # Seconds.
# How far apart two boxes of one polyp may be, as a share of the frame's diagonal.
_REACH = 0.15  # An outline can jump this far when the network changes its mind,
_REACH_A_SECOND = 1.0  # and a scope can swing across the view in a second.
_COAST_SECONDS = 0.2  # A polyp is expected to keep its speed for this long.
_SPEED_SECONDS = 0.1  # Speed is averaged over about this long.
# A pair's cost is mostly distance. The rest settles which of several candidates it is.
_OVERLAP_COST, _SIZE_COST, _ABSENCE_COST, _NEWCOMER_COST = 0.2, 0.1, 0.1, 0.2
_SETTLED_SECONDS = 0.5  # A track is a newcomer for this long.
_GATE = 2.0  # More than any possible pair costs.
_SAME_PLACE = 0.3  # An IoU of boxes.


class Sighting(NamedTuple):
    """One polyp on one frame. ``area`` is in pixels."""

    frame: int
    box: Box
    area: int


@dataclass
class _Track:
    number: int
    last: Sighting
    time: float
    speed: tuple[float, float] = (0, 0)
    seconds_seen: float = 0

    def extend(self, sighting: Sighting, time: float) -> None:
        elapsed = abs(time - self.time)
        if 0 < elapsed <= _COAST_SECONDS:
            share = min(elapsed / _SPEED_SECONDS, 1)
            down, right = (
                old + share * ((to - start) / elapsed - old)
                for old, start, to in zip(
                    self.speed, _centre(self.last.box), _centre(sighting.box), strict=True
                )
            )
            self.speed = down, right
        else:
            self.speed = 0, 0
        self.seconds_seen += min(elapsed, _COAST_SECONDS)
        self.last, self.time = sighting, time

    def cost(self, sighting: Sighting, time: float, diagonal: float) -> float:
        elapsed, old, new = abs(time - self.time), self.last.box, sighting.box
        reach = (_REACH + _REACH_A_SECOND * elapsed) * diagonal
        coasted = min(elapsed, _COAST_SECONDS)
        expected = old.shifted(round(self.speed[0] * coasted), round(self.speed[1] * coasted))
        if min(_gap(old, new), _gap(expected, new)) > reach:
            return _GATE
        areas = self.last.area, sighting.area
        return (
            math.dist(_centre(expected), _centre(new)) / diagonal
            + _OVERLAP_COST * (1 - expected.iou(new))
            + _SIZE_COST * (1 - min(areas) / max(*areas, 1))
            + _ABSENCE_COST * elapsed / GAP_SECONDS
            + _NEWCOMER_COST * max(1 - self.seconds_seen / _SETTLED_SECONDS, 0)
        )


class _Pictures:
    """What the descriptors say. Where a frame has none, they never stand in the way."""

    def __init__(self, descriptors: Mapping[int, bytes]) -> None:
        frames = [frame for frame in sorted(descriptors) if any(descriptors[frame] or b"")]
        self._rows = as_rows(b"".join(descriptors[frame] for frame in frames))
        self._places = {frame: place for place, frame in enumerate(frames)}
        self._shots = np.cumsum(find_cuts(self._rows)).tolist()

    def connect(self, track: _Track, sighting: Sighting) -> bool:
        """Whether no cut lies between them, or motion could explain how the picture changed."""
        first, second = self._places.get(track.last.frame), self._places.get(sighting.frame)
        if first is None or second is None or self._shots[first] == self._shots[second]:
            return True
        if not track.seconds_seen:  # Among unrelated pictures, some are alike by chance.
            return False
        is_after_gap = sighting.frame - track.last.frame > 1
        is_in_place = track.last.box.iou(sighting.box) > _SAME_PLACE
        change = picture_change(self._rows[first], self._rows[second])
        return bool(change < FAST_MOTION) and (is_after_gap or is_in_place)


def link_tracks(
    sightings: Sequence[Sighting],
    times: np.ndarray,
    descriptors: Mapping[int, bytes],
    shape: tuple[int, int],
) -> list[int]:
    """A track's number for each sighting. They come in order of frame.

    ``times`` has the seconds of every frame of the clip, and ``descriptors`` those of the frames
    that a model has seen. Tracks are numbered from 0, in the order in which they start.
    """
    pictures, diagonal = _Pictures(descriptors), math.hypot(*shape)
    numbers: list[int] = []
    tracks: list[_Track] = []
    unused = itertools.count()
    for frame, group in itertools.groupby(sightings, lambda sighting: sighting.frame):
        seen, time = list(group), float(times[frame])
        # The gap is the time without the polyp, which ends with the frame before this one.
        gap_ends = float(times[max(frame - 1, 0)])
        tracks = [t for t in tracks if abs(gap_ends - t.time) <= GAP_SECONDS + _ROUNDING]
        costs = [
            [t.cost(s, time, diagonal) if pictures.connect(t, s) else _GATE for t in tracks]
            for s in seen
        ]
        matched = dict(match(np.array(costs), _GATE))
        for place, sighting in enumerate(seen):
            if place in matched:
                track = tracks[matched[place]]
                track.extend(sighting, time)
            else:
                tracks.append(track := _Track(next(unused), sighting, time))
            numbers.append(track.number)
    return numbers


def _centre(box: Box) -> tuple[float, float]:
    return (box.top + box.bottom) / 2, (box.left + box.right) / 2


def _gap(a: Box, b: Box) -> float:
    """The distance between the nearest points of two boxes."""
    down = max(a.top - b.bottom, b.top - a.bottom, 0)
    return math.hypot(down, max(a.left - b.right, b.left - a.right, 0))
