"""Tells polyps apart by their colours in a mask, despite smoothed edges and compression.

Functions here take *offsets*: H x W x C colours less the background's, which is therefore 0.
A *fill* is a colour that a polyp was painted in, as against a blend at its edge.
"""

import functools

import numpy as np
from scipy import ndimage

from napari_bptrans.masks.box import bounding_box
from napari_bptrans.masks.polyps import MAX_LABEL, SPECK_PIXELS

JPEG_NOISE = 32  # Ringing beside a full-contrast edge reaches about this.
_SAME_FILL = 0.25  # Colours closer than this share of the mask's contrast are one fill.
_FEW_CLASSES = 8  # Values up to this are class numbers, too coarse to shade an edge with.
_FEW_BLENDS = 2  # So few colours without an interior may be tiny polyps. More are a smoothed edge.
_RING_CLOSURE = 0.9  # The share of an object's outline that a ring covers, allowing small gaps.
_VOID_INDEX = 255
_VOC_VOID = (224, 224, 192)  # The colour of that index in Pascal VOC's palette.


def label_colours(offsets: np.ndarray, *, is_jpeg: bool) -> np.ndarray:
    """A uint8 label for each fill where there are several, and else bool."""
    contrast = _magnitude(offsets)
    if offsets.dtype.kind == "f" and (contrast % 1).any():  # Probabilities.
        return contrast > contrast.max() / 2
    if (box := bounding_box(contrast > (JPEG_NOISE if is_jpeg else 0))) is None:
        return np.zeros(contrast.shape, bool)
    crop = offsets[box.slices]
    labels = _label_blended(crop, is_jpeg=True) if is_jpeg else _label_lossless(crop)
    mask = np.zeros(contrast.shape, labels.dtype)
    mask[box.slices] = labels
    return mask


def without_void(
    offsets: np.ndarray, ground: np.ndarray, palette: dict[int, np.ndarray]
) -> np.ndarray:
    """Drop the ring of 255 that Pascal VOC draws around objects, which belongs to no class."""
    drawn = _magnitude(offsets) > 0
    void = _has_colour(offsets, _VOC_VOID - ground)
    if not void.any() or not (drawn & ~void).any():
        # White is also what most polyps are painted in, so here the shape must be a ring's.
        void = _has_colour(offsets, palette.get(_VOID_INDEX, _VOID_INDEX) - ground)
        if drawn.all() or not _is_ring(void, drawn & ~void):
            return offsets
        if len(np.unique(offsets[drawn & ~void], axis=0)) > _FEW_CLASSES:
            return offsets  # Those are shades beside a white polyp, and no classes.
    return offsets * ~void[..., None]


def _has_colour(offsets: np.ndarray, colour: np.ndarray) -> np.ndarray:
    return functools.reduce(np.logical_and, np.moveaxis(offsets == colour, 2, 0))


def _is_ring(ring: np.ndarray, objects: np.ndarray) -> bool:
    """Whether it parts the objects from the background, and is thinner than they are."""
    if not (ring.any() and objects.any()):
        return False
    around = ndimage.binary_dilation(objects) & ~objects
    return bool(ring[around].mean() > _RING_CLOSURE and _thickness(ring) < _thickness(objects))


def _thickness(region: np.ndarray) -> float:
    """The radius of the largest disc that fits, inside the frame."""
    return float(ndimage.distance_transform_edt(np.pad(region, 1)).max())


def _label_lossless(offsets: np.ndarray) -> np.ndarray:
    contrast = _magnitude(offsets)
    inside = contrast > 0
    colours = offsets[inside]
    if (colours == colours[0]).all():
        return inside
    kinds, which = np.unique(colours, axis=0, return_inverse=True)
    has_interior = np.bincount(which, _is_flat(offsets, 3, 0)[inside]) > 0
    is_smoothed = (~has_interior).sum() > _FEW_BLENDS or (
        ~has_interior[which]
    ).sum() >= SPECK_PIXELS
    if (is_smoothed and contrast.max() > _FEW_CLASSES) or len(kinds) > MAX_LABEL:
        return _label_blended(offsets, is_jpeg=False)
    if offsets.shape[2] == 1 and kinds.min() > 0 and kinds.max() < MAX_LABEL:
        return contrast.astype(np.uint8)  # The file's own label values.
    labels = np.zeros(inside.shape, np.uint8)
    labels[inside] = which + 1
    return labels


def _label_blended(offsets: np.ndarray, *, is_jpeg: bool) -> np.ndarray:
    """A pixel belongs to the nearest fill in the picture if it has half of that fill's strength."""
    offsets = offsets.astype(np.float32)
    contrast = _magnitude(offsets)
    peak = contrast.max()
    strongest = offsets.reshape(contrast.size, -1)[contrast.argmax()]
    tolerance = _SAME_FILL * peak
    coloured = contrast > tolerance
    if (coloured & (_magnitude(offsets - strongest) > tolerance)).sum() < SPECK_PIXELS:
        return contrast > peak / 2  # No room for a second fill. This is most masks, and is quick.
    flat = _is_flat(offsets, 5, JPEG_NOISE) if is_jpeg else _is_flat(offsets, 3, 0)
    fills, interiors = _find_fills(offsets, coloured & flat, tolerance)
    if len(fills) < 2:
        strength = np.abs(fills).max() if len(fills) else peak
        return contrast > strength / 2
    _, (rows, columns) = ndimage.distance_transform_edt(interiors == 0, return_indices=True)
    nearest = interiors[rows, columns]
    # Summed over channels, the blend where red touches green is as strong as either.
    inside = np.abs(offsets).sum(axis=2) > np.abs(fills).sum(axis=1)[nearest - 1] / 2
    return nearest * inside


def _find_fills(
    offsets: np.ndarray, candidates: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The fills, the commonest first, and a label image of the candidates that have each."""
    fills: list[np.ndarray] = []
    interiors = np.zeros(candidates.shape, np.uint8)
    while candidates.any() and len(fills) < MAX_LABEL:
        kinds, counts = np.unique(offsets[candidates], axis=0, return_counts=True)
        fill = kinds[counts.argmax()]
        interior = candidates & (_magnitude(offsets - fill) <= tolerance)
        candidates = candidates & ~interior
        if interior.sum() >= SPECK_PIXELS:
            fills.append(fill)
            interiors[interior] = len(fills)
    return np.array(fills), interiors


def _is_flat(offsets: np.ndarray, size: int, ripple: float) -> np.ndarray:
    """Where no channel varies by more than ``ripple`` in a square of ``size``."""
    window = (size, size, 1)
    highest = ndimage.maximum_filter(offsets, window, mode="constant")
    return _magnitude(highest - ndimage.minimum_filter(offsets, window, mode="constant")) <= ripple


def _magnitude(offsets: np.ndarray) -> np.ndarray:
    # NumPy's max over a last axis of three is many times slower than this.
    return functools.reduce(np.maximum, np.moveaxis(np.abs(offsets), 2, 0))
