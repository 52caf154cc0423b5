"""A mask's background: the one that the user names, and the signs of a wrong one."""

from pathlib import Path

import numpy as np
from PIL import ImageColor
from scipy import ndimage

from napari_bptrans.errors import SettingsError, SourceError
from napari_bptrans.masks.polyps import SPECK_PIXELS
from napari_bptrans.sources.mask_colours import JPEG_NOISE

# A polyp can lie over one corner of the background, which leaves it three.
_BACKGROUND_CORNERS = 3
# Polyps are about convex, so little of a true background is inside a polyp's convex hull. With
# the two swapped all of it is, or 36% of a round polyp that lies over a corner.
_WRAPPED_SHARE = 0.25


def parse_background(text: str, palette: dict[int, np.ndarray]) -> np.ndarray:
    """One grey value, or three for a colour. A number that indexes the palette means its colour."""
    try:
        values = np.array([float(part) for part in text.split(",")])
    except ValueError:
        try:
            values = np.array(ImageColor.getrgb(text.strip()), float)
        except ValueError:
            values = np.array([])
    if len(values) not in (1, 3) or not np.isfinite(values).all():
        raise SettingsError(
            f"--background cannot be {text!r}. Give a value such as 16, R,G,B such as 0,255,255, "
            "or a colour's name such as white."
        )
    if len(values) == 1 and values[0] in palette:
        values = palette[int(values[0])].astype(float)
    return values if np.ptp(values) else values[:1]


def without_black_frame(colours: np.ndarray, ground: np.ndarray, *, is_jpeg: bool) -> np.ndarray:
    """Black around the endoscope's view is no polyp, whatever colour the background has."""
    black = colours.max(axis=2) <= (JPEG_NOISE if is_jpeg else 0)
    if _corners(black) < _BACKGROUND_CORNERS or black.mean() > 0.5:
        return colours
    return np.where(black[..., None], ground, colours)


def has_background_as_polyp(mask: np.ndarray) -> bool:
    """Whether what was read as a polyp has the shape of a background."""
    outside = mask == 0
    if outside.mean() > 0.5 and _corners(~outside) < _BACKGROUND_CORNERS:
        return False
    if outside.sum() < min(SPECK_PIXELS, mask.size / 2):
        return True
    largest = mask == np.bincount(mask[~outside]).argmax()
    others = ~outside & ~largest
    if others.any() and largest.mean() > 0.5:
        enclosed = ndimage.binary_fill_holes(largest) & others
        if enclosed.sum() >= SPECK_PIXELS:  # Such as a class for tissue around a class for polyps.
            return True
    if _corners(largest) < _BACKGROUND_CORNERS or _border(largest).mean() < 0.5:
        return False
    from skimage.morphology import convex_hull_image  # Slow to import, and seldom needed.

    return bool(convex_hull_image(largest)[outside].mean() > _WRAPPED_SHARE)


def background_error(path: Path, colours: np.ndarray, background: str | None) -> SourceError:
    """The refusal, which offers the commonest colour along the border."""
    kinds, counts = np.unique(_border(colours), axis=0, return_counts=True)
    likely = ",".join(f"{value:g}" for value in kinds[counts.argmax()])
    return SourceError(
        f"The background of the mask {path} does not seem to be {background or 'black'}, so most "
        f"of the frame would be a polyp. Name the background, as in --background {likely}, or "
        "save the mask on black. If the polyp does fill the frame, give --background black."
    )


def _corners(region: np.ndarray) -> int:
    return int(region[[0, 0, -1, -1], [0, -1, 0, -1]].sum())


def _border(image: np.ndarray) -> np.ndarray:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
