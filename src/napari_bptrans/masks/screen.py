"""Tells the endoscope's picture from what else a screen shows: a drawn surround, and insets.

The masks and boxes here are in the cells of a thumbnail.
"""

import numpy as np
from scipy import ndimage

from napari_bptrans.masks.box import bounding_box

_SAME_COLOUR = 8  # Compression moves a drawn colour by no more than this.
_FLAT_AREA = 0.01  # Of the screen. So much of exactly one colour may be drawn.
_PANEL_AREA = 0.1  # A smaller panel is passed over like any small inset.
_BORDER = 0.4  # A background holds more than this of the screen's border,
_RECTANGLE = 0.9  # and a panel more than this of its own box.
_EDGE = 32  # A picture ends in a jump of more than this, whereas glare and shadow fade.
_SQUAREST = 0.65  # A picture's shorter side is at least this share of its longer one,
_FILL = 0.6  # and it lights this much of its box: a disc lights 0.79, less its lumen.
_SMALLEST_SIDE = 8  # Cells. Anything smaller may be a letter or an icon.
_WIDEST_VIEW = 4 / 3  # An outline from square to this wide is taken for one view.
_CORNER = 0.08  # An outline whose height suddenly grows by this share has met another picture.
_LARGEST_INSET = 0.4  # Of all that is lit,
_TALLEST_INSET = 0.75  # and of its height. Anything more may be the view itself.
_SEAM_ROWS = 0.75  # Along this much of an inset's inner edge the colour jumps,
_SEAM = 12  # by this much more than the tissue's own grain.


def drawn_surround(thumbnail: np.ndarray, lit: np.ndarray) -> np.ndarray:
    """The cells of a white, grey or coloured background or panel, which would pass for lit."""
    pixels, drawn = thumbnail.astype(np.int16), np.zeros_like(lit)
    codes = thumbnail.astype(np.int32) @ (1 << 16, 1 << 8, 1)
    is_flat = lit & (codes == np.roll(codes, 1, 0)) & (codes == np.roll(codes, 1, 1))
    _, first, counts = np.unique(codes[is_flat], return_index=True, return_counts=True)
    colours = list(pixels[is_flat][first[counts > _FLAT_AREA * lit.size]])
    if _border(lit).mean() > _BORDER:  # Analogue noise leaves no two cells of a background equal.
        colours.append(np.median(_border(pixels), axis=0))
    for colour in colours:
        distance = np.abs(pixels - colour).max(2)
        same = lit & (distance <= _SAME_COLOUR)
        rim = ndimage.binary_dilation(same) & ~same
        if rim.any() and np.median(distance[rim]) > _EDGE and _is_background_or_panel(same):
            drawn |= same
    return drawn


def _border(cells: np.ndarray) -> np.ndarray:
    return np.concatenate([cells[0], cells[-1], cells[:, 0], cells[:, -1]])


def _is_background_or_panel(same: np.ndarray) -> bool:
    """Glare is flat too, but it is neither all round the screen nor a large rectangle."""
    if _border(same).mean() > _BORDER:
        return True
    filled = ndimage.binary_opening(ndimage.binary_fill_holes(same))
    box = bounding_box(filled)
    if box is None or filled.mean() < _PANEL_AREA:
        return False
    return filled[box.slices].mean() > _RECTANGLE


def is_picture(thumbnail: np.ndarray, part: np.ndarray) -> bool:
    """Whether lit cells have a whole picture's shape and edge, which a lit fold has not."""
    box = bounding_box(part)
    if box is None or min(box.shape) < max(_SMALLEST_SIDE, _SQUAREST * max(box.shape)):
        return False
    filled = ndimage.binary_fill_holes(part)
    rim = filled & ~ndimage.binary_erosion(filled, border_value=1)
    if filled[box.slices].mean() < _FILL or not rim.any():
        return False
    return np.median(ndimage.morphological_gradient(thumbnail[..., 0], 3)[rim]) > _EDGE


def without_insets_beside(thumbnail: np.ndarray, lit: np.ndarray) -> np.ndarray:
    """If the largest lit part is a whole picture, only the parts that reach into its box."""
    parts, count = ndimage.label(lit)
    if count < 2:
        return lit
    boxes = ndimage.find_objects(parts)
    main = int(np.argmax([parts[box].size for box in boxes]))
    if not is_picture(thumbnail, parts == main + 1):
        return lit
    return lit & np.isin(parts, parts[boxes[main]])


def without_overlapping_inset(frame: np.ndarray, lit: np.ndarray, step: float) -> np.ndarray:
    """Cuts off a second picture that sticks out of the main one. ``step`` is a cell's side."""
    height, width = lit.any(1).sum(), lit.any(0).sum()
    kept = lit.copy()
    if width > _WIDEST_VIEW * height:
        kept &= _main_columns(frame, lit, step)
    if height > width or not np.array_equal(kept, lit):
        kept &= _main_columns(frame.swapaxes(0, 1), lit.T, step)[:, None]
    return kept


def _main_columns(frame: np.ndarray, lit: np.ndarray, step: float) -> np.ndarray:
    count = lit.shape[1]
    frame = frame[:, : round(count * step)]  # Whole cells, so that they still fit when mirrored.
    left, right = (_end_of_inset(frame[:, ::way], lit[:, ::way], step) for way in (1, -1))
    return np.isin(np.arange(count), range(left, count - right))


def _end_of_inset(frame: np.ndarray, lit: np.ndarray, step: float) -> int:
    """The column where the main picture starts, if another sticks out on its left; else 0."""
    tops, bottoms = lit.argmax(0), len(lit) - lit[::-1].argmax(0)
    heights = (bottoms - tops) * lit.any(0)
    tallest = np.maximum.accumulate(heights)
    # Four columns that grow no taller, and then a rise. A view's own corners rise from the start.
    is_level = tallest[3:-3] - tallest[:-6] <= 1
    rises = tallest[6:] - tallest[3:-3] > _CORNER * tallest[-1]
    for last in np.flatnonzero(is_level & rises)[::-1] + 3:
        start = int(last + (tallest[last:] > tallest[last] + 1).argmax())
        is_low = _SMALLEST_SIDE <= tallest[last] < _TALLEST_INSET * lit.any(1).sum()
        is_wide = np.count_nonzero(heights[:start]) >= _SMALLEST_SIDE
        if not (is_low and is_wide) or lit[:, :start].sum() > _LARGEST_INSET * lit.sum():
            continue
        # A blanked-out corner leaves the same outline, but no seam inside the picture.
        column = heights[:last].argmax()
        shares = np.linspace(0.2, 0.8, 32)  # Not the inset's own cut corners.
        rows = ((tops[column] + shares * heights[column]) * step).astype(int)
        # Where the two only touch, the seam lies before the rise, past the view's cut corner.
        first, middle = max(start - _SMALLEST_SIDE, 0), (start + np.flatnonzero(heights)[-1]) / 2
        seam = _seam(frame[rows, round(first * step) : round(middle * step)])
        if seam is not None:
            return min(start, first + round(seam / step))
    return 0


def _seam(strip: np.ndarray) -> int | None:
    """The column at which the colour jumps in nearly every row, if there is one."""
    jumps = np.abs(strip[:, 2:].astype(np.int16) - strip[:, :-2]).max(2)
    strengths = np.quantile(jumps, 1 - _SEAM_ROWS, axis=0)
    return int(strengths.argmax()) if strengths.max() > _SEAM + np.median(jumps) else None
