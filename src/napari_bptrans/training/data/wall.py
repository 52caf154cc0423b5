"""The wall beside a polyp: a true "no polyp" example from the same scope, for no labelling."""

from dataclasses import dataclass

import numpy as np

from napari_bptrans.masks.box import Box, bounding_box
from napari_bptrans.masks.view import field_of_view
from napari_bptrans.sources.dataset import Example

_MARGIN = 0.04  # Of the view, around the polyps.
_LEAST_SIDE = 0.35  # Of the view. A narrower strip would be enlarged into a blur.
_LONGEST = 1.6  # Times the other side.


@dataclass(frozen=True)
class WallBeside:
    """The widest strip of a frame's view that holds no polyp; the whole frame if none is wide."""

    example: Example

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        image, mask = self.example.read()
        polyps, view = bounding_box(mask), field_of_view(image)
        if polyps is None:
            return image, mask
        down, across = (round(_MARGIN * side) for side in view.shape)
        strips = (
            view._replace(bottom=polyps.top - down),
            view._replace(top=polyps.bottom + down),
            view._replace(right=polyps.left - across),
            view._replace(left=polyps.right + across),
        )
        strip = max(strips, key=lambda box: min(np.divide(box.shape, view.shape)))
        if min(np.divide(strip.shape, view.shape)) < _LEAST_SIDE:
            return image, mask
        height, width = np.minimum(strip.shape, round(_LONGEST * min(strip.shape))).tolist()
        top = strip.top + (strip.shape[0] - height) // 2
        left = strip.left + (strip.shape[1] - width) // 2
        crop = Box(top, left, top + height, left + width)
        return image[crop.slices], mask[crop.slices]
