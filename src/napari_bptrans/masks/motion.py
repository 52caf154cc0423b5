"""How the picture moved between two frames, and how well that explains the second."""

from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage
from skimage.registration import optical_flow_ilk

from napari_bptrans.masks.box import Box
from napari_bptrans.masks.view import crop_resize

SIDE = 96


def texture(frame: np.ndarray, view: Box) -> np.ndarray:
    """A small picture of local contrast. The light travels with the camera, so it is left out."""
    grey = np.log(crop_resize(frame, view, SIDE).mean(2, dtype=np.float32) + 20)
    return (grey - ndimage.gaussian_filter(grey, SIDE / 12)).clip(-0.3, 0.3)


class Motion(NamedTuple):
    """``flow``, 2 x SIDE x SIDE in cells, leads from the second picture back to the first."""

    view: Box
    flow: np.ndarray
    warped: np.ndarray
    second: np.ndarray

    @classmethod
    def between(cls, first: np.ndarray, second: np.ndarray, view: Box) -> Self:
        flow = optical_flow_ilk(second, first, radius=10, num_warp=4)
        cells = np.indices(first.shape) + flow
        warped = ndimage.map_coordinates(first, cells, order=1, mode="nearest")
        return cls(view, flow, warped, second)

    def warp_back(self, points: np.ndarray) -> np.ndarray:
        """Where 2 x h x w points of the second frame were in the first."""
        step = np.divide(self.view.shape, SIDE)[:, None, None]
        cells = (points - self.view.corners[0][:, None, None]) / step - 0.5
        shift = [ndimage.map_coordinates(f, cells, order=1, mode="nearest") for f in self.flow]
        return points + shift * step

    def correlation(self, where: np.ndarray) -> float:
        """The correlation of the warped first picture with the second, over a SIDE x SIDE mask."""
        a, b = (picture[where] - picture[where].mean() for picture in (self.warped, self.second))
        return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-6))
