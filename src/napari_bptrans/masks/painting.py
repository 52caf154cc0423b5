"""Which polyp a brush stroke belongs to."""

import numpy as np
from scipy import ndimage

from napari_bptrans.masks.box import bounding_box
from napari_bptrans.masks.polyps import free_label


def label_for(labels: np.ndarray, stroke: np.ndarray, reach: int) -> int:
    """The label of the polyp nearest to a binary stroke; a free one if none is within ``reach``."""
    if (box := bounding_box(stroke)) is not None:
        rows = slice(max(box.top - reach, 0), box.bottom + reach)
        columns = slice(max(box.left - reach, 0), box.right + reach)
        around = labels[rows, columns]
        if around.any():
            distances = ndimage.distance_transform_edt(~stroke[rows, columns])[around > 0]
            if distances.min() <= reach:
                return int(around[around > 0][distances.argmin()])
    return free_label(labels)
