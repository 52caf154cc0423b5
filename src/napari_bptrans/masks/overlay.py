"""Frames with their polyps outlined, for thumbnails and overlay videos."""

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_bptrans.masks.box import bounding_box
from napari_bptrans.masks.polyps import each_polyp
from napari_bptrans.masks.view import field_of_view

# Cold colours, which stand out on tissue. The viewer's labels use them too.
COLOURS = ((0, 255, 200), (80, 160, 255), (255, 255, 0), (200, 120, 255), (120, 255, 60))
_LEAST_PIXELS = 5


def outlined(frame: np.ndarray, labels: np.ndarray) -> np.ndarray:
    picture = frame.copy()
    width = max(round(max(labels.shape) / 400), 2)
    for label, box, mask in each_polyp(labels):
        edge = mask & ~ndimage.minimum_filter(mask, 2 * width + 1, mode="constant")
        picture[box.slices][edge] = COLOURS[(label - 1) % len(COLOURS)]
    return picture


def thumbnail(frame: np.ndarray, labels: np.ndarray, side: int) -> np.ndarray:
    """The endoscope's view, at most ``side`` pixels across, with its polyps outlined."""
    view = field_of_view(frame).joined(bounding_box(labels)).slices
    small = Image.fromarray(frame[view])
    small.thumbnail((side, side))
    mask = np.array(Image.fromarray(labels[view]).resize(small.size, Image.Resampling.NEAREST))
    scale = small.width / labels[view].shape[1]
    for label, box, _ in each_polyp(labels[view]):
        if min(box.shape) * scale < _LEAST_PIXELS:  # It would be lost from sight.
            top, left = int(box.top * scale), int(box.left * scale)
            mask[top : top + _LEAST_PIXELS, left : left + _LEAST_PIXELS] = label
    return outlined(np.asarray(small), mask)
