"""Masks as people save them: 0/1, 0/255, label values, colours, alpha, even JPEG."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_bptrans.errors import SourceError
from napari_bptrans.sources.files import TIFF_SUFFIXES
from napari_bptrans.sources.stills import read_still
from napari_bptrans.sources.tiff import TiffStack

# In our own PNGs. Without it, one polyp in two parts looks like two, and label 200 like shading.
LABELS_NOTE = "bptrans", "label values"
_LOSSY_SUFFIXES = (".jpg", ".jpeg")
_JPEG_NOISE = 32


def read_mask(path: Path) -> np.ndarray:
    """H x W: uint8 label values where the file tells polyps apart, and else bool."""
    if path.suffix.lower() in TIFF_SUFFIXES:
        with TiffStack(path) as stack:
            if not stack.is_still:
                raise SourceError(f"The mask {path} has {len(stack)} pages. Save one mask a file.")
            pixels = stack.values(0)
    else:
        pixels = read_still(path)
        with Image.open(path) as image:
            if image.mode == "L" and LABELS_NOTE in image.info.items():
                return pixels
    colours = _without_alpha(np.atleast_3d(pixels))
    brightness = np.maximum.reduce(list(np.moveaxis(colours, 2, 0)))
    peak = float(brightness.max())
    if path.suffix.lower() in _LOSSY_SUFFIXES:
        if 0 < peak <= _JPEG_NOISE:
            raise SourceError(
                f"The mask {path} is a JPEG with values up to {peak:.0f}, which cannot be told "
                "from compression noise. Save it as PNG."
            )
        return brightness > peak / 2
    if _is_shaded(brightness, peak):
        return brightness > peak / 2
    inside = brightness > 0
    if (colours == brightness[..., None]).all():
        kinds, labels = np.unique(brightness[inside], return_inverse=True)
        if 1 < peak < 255:
            return brightness.astype(np.uint8)
    else:
        kinds, labels = np.unique(colours[inside], axis=0, return_inverse=True)
    if not 1 < len(kinds) <= 255:
        return inside
    numbered = np.zeros(inside.shape, np.uint8)
    numbered[inside] = labels.ravel() + 1
    return numbered


def _without_alpha(pixels: np.ndarray) -> np.ndarray:
    if pixels.shape[2] not in (2, 4):
        return pixels
    colours, alpha = pixels[..., :-1], pixels[..., -1:]
    if alpha.min() == alpha.max():
        return colours if alpha.max() else np.zeros_like(colours)
    drawn = colours * (alpha > alpha.max() / 2)
    return drawn if drawn.any() else alpha  # Black on nothing: the shape is in the alpha alone.


def _is_shaded(brightness: np.ndarray, peak: float) -> bool:
    """Whether in-between values are a smoothed edge or probabilities, and not further polyps."""
    between = (brightness > 0) & (brightness < peak)
    if not between.any():
        return False
    if brightness.dtype.kind == "f" and (brightness % 1).any():
        return True
    if peak < 128:
        return False
    solid = ndimage.minimum_filter(brightness, 3) == ndimage.maximum_filter(brightness, 3)
    return bool((solid & between).sum() < between.sum() / 4)
