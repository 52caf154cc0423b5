"""The separate polyps of a mask."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from napari_bptrans.masks.box import Box, bounding_box

MAX_LABEL = 255
SPECK_PIXELS = 20  # A smaller part of a mask is a stray pixel or compression noise, and no polyp.
_SPECK_SHARE = 1e-4  # Of the frame.


def smallest_polyp(shape: tuple[int, ...]) -> float:
    """In pixels, for a model's masks."""
    return max(SPECK_PIXELS, _SPECK_SHARE * shape[0] * shape[1])


def label_components(mask: np.ndarray) -> np.ndarray:
    """A uint8 label for each connected part, the largest first. Any past 255 share the last."""
    labels = np.zeros(mask.shape, np.uint8)
    if (box := bounding_box(mask)) is None:
        return labels
    parts, count = ndimage.label(mask[box.slices], np.ones((3, 3)))
    if count > 1:
        ranks = np.argsort(np.argsort(-np.bincount(parts.ravel())[1:], kind="stable"))
        parts = np.r_[0, (ranks + 1).clip(max=MAX_LABEL)].astype(np.uint8)[parts]
    labels[box.slices] = parts
    return labels


def remove_specks(labels: np.ndarray) -> tuple[np.ndarray, int]:
    """The mask without the specks that lie beside a larger part, and how many there were."""
    if (box := bounding_box(labels)) is None:
        return labels, 0
    parts, _ = ndimage.label(labels[box.slices], np.ones((3, 3)))
    is_speck = np.bincount(parts.ravel()) < SPECK_PIXELS
    is_speck[0] = False
    if is_speck[1:].all() or not is_speck.any():
        return labels, 0
    cleaned = labels.copy()
    cleaned[box.slices][is_speck[parts]] = 0
    return cleaned, int(is_speck.sum())


def without_specks(labels: np.ndarray) -> np.ndarray:
    """A model's labels without any part of a polyp that is under `smallest_polyp`."""
    cleaned = labels.copy()
    for _, box, mask in each_polyp(labels):
        parts, _ = ndimage.label(mask, np.ones((3, 3)))
        is_speck = np.bincount(parts.ravel()) < smallest_polyp(labels.shape)
        cleaned[box.slices][mask & is_speck[parts]] = 0
    return cleaned


def each_polyp(labels: np.ndarray) -> Iterator[tuple[int, Box, np.ndarray]]:
    """Each label that is present, its box, and its binary mask inside that box."""
    if (outer := bounding_box(labels)) is None:
        return
    crop = labels[outer.slices]
    for label, where in enumerate(ndimage.find_objects(crop), start=1):
        if where is not None:
            rows, columns = where
            top, left = outer.top + rows.start, outer.left + columns.start
            box = Box(top, left, outer.top + rows.stop, outer.left + columns.stop)
            yield label, box, crop[where] == label


def part_at(labels: np.ndarray, spot: tuple[int, int]) -> np.ndarray:
    """The connected pixels that share the label at ``spot``; none if that is background."""
    part = np.zeros(labels.shape, bool)
    if labels[spot]:
        same = labels == labels[spot]
        box = bounding_box(same)
        assert box is not None
        parts = ndimage.label(same[box.slices], np.ones((3, 3)))[0]
        part[box.slices] = parts == parts[spot[0] - box.top, spot[1] - box.left]
    return part


def free_label(labels: np.ndarray) -> int:
    """The lowest label that is not in use. If all are, the last is shared."""
    return next((label for label in range(1, MAX_LABEL) if label not in labels), MAX_LABEL)
