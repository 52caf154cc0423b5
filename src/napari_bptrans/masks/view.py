"""Finds the endoscope's picture among a processor's margins, text and side panels."""

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_bptrans.masks import screen
from napari_bptrans.masks.box import Box, bounding_box

_CELLS = 96  # Along the longer side of the thumbnail that is searched.
_SMALL_VIEW = 1 / 8  # Of the frame. A smaller lit patch may be only the lit part of a dark picture.
_SMALLEST_PART = 1 / 3  # Of the largest. A fold's shadow can split the view; an inset is smaller.
_BRIGHT = 48  # Margins are darker than this,
_REDDISH = 5  # and grey, whereas dark tissue keeps more red than this over green or blue.
_COLD = 50  # A drawn panel has more green or blue than this over its red,
_FLAT = 4  # and varies by no more than compression noise.


def field_of_view(frame: np.ndarray) -> Box:
    """The box around the endoscope's picture in an H x W x 3 frame; the whole frame if in doubt.

    It looks at one frame alone, so that a mask never depends on the frames seen before it.
    """
    view, is_small = _search(frame)
    if is_small:  # Its outline is only known to a cell of the whole screen, so search it again.
        inner, _ = _search(frame[view.slices])
        view = Box(*(inner.corners + view.corners[0]).ravel().tolist())
    return view


def _search(frame: np.ndarray) -> tuple[Box, bool]:
    """The view as one thumbnail shows it, and whether that is a small part of the frame."""
    height, width = frame.shape[:2]
    whole = Box(0, 0, height, width)
    step = max(height, width) / _CELLS
    # Rounding could put the last sample on the edge itself.
    rows, columns = (np.arange(step / 2, side - 0.01, step).astype(int) for side in (height, width))
    if step < 1 or min(len(rows), len(columns)) < 8:
        return whole, False
    thumbnail = frame[rows[:, None], columns]
    lit = _tissue(thumbnail)
    lit &= ~screen.drawn_surround(thumbnail, lit)
    # Opening removes text, and cuts the thin bridges between the picture and an inset.
    lit = _large_parts(ndimage.binary_opening(lit, np.ones((3, 3))))
    lit = screen.without_insets_beside(thumbnail, lit)
    lit = screen.without_overlapping_inset(frame, lit, step)
    if (cells := bounding_box(lit)) is None:
        return whole, False
    is_small = cells.shape[0] * cells.shape[1] < _SMALL_VIEW * lit.size
    if is_small and not screen.is_picture(thumbnail, lit):
        return whole, False
    view = Box(
        max(round((cells.top - 0.5) * step), 0),
        max(round((cells.left - 0.5) * step), 0),
        min(round((cells.bottom + 0.5) * step), height),
        min(round((cells.right + 0.5) * step), width),
    )
    return view, is_small


def _large_parts(lit: np.ndarray) -> np.ndarray:
    parts, _ = ndimage.label(lit)
    areas = np.bincount(parts.ravel())
    areas[0] = 0
    return lit & (areas >= _SMALLEST_PART * areas.max())[parts]


def _tissue(thumbnail: np.ndarray) -> np.ndarray:
    """Cells that are neither a dark grey margin nor a flat green or blue panel."""
    red, green, blue = thumbnail.astype(np.int16).transpose(2, 0, 1)
    brightest = np.maximum(np.maximum(red, green), blue)
    lit = (brightest > _BRIGHT) | (red - np.minimum(green, blue) > _REDDISH)
    cold = np.maximum(green, blue) - red > _COLD
    flat = ndimage.maximum_filter(green, 3) - ndimage.minimum_filter(green, 3) <= _FLAT
    # Dye and narrow-band light are cold too, but never as flat as a drawn panel.
    if (cold & flat).sum() > 0.2 * cold.sum():
        lit &= ~cold
    return lit


def view_of(frame: np.ndarray, *, crop: bool) -> Box:
    """The part of a frame that a network is shown."""
    return field_of_view(frame) if crop else Box(0, 0, *frame.shape[:2])


def crop_resize(frame: np.ndarray, region: Box, size: int) -> np.ndarray:
    """A region as a size x size image. Training and inference both resize with this filter."""
    if region.shape == (size, size):
        return frame[region.slices]
    image = Image.fromarray(frame[region.slices])
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=2.0))
