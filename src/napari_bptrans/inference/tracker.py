"""Follows polyps from one frame to the next.

Optical flow carries a polyp's outline, and the refiner and the model redraw it there. What the
person drew differently from the networks is carried too, for as long as the flow can be trusted.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_bptrans.inference.refiner import Refiner
from napari_bptrans.inference.result import Detection
from napari_bptrans.masks.box import Box, bounding_box
from napari_bptrans.masks.logit_map import LogitMap, grid, signed_distance
from napari_bptrans.masks.matching import match
from napari_bptrans.masks.motion import SIDE, Motion, texture
from napari_bptrans.masks.polyps import each_polyp
from napari_bptrans.masks.prompts import context_box
from napari_bptrans.masks.view import crop_resize, field_of_view

_TRUSTED = (0.95, 0.985)  # The correlation at which trust in the flow begins, and is whole.
_MODEL_SHARE = 0.5  # Of the networks' logits, where the model sees the polyp too.
_MAX_MISSES = 4  # Frames in a row that may lose every polyp.
_SURE = 0.7  # The confidence at which the model's polyp stands in for a flow that failed.
_FAINT = 0.15  # Below this confidence, only a trusted flow keeps a polyp in sight.
_FLOW_FAILED = 0.5  # Below this trust, the flow is more likely wrong than right.
_SURROUNDINGS = 5  # Cells around a polyp that the flow must explain too, as a polyp may be smooth.
_SHIFT_COST = 3  # A move across the view against a change of log radius, in choosing a polyp.


class TrackedFrame(NamedTuple):
    """The polyps that were followed into a frame of this shape, each under its label."""

    shape: tuple[int, int]
    polyps: dict[int, LogitMap]
    confidence: float


class _Track(NamedTuple):
    """A polyp's outline on the last frame that showed it, and the networks' own logits there."""

    outline: LogitMap
    network_logits: LogitMap
    confidence: float


class Tracker:
    def __init__(self, refiner: Refiner, detect: Callable[[np.ndarray], Detection]) -> None:
        self._refiner = refiner
        self._detect = detect

    def follow(
        self, first: np.ndarray, labels: np.ndarray, later: Iterable[tuple[int, np.ndarray]]
    ) -> Iterator[tuple[int, TrackedFrame]]:
        """The numbered ``later`` frames in which the first frame's polyps are found again."""
        if not labels.any():
            return
        shape = first.shape[0], first.shape[1]
        view = field_of_view(first).joined(bounding_box(labels))
        detection, tracks = self._detect(first), {}
        for label, box, _ in each_polyp(labels):
            region = context_box(box, shape)
            mask = (labels[region.slices] == label) * np.uint8(255)
            drawn = crop_resize(mask, Box(0, 0, *region.shape), SIDE) > 127
            network_logits, _ = self._network_logits(first, detection, region, drawn)
            tracks[label] = _Track(LogitMap(signed_distance(drawn), region), network_logits, 1)
        before, missed = texture(first, view), 0
        for index, frame in later:
            if frame.shape != first.shape or missed > _MAX_MISSES:
                return
            picture = texture(frame, view)
            motion, detection = Motion.between(before, picture, view), self._detect(frame)
            found = {
                label: track
                for label, last in tracks.items()
                if (track := self._find(frame, detection, last, motion))
            }
            missed = 0 if found else missed + 1
            if found:
                tracks, before = found, picture
                outlines = {label: track.outline for label, track in found.items()}
                confidence = min(track.confidence for track in found.values())
                yield index, TrackedFrame(shape, outlines, confidence)

    def _network_logits(
        self, frame: np.ndarray, detection: Detection, region: Box, guess: np.ndarray
    ) -> tuple[LogitMap, float]:
        """What the networks make of a guess over ``region``, and the logit that it is a polyp."""
        points = grid(region)
        refined, presence = self._refiner.predict(frame, region, guess)
        seen = detection.logit_map.at(points)
        share = _MODEL_SHARE * detection.confidence if (seen[guess] > 0).any() else 0
        return LogitMap(share * seen + (1 - share) * refined.at(points), region), presence

    def _find(
        self, frame: np.ndarray, detection: Detection, last: _Track, motion: Motion
    ) -> _Track | None:
        shape, view = (frame.shape[0], frame.shape[1]), motion.view
        carried = LogitMap(last.outline.at(motion.warp_back(grid(view))), view)
        near = ndimage.binary_dilation(carried.logits > 0, iterations=_SURROUNDINGS)
        trust = float(np.interp(motion.correlation(near) if near.any() else 0, _TRUSTED, [0, 1]))
        guesses = [carried]
        if trust < _FLOW_FAILED and detection.confidence > _SURE:
            guesses.insert(0, _nearest_detection(detection, last.outline, carried))
        for guess in guesses:
            if (cells := bounding_box(guess.logits > 0)) is None:
                continue
            corners = cells.corners * view.shape / SIDE + view.corners[0]
            region = context_box(Box(*corners.ravel()), shape)
            points = grid(region)
            prior, earlier = guess.at(points) > 0, motion.warp_back(points)
            network_logits, presence = self._network_logits(frame, detection, region, prior)
            is_seen = presence > 0 and detection.confidence > _FAINT
            if guess is carried and trust < _FLOW_FAILED and not is_seen:
                continue
            correction = last.outline.at(earlier) - last.network_logits.at(earlier)
            logits = _keep_touching(network_logits.logits + trust * correction, prior)
            if logits.max() > 0:
                confidence = max(trust, detection.confidence)
                return _Track(LogitMap(logits, region), network_logits, confidence)
        return None


def _keep_touching(logits: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The logits, without the positive parts that lie clear of a mask."""
    parts, _ = ndimage.label(logits > 0)
    return np.where(np.isin(parts, parts[mask]), logits, -np.abs(logits))


def _nearest_detection(detection: Detection, last: LogitMap, carried: LogitMap) -> LogitMap:
    """Of the polyps that the model sees, the nearest in place and size."""
    seen = detection.logit_map.resampled(carried.region)
    parts, count = ndimage.label(seen.logits > 0)
    old = last.resampled(carried.region).logits > 0
    if not (count and old.any()):
        return carried
    place = ndimage.center_of_mass(carried.logits > 0 if carried.logits.max() > 0 else old)
    centres = np.array(ndimage.center_of_mass(parts > 0, parts, range(1, count + 1)))
    growth = np.bincount(parts.ravel())[1:] / old.sum()
    costs = _SHIFT_COST * np.hypot(*(centres - place).T) / SIDE + np.abs(np.log(growth)) / 2
    ((_, nearest),) = match(costs[None], gate=np.inf)
    return LogitMap(_keep_touching(seen.logits, parts == nearest + 1), seen.region)
