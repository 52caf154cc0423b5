"""Shrinks polyps and pastes them onto normal bowel, since datasets hold few small ones."""

import math

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_bptrans.masks.box import Box, bounding_box

_AREA = (0.002, 0.03)  # The least and the greatest share of the view that a pasted polyp covers.
_MARGIN = 0.9  # Of the polyp's radius: this much wall comes along, and fades into the background.
_LIT = 70  # A polyp is pasted only where the background's red is brighter than this.


def paste_polyp(
    image: Image.Image, mask: Image.Image, background: Image.Image, random: np.random.Generator
) -> tuple[Image.Image, Image.Image] | None:
    """The background with the image's polyp in it, and the new mask; None if it does not fit.

    A frame with no polyp gives a piece of its wall, so that a seam alone never means "polyp".
    All three pictures are squares of one size.
    """
    shape = np.asarray(mask) > 127
    has_polyp = bool(shape.any())
    if not has_polyp:
        places = np.arange(mask.width) / mask.width
        rows, columns = (places - centre for centre in random.uniform(0.3, 0.7, 2))
        shape = np.hypot.outer(rows, columns) < random.uniform(0.06, 0.15)
    scale = min(math.sqrt(math.exp(random.uniform(*np.log(_AREA))) / shape.mean()), 1)
    size = (round(image.width * scale),) * 2
    small = np.asarray(image.resize(size, Image.Resampling.BILINEAR), np.float32)
    coverage = np.asarray(Image.fromarray(shape * np.uint8(255)).resize(size, Image.Resampling.BOX))
    polyp = coverage > 127
    # A polyp that the view cuts off would have a straight edge in the middle of the background.
    if not polyp.any() or polyp[[0, -1]].any() or polyp[:, [0, -1]].any():
        return None
    alpha = _feathered(polyp) * (small[..., 0] > _LIT / 3)
    pixels = np.array(background, np.float32)
    patch = bounding_box(alpha > 0)
    if patch is None or (place := _lit_place(pixels, patch.shape, random)) is None:
        return None
    small, alpha = small[patch.slices], alpha[patch.slices][..., None]
    canvas = pixels[place.slices]
    rim = alpha * (1 - alpha)
    small *= ((canvas * rim).sum((0, 1)) + 1) / ((small * rim).sum((0, 1)) + 1)
    canvas += alpha * (small - canvas)
    pasted = np.zeros(shape.shape, np.uint8)
    if has_polyp:
        pasted[place.slices] = coverage[patch.slices]
    return Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8)), Image.fromarray(pasted)


def _feathered(polyp: np.ndarray) -> np.ndarray:
    """1 on the polyp and just around it, falling to 0 at the margin and at the picture's edge."""
    margin = _MARGIN * math.sqrt(polyp.sum() / math.pi) + 2
    alpha = 1.3 * (1 - ndimage.distance_transform_edt(~polyp) / margin)
    inward = np.minimum(np.arange(len(polyp)), np.arange(len(polyp))[::-1]) / (margin / 2)
    return np.maximum(np.minimum(alpha, np.minimum.outer(inward, inward)), polyp).clip(0, 1)


def _lit_place(
    pixels: np.ndarray, shape: tuple[int, int], random: np.random.Generator
) -> Box | None:
    """A random box that lies on lit wall: not on the lumen, a margin or a green inset."""
    for _ in range(10):
        top, left = (int(random.integers(len(pixels) - side + 1)) for side in shape)
        place = Box(top, left, top + shape[0], left + shape[1])
        red, green, _ = np.moveaxis(pixels[place.slices], 2, 0)
        if ((red > _LIT) & (red >= green)).mean() > 0.95:
            return place
    return None
