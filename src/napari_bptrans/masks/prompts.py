"""What a person tells the refiner: clicks, a box and the mask so far, drawn as input planes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_bptrans.masks.box import Box, bounding_box

PLANES = 4
_CLICK_REACH = 0.08  # Of the square's side.


class Click(NamedTuple):
    """A pixel, and whether it is polyp."""

    y: int
    x: int
    is_polyp: bool


def prompt_planes(
    mask: np.ndarray, clicks: Sequence[Click], box: Box | None, region: Box
) -> np.ndarray:
    """S x S x 4 uint8: the mask, adding clicks, removing clicks and the box.

    ``mask`` is S x S from 0 to 255, and shows the ``region`` of the frame that the rest is in.
    """
    side = len(mask)
    rows, columns = (
        start + (np.arange(side) + 0.5) * length / side
        for start, length in zip(region[:2], region.shape, strict=True)
    )
    planes = np.zeros((side, side, PLANES), np.uint8)
    planes[..., 0] = mask
    for y, x, is_polyp in clicks:
        away = np.hypot.outer(
            (rows - y - 0.5) / region.shape[0], (columns - x - 0.5) / region.shape[1]
        )
        plane = planes[..., 1 if is_polyp else 2]
        plane[:] = np.maximum(plane, 255 * (1 - away / _CLICK_REACH))
    if box is not None:
        inside = (
            (rows >= box.top) & (rows < box.bottom),
            (columns >= box.left) & (columns < box.right),
        )
        planes[..., 3] = 255 * np.outer(*inside)
    return planes


def context_box(around: Box, shape: tuple[int, int], margin: float = 1.5) -> Box:
    """The region to refine in: a polyp with its surroundings, and roughly square."""
    sides = np.maximum(np.multiply(around.shape, margin), 0.6 * margin * max(around.shape))
    sides = np.minimum(np.maximum(sides, max(min(shape) / 6, 16)), shape)
    start = np.clip(np.add(around[:2], around[2:]) / 2 - sides / 2, 0, shape - sides)
    return Box(*np.floor(start).astype(int).tolist(), *np.floor(start + sides).astype(int).tolist())


def simulated_click(mask: np.ndarray, truth: np.ndarray) -> Click | None:
    """The deepest pixel of the missed or the wrongly included area, whichever is deeper."""
    best, click = 0.0, None
    for wrong, is_polyp in ((truth & ~mask, True), (mask & ~truth, False)):
        if (box := bounding_box(wrong)) is not None:
            distance = ndimage.distance_transform_edt(np.pad(wrong[box.slices], 1))[1:-1, 1:-1]
            if distance.max() > best:
                y, x = np.unravel_index(distance.argmax(), distance.shape)
                best, click = distance.max(), Click(box.top + int(y), box.left + int(x), is_polyp)
    return click
