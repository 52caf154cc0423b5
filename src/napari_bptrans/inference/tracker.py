"""Follows polyps from one frame to the next.

The model outlines each frame. Optical flow carries what the person drew differently from it, for
as long as the flow can be trusted. After a jump, a polyp is the model's nearest one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_bptrans.inference.result import Detection
from napari_bptrans.masks.box import Box, bounding_box
from napari_bptrans.masks.logit_map import LogitMap, grid, signed_distance
from napari_bptrans.masks.matching import match
from napari_bptrans.masks.motion import SIDE, Motion, texture
from napari_bptrans.masks.polyps import MAX_LABEL, each_polyp
from napari_bptrans.masks.prompts import context_box
from napari_bptrans.masks.view import crop_resize, field_of_view

_TRUSTED = (0.95, 0.985)  # The correlation at which trust in the flow begins, and is whole.
_FLOW_FAILED = 0.5  # Below this trust, the flow is more likely wrong than right.
_SURROUNDINGS = 5  # Cells around a polyp that the flow must explain too, as a polyp may be smooth.
_SHIFT_COST = 3  # A move across the view against a change of log radius, in choosing a polyp.


class TrackedFrame(NamedTuple):
    """The polyps that were followed into a frame, each under its label, and the model's others."""

    shape: tuple[int, int]
    polyps: dict[int, LogitMap]
    confidence: float


class _Track(NamedTuple):
    """A polyp's outline on the last frame that showed it, and the model's own logits there."""

    outline: LogitMap
    seen: LogitMap


class Tracker:
    """Starts from one frame's labels. Give `follow` the next frames in order."""

    def __init__(
        self, detect: Callable[[np.ndarray], Detection], first: np.ndarray, labels: np.ndarray
    ) -> None:
        self._detect = detect
        self._shape = first.shape[0], first.shape[1]
        self._view = field_of_view(first).joined(bounding_box(labels))
        self._texture = texture(first, self._view)
        seen = detect(first).logit_map
        self._tracks = {
            label: _Track(self._outline(labels, label, box), seen)
            for label, box, _ in each_polyp(labels)
        }

    def _outline(self, labels: np.ndarray, label: int, box: Box) -> LogitMap:
        region = context_box(box, self._shape)
        mask = (labels[region.slices] == label) * np.uint8(255)
        drawn = crop_resize(mask, Box(0, 0, *region.shape), SIDE) > 127
        return LogitMap(signed_distance(drawn), region)

    def follow(self, frame: np.ndarray) -> TrackedFrame | None:
        """None if no polyp is found again. The next frame is compared with the last good one."""
        if frame.shape[:2] != self._shape:
            return None
        picture = texture(frame, self._view)
        motion, detection = Motion.between(self._texture, picture, self._view), self._detect(frame)
        detected = [
            self._outline(detection.labels, label, box)
            for label, box, _ in each_polyp(detection.labels)
        ]
        found, trusts, lost = {}, [], {}
        for label, track in self._tracks.items():
            carried, trust = _carry(track.outline, motion)
            outline = None
            if trust >= _FLOW_FAILED:
                outline = self._redraw(track, carried, trust, detection, motion)
            if outline is None:
                lost[label] = track.outline
            else:
                found[label] = outline
            trusts.append(trust)
        others = [x for x in detected if not any(_overlap(x, y) for y in found.values())]
        costs = [[self._distance(old, new) for new in others] for old in lost.values()]
        taken = dict(match(np.array(costs), gate=np.inf)) if lost and others else {}
        found |= {list(lost)[row]: others[column] for row, column in taken.items()}
        if not found:
            return None
        self._texture = picture
        self._tracks = {label: _Track(found[label], detection.logit_map) for label in found}
        free = (label for label in range(1, MAX_LABEL + 1) if label not in found | lost)
        others = [other for column, other in enumerate(others) if column not in taken.values()]
        polyps = found | dict(zip(free, others, strict=False))
        return TrackedFrame(self._shape, polyps, max(min(trusts), detection.confidence))

    def _redraw(
        self, last: _Track, carried: LogitMap, trust: float, detection: Detection, motion: Motion
    ) -> LogitMap | None:
        """The model's logits near the carried outline, plus what the last outline differed by."""
        cells = bounding_box(carried.logits > 0)
        assert cells is not None
        corners = cells.corners * self._view.shape / SIDE + self._view.corners[0]
        region = context_box(Box(*corners.ravel()), self._shape)
        points = grid(region)
        earlier = motion.warp_back(points)
        correction = last.outline.at(earlier) - last.seen.at(earlier)
        logits = detection.logit_map.at(points) + trust * correction
        logits = _keep_touching(logits, carried.at(points) > 0)
        return LogitMap(logits, region) if logits.max() > 0 else None

    def _distance(self, old: LogitMap, new: LogitMap) -> float:
        """How unlike two outlines are in place and size."""
        boxes = [old.region, new.region]
        centres = [box.corners.mean(0) / self._view.shape for box in boxes]
        areas = [np.prod(x.region.shape) * max((x.logits > 0).mean(), 1e-4) for x in (old, new)]
        shift = float(np.hypot(*(centres[0] - centres[1])))
        return _SHIFT_COST * shift + abs(float(np.log(areas[0] / areas[1]))) / 2


def _carry(outline: LogitMap, motion: Motion) -> tuple[LogitMap, float]:
    """The outline moved by the flow, and how far the flow around it can be trusted, from 0 to 1."""
    carried = LogitMap(outline.at(motion.warp_back(grid(motion.view))), motion.view)
    near = ndimage.binary_dilation(carried.logits > 0, iterations=_SURROUNDINGS)
    if not near.any():
        return carried, 0.0
    return carried, float(np.interp(motion.correlation(near), _TRUSTED, [0, 1]))


def _overlap(first: LogitMap, second: LogitMap) -> bool:
    return bool(((first.logits > 0) & (second.at(grid(first.region)) > 0)).any())


def _keep_touching(logits: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The logits, without the positive parts that lie clear of a mask."""
    parts, _ = ndimage.label(logits > 0)
    return np.where(np.isin(parts, parts[mask]), logits, -np.abs(logits))
