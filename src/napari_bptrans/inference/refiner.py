"""Clicks and boxes: which polyp is meant, and what the refiner network makes of it."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage
from skimage import measure

from napari_bptrans.errors import PromptError
from napari_bptrans.inference.runtime import Runtime
from napari_bptrans.masks.box import Box, bounding_box
from napari_bptrans.masks.logit_map import LogitMap, grid
from napari_bptrans.masks.polyps import free_label, part_at
from napari_bptrans.masks.prompts import Click, context_box, prompt_planes
from napari_bptrans.masks.view import crop_resize, field_of_view

_NEAR = 0.6  # A click this far from a polyp, in units of its size, may still mean it.
_CLICK_REACH = 0.07  # The reach, as a share of the region, of a click that the network ignored.
_FITS_BOX = 0.8  # The model's outline has a say in a box if its own box covers this much of it.
_LEAST_FILL = 0.3  # Of a box. It says that a polyp is there, even where the network sees none.
_FRAGMENT = 0.1  # Of the largest part in a box; smaller ones are noise.


class Refiner:
    """``detect`` is the segmenting model, which helps with boxes and missed polyps."""

    def __init__(
        self, runtime: Runtime, size: int, detect: Callable[[np.ndarray], LogitMap]
    ) -> None:
        self._runtime = runtime
        self._size = size
        self._detect = detect

    def _predict(
        self,
        frame: np.ndarray,
        region: Box,
        mask: np.ndarray,
        clicks: Sequence[Click] = (),
        box: Box | None = None,
    ) -> LogitMap:
        """One pass of the network: logits over ``region``.

        ``mask`` is binary, and covers ``region`` at any resolution.
        """
        square = crop_resize(mask * np.uint8(255), Box(0, 0, *mask.shape), self._size)
        planes = prompt_planes(square, clicks, box, region)
        pixels = np.dstack([crop_resize(frame, region, self._size), planes])
        (logits,), _ = self._runtime.infer([pixels], [Box(0, 0, *square.shape)])
        return LogitMap(logits, region)

    def refine(
        self, frame: np.ndarray, labels: np.ndarray, clicks: Sequence[Click], box: Box | None
    ) -> np.ndarray:
        """New labels that obey every click."""
        labels = labels.copy()
        if box is not None and not (clicks and _boxed_polyp(labels, box)[0]):
            self._fill_box(frame, labels, box)
        for number, click in enumerate(clicks, start=1):
            if _is_wrong(labels, click) or (click.is_polyp and number == len(clicks)):
                self._follow_click(frame, labels, clicks[:number])
        for click in clicks:
            if _is_wrong(labels, click):
                label = _nearest_polyp(labels, click)[0] or free_label(labels)
                labels[click.y, click.x] = label if click.is_polyp else 0
        return labels

    def _fill_box(self, frame: np.ndarray, labels: np.ndarray, box: Box) -> None:
        label, polyp = _boxed_polyp(labels, box)
        region = context_box(box, polyp.shape)
        cells = self._predict(frame, region, np.zeros((2, 2), bool), box=box).at(grid(box))
        seen = self._detect(frame).at(grid(box))
        if (reach := bounding_box(seen > 0)) and np.prod(reach.shape) > _FITS_BOX * seen.size:
            cells = (cells + seen) / 2
        logits = LogitMap(cells, box).enlarged(box)
        inside = logits >= min(0, np.quantile(logits[::3, ::3], 1 - _LEAST_FILL))
        labels[polyp] = 0
        inside &= labels[box.slices] == 0
        if not inside.any():
            raise PromptError("That box lies inside another polyp. Draw it around one polyp.")
        parts = measure.label(inside)
        areas = np.bincount(parts[inside])
        labels[box.slices][(areas > _FRAGMENT * areas.max())[parts]] = label or free_label(labels)

    def _follow_click(self, frame: np.ndarray, labels: np.ndarray, clicks: Sequence[Click]) -> None:
        label, polyp = _nearest_polyp(labels, clicks[-1])
        if not (label and self._reshape(frame, labels, label, polyp, clicks)):
            self._add_polyp(frame, labels, clicks)

    def _reshape(
        self,
        frame: np.ndarray,
        labels: np.ndarray,
        label: int,
        polyp: np.ndarray,
        clicks: Sequence[Click],
    ) -> bool:
        """Change the stretch of a polyp that the click is about; False if it means another."""
        click = clicks[-1]
        region, new = self._outline(frame, polyp, _clicks_for(clicks, labels, polyp))
        old, canvas = polyp[region.slices], labels[region.slices]
        spot = click.y - region.top, click.x - region.left
        new &= old | (canvas == 0)
        if click.is_polyp and not (part_at(new, spot) & old).any():
            return False
        if click.is_polyp and old[spot]:  # Nothing to add here, so the whole outline is meant.
            changed = old ^ part_at(new, spot)
        else:
            changed = part_at(old ^ new, spot)
        canvas[changed] = np.where(old[changed], 0, label)
        return True

    def _add_polyp(self, frame: np.ndarray, labels: np.ndarray, clicks: Sequence[Click]) -> None:
        click, shape = clicks[-1], (frame.shape[0], frame.shape[1])
        ours = [c for c in clicks if not c.is_polyp] + [click]
        guess = part_at(self._detect(frame).mask(shape), click[:2])
        if not guess.any():
            view = field_of_view(frame)
            region = view if view.holds(click.y, click.x) else Box(0, 0, *shape)
            logit_map = self._predict(frame, region, np.zeros((2, 2), bool), ours)
            guess = part_at(_enforce_clicks(logit_map, ours).mask(shape), click[:2])
        region, new = self._outline(frame, guess, ours)
        canvas, spot = labels[region.slices], (click.y - region.top, click.x - region.left)
        new = part_at(new, spot)
        met = canvas[new & (canvas > 0)]
        label = np.bincount(met).argmax() if met.size else free_label(labels)
        canvas[part_at(new & (canvas == 0), spot)] = label

    def _outline(
        self, frame: np.ndarray, polyp: np.ndarray, clicks: Sequence[Click]
    ) -> tuple[Box, np.ndarray]:
        """A region of the frame, and the polyp in it. It zooms out if the polyp overflows."""
        y, x, is_polyp = clicks[-1]
        around = Box(y, x, y + 1, x + 1).joined(bounding_box(polyp))
        for _ in range(2):
            region = context_box(around, polyp.shape)
            logit_map = self._predict(frame, region, polyp[region.slices], clicks)
            logit_map = _enforce_clicks(logit_map, clicks)
            inner = np.not_equal(region, (0, 0, *polyp.shape))
            drawn = logit_map.logits > 0
            rims = drawn[0], drawn[:, 0], drawn[-1], drawn[:, -1]
            if not (inner & [rim.any() for rim in rims]).any():
                break
            around = region
        new = logit_map.enlarged(region) > 0
        new[y - region.top, x - region.left] = is_polyp
        return region, new


def _is_wrong(labels: np.ndarray, click: Click) -> bool:
    return bool(labels[click.y, click.x]) != click.is_polyp


def _clicks_for(clicks: Sequence[Click], labels: np.ndarray, polyp: np.ndarray) -> list[Click]:
    """The clicks that are not on another polyp."""
    return [c for c in clicks if polyp[c.y, c.x] or not labels[c.y, c.x]]


def _enforce_clicks(logit_map: LogitMap, clicks: Sequence[Click]) -> LogitMap:
    """Logits bent, smoothly and nearby only, until each click is on its side of the outline."""
    logits, region = logit_map.logits.copy(), logit_map.region
    rows, columns = ((np.arange(side) + 0.5) / side for side in logits.shape)
    for click in (c for c in clicks if region.holds(c.y, c.x)):
        y, x = (np.add(click[:2], 0.5) - region[:2]) / region.shape
        cell = np.multiply((y, x), logits.shape)[:, None] - 0.5
        here = ndimage.map_coordinates(logits, cell, order=1, mode="nearest")[0]
        short = max(1 - here, 0) if click.is_polyp else -max(1 + here, 0)
        logits += short * np.exp(-((np.hypot.outer(rows - y, columns - x) / _CLICK_REACH) ** 4))
    return LogitMap(logits, region)


def _nearest_polyp(labels: np.ndarray, click: Click) -> tuple[int, np.ndarray]:
    """The label and the mask of the one connected polyp that a click is on or near, or 0."""
    spot = click.y, click.x
    if not labels[spot] and (box := bounding_box(labels)) is not None:
        filled = np.pad(labels[box.slices] > 0, 1)
        inner = filled[2:, 1:-1] & filled[:-2, 1:-1] & filled[1:-1, 2:] & filled[1:-1, :-2]
        rim = np.argwhere(filled[1:-1, 1:-1] & ~inner) + box[:2]
        spot = tuple(rim[np.square(rim - spot).sum(1).argmin()])
    polyp = part_at(labels, spot)
    around = bounding_box(polyp)
    if around is None or np.hypot(*np.subtract(spot, click[:2])) > _NEAR * max(around.shape):
        return 0, np.zeros_like(polyp)
    return int(labels[spot]), polyp


def _boxed_polyp(labels: np.ndarray, box: Box) -> tuple[int, np.ndarray]:
    """The label and the mask of the polyp that a box redraws, or 0 if it is around a new one."""
    parts = measure.label(labels)
    inside = np.bincount(parts[box.slices].ravel(), minlength=2)[1:]
    polyp = parts == inside.argmax() + 1
    if inside.max() <= min(polyp.sum(), np.prod(box.shape)) / 2:
        return 0, np.zeros_like(polyp)
    return int(labels[polyp][0]), polyp
