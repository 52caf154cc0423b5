"""The wall beside a polyp: a picture of no polyp from the same scope, for no labelling."""

import numpy as np

from napari_bptrans.masks.box import Box, bounding_box
from napari_bptrans.masks.view import field_of_view

_MARGIN = 0.04  # Of the view, around the polyps.
_LEAST_SIDE = 0.35  # Of the view. A narrower strip would be enlarged into a blur.
_LONGEST = 1.6  # Times the other side.


def wall_beside(image: np.ndarray, mask: np.ndarray) -> Box | None:
    """The middle of the widest strip of the view that holds no polyp, if one is wide enough."""
    polyps, view = bounding_box(mask), field_of_view(image)
    if polyps is None:
        return view
    down, across = (round(_MARGIN * side) for side in view.shape)
    strips = (
        view._replace(bottom=min(polyps.top - down, view.bottom)),
        view._replace(top=max(polyps.bottom + down, view.top)),
        view._replace(right=min(polyps.left - across, view.right)),
        view._replace(left=max(polyps.right + across, view.left)),
    )

    def narrowness(box: Box) -> float:
        return min(box.shape[0] / view.shape[0], box.shape[1] / view.shape[1])

    strip = max(strips, key=narrowness)
    if narrowness(strip) < _LEAST_SIDE:
        return None
    height, width = (min(side, round(_LONGEST * min(strip.shape))) for side in strip.shape)
    top = strip.top + (strip.shape[0] - height) // 2
    left = strip.left + (strip.shape[1] - width) // 2
    return Box(top, left, top + height, left + width)
