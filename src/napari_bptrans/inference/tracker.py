"""Follows polyps from one frame to the next."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_bptrans.inference.refiner import Refiner
from napari_bptrans.inference.result import Detection
from napari_bptrans.masks.box import Box, bounding_box
from napari_bptrans.masks.heat import Heat, depth, grid
from napari_bptrans.masks.motion import SIDE, Motion, texture
from napari_bptrans.masks.polyps import each_polyp
from napari_bptrans.masks.prompts import zoomed
from napari_bptrans.masks.view import field_of_view, squash

K = dict(
    lo=0.6,
    hi=0.92,
    keep=0.85,
    model=0.5,
    present=0.0,
    patience=2,
    gate=0.3,
    overlap=0.0,
    blind=0.5,
    floor=0.0,
)


class Sighting(NamedTuple):
    """The polyps that were followed into a frame of this shape, each under its label."""

    shape: tuple[int, int]
    polyps: dict[int, Heat]
    confidence: float


class Tracker:
    def __init__(self, refiner: Refiner, detect: Callable[[np.ndarray], Detection]) -> None:
        self._refiner = refiner
        self._detect = detect

    def follow(self, first, labels, later):
        if not labels.any():
            return
        shape = first.shape[0], first.shape[1]
        view = field_of_view(first).joined(bounding_box(labels))
        polyps = {}
        for label, box, _ in each_polyp(labels):
            part = zoomed(box, shape)
            mask = (labels[part.slices] == label) * np.uint8(255)
            polyps[label] = Heat(depth(squash(mask, Box(0, 0, *part.shape), SIDE) > 127), part)
        before, missed = texture(first, view), 0
        for index, frame in later:
            if frame.shape != first.shape:
                return
            picture = texture(frame, view)
            motion = Motion.between(before, picture, view)
            detection = self._detect(frame)
            found = {
                l: s
                for l, heat in polyps.items()
                if (s := self._find(frame, heat, motion, detection))
            }
            if not found:
                if (missed := missed + 1) > K["patience"]:
                    return
                continue
            polyps, before, missed = {l: h for l, (h, _) in found.items()}, picture, 0
            yield index, Sighting(shape, polyps, min(c for _, c in found.values()))

    def _find(self, frame, last, motion, detection):
        shape, view = frame.shape[:2], motion.view
        carried = last.at(motion.origins(grid(view))) > 0
        likeness = (
            motion.likeness(ndimage.binary_dilation(carried, iterations=5)) if carried.any() else 0
        )
        trust = float(np.interp(likeness, [K["lo"], K["hi"]], [0, 1]))
        seen = detection.heat.at(grid(view)) > 0
        parts, count = ndimage.label(seen)
        guess = carried
        if count and trust < 0.5:
            ids = np.arange(1, count + 1)
            centres = np.array(ndimage.center_of_mass(seen, parts, ids))
            areas = np.bincount(parts.ravel())[1:]
            old = last.at(grid(view)) > 0
            c = np.array(
                ndimage.center_of_mass(carried if carried.any() else old if old.any() else seen)
            )
            cost = (
                np.hypot(*(centres - c).T) / SIDE * 3
                + np.abs(np.log(areas / max(old.sum(), 1))) / 2
            )
            match = parts == cost.argmin() + 1
            if detection.confidence > K["gate"] or (match & carried).sum() > 0.3 * match.sum():
                guess = match
        if not guess.any():
            return None
        cells = bounding_box(guess)
        around = Box(*(np.array(cells) * (view.shape * 2) / SIDE + view[:2] * 2))
        part = zoomed(around, shape)
        points = grid(part)
        moved = last.at(motion.origins(points))
        model = detection.heat.at(points)
        prior = moved > 0 if guess is carried else model > 0
        heat, presence = self._refiner.look(frame, part, prior)
        share = (
            K["model"] * (detection.confidence if K["blind"] else 1) * ((model > 0) & prior).any()
        )
        fresh = share * model + (1 - share) * heat.at(points)
        if presence < K["present"] and trust < 0.5 and guess is carried:
            return None
        if guess is carried and likeness < K["floor"]:
            return None
        keep = trust * K["keep"]
        logits = keep * moved + (1 - keep) * fresh
        parts, count = ndimage.label(logits > 0)
        wanted = np.isin(parts, parts[prior]) & (parts > 0)
        if not wanted.any():
            return None
        return Heat(np.where(wanted, logits, np.minimum(logits, -0.1)), part), max(
            trust, detection.confidence
        )
