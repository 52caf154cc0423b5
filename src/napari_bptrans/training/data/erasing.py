"""Paints the polyps out of a frame: a "no polyp" example, from the same scope, for no labelling."""

import numpy as np
from PIL import Image
from scipy import ndimage

_CELLS = 64  # Along the side of the thumbnail that the light is worked out on.
_FEATHER = 1.5  # In cells: so much around a polyp is replaced, and as much again blended.
_LARGEST = 0.4  # Of the frame. Past this, too little wall is left to borrow from.
_DARK = 30


def erase_polyps(image: Image.Image, mask: Image.Image) -> Image.Image | None:
    """The wall's light is carried across each polyp, and its texture borrowed from elsewhere."""
    marked = np.asarray(mask.convert("F").resize((_CELLS, _CELLS), Image.Resampling.BOX)) > 0
    if not marked.any():
        return None
    cover = (2 - ndimage.distance_transform_edt(~marked) / _FEATHER).clip(0, 1)
    if (cover > 0).mean() > _LARGEST:
        return None
    small = np.asarray(image.resize((_CELLS, _CELLS), Image.Resampling.BOX), np.float32)
    wall = (cover == 0) & ndimage.binary_erosion(small.max(2) > _DARK)

    def enlarged(cells: np.ndarray) -> np.ndarray:
        picture = Image.fromarray(cells.round().astype(np.uint8))
        full = picture.resize(image.size, Image.Resampling.BILINEAR)
        return np.atleast_3d(np.asarray(full, np.float32))

    pixels, light = np.asarray(image, np.float32), enlarged(_light(small, wall))
    texture = (pixels - light) * enlarged(wall * 255) / 255
    shift = _towards_wall(cover, wall) * pixels.shape[:2] // _CELLS
    patch = light + np.roll(texture, -shift, (0, 1))
    pixels += (patch - pixels) * enlarged(cover * 255) / 255
    return Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))


def _light(cells: np.ndarray, wall: np.ndarray) -> np.ndarray:
    """At each cell, the mean colour of the nearest wall."""
    weights = wall[..., None].astype(np.float32)
    light = np.full_like(cells, (cells * weights).sum((0, 1)) / max(wall.sum(), 1))
    for side in (33, 13, 5, 3):
        total, share = (
            ndimage.uniform_filter(x, (side, side, 1)) for x in (cells * weights, weights)
        )
        light += (total / share.clip(1e-4) - light) * (3 * share).clip(0, 1)
    return ndimage.gaussian_filter(light, (0.6, 0.6, 0)).clip(0, 255)


def _towards_wall(cover: np.ndarray, wall: np.ndarray) -> np.ndarray:
    """The shift, in cells, that lays the covered part on the most wall."""
    overlap = np.fft.irfft2(np.fft.rfft2(cover).conj() * np.fft.rfft2(wall))
    return np.array(np.unravel_index(overlap.argmax(), overlap.shape))
