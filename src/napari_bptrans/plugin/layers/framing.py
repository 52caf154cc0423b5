"""Keeps the endoscope's picture as large as the canvas, until the user pans or zooms."""

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import QTimer

from napari_bptrans.masks.box import Box

_SAME_VIEW = 0.95  # The IoU above which a wider view is not worth moving the picture for.


class Framing:
    """It does nothing until `fit` is called. Zooming with the wheel moves the centre too."""

    def __init__(self, viewer: ViewerModel, image: Image) -> None:
        self._canvas, self._camera, self._image = viewer.canvas, viewer.scene.camera, image
        self.box: Box | None = None
        self._centre = np.zeros(2)
        self._canvas.events.size.connect(self._resized)

    @property
    def is_fitted(self) -> bool:
        return self.box is not None and np.allclose(self._centre, self._camera.center[1:], atol=0.5)

    def fit(self, box: Box) -> None:
        time = (0,) * (self._image.ndim - 2)
        start, end = (np.array(self._image.data_to_world((*time, *x))[-2:]) for x in box.corners)
        self.box, self._centre = box, (start + end - 1) / 2
        self._camera.center = tuple(self._centre)
        self._camera.zoom = float(np.min(self._canvas.size / np.abs(end - start)))

    def widen(self, box: Box) -> None:
        """Take in another frame's view, since a dark frame hides part of its own."""
        if self.box and self.is_fitted and self.box.iou(wider := self.box.joined(box)) < _SAME_VIEW:
            self.fit(wider)

    def _resized(self) -> None:
        QTimer.singleShot(0, self._fit_again)  # napari sets a zoom of its own after this event.

    def _fit_again(self) -> None:
        if self.box and self.is_fitted:
            self.fit(self.box)

    def close(self) -> None:
        self.box = None
        self._canvas.events.size.disconnect(self._resized)
