"""Gives each stroke the label of the polyp that it touches, or a new one."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.layers import Labels

from napari_bptrans.errors import ProjectError
from napari_bptrans.masks.painting import label_for
from napari_bptrans.masks.polyps import free_label
from napari_bptrans.review.canvas import Canvas

_DRAWING_MODES = ("paint", "polygon", "fill")


class BrushLabels:
    """``is_automatic`` ends when the user chooses a label in napari's own way."""

    def __init__(self, layer: Labels, canvas: Canvas, index: Callable[[], int]) -> None:
        self._layer, self._canvas, self._index = layer, canvas, index
        self.is_automatic = True
        self._before: tuple[int, np.ndarray] | None = None  # The frame that was pressed on.
        layer.events.selected_label.connect(self._chosen_by_user)
        # napari's own key for a new label needs an array.
        layer.bind_key("M", lambda _: self._choose_new(), overwrite=True)

    def _chosen_by_user(self) -> None:
        self.is_automatic = False

    def _choose_new(self) -> None:
        self._layer.selected_label = free_label(self._canvas.labels(self._index()))
        self.is_automatic = False

    def _select(self, label: int) -> None:
        self._layer.selected_label = label
        self.is_automatic = True

    @property
    def _reach(self) -> int:
        return int(self._layer.brush_size)

    def press(self, event: Any) -> None:
        """Guess from the first spot, so that the stroke has its colour as it is drawn."""
        self._before = None
        if not self.is_automatic or self._layer.mode not in _DRAWING_MODES:
            return
        try:
            labels = self._canvas.labels(self._index()).copy()
        except ProjectError:  # The caption says why, and the stroke is not taken.
            return
        spot = np.rint(self._layer.world_to_data(event.position)[-2:]).astype(int)
        pressed = np.zeros(labels.shape, bool)
        pressed[tuple(spot.clip(0, np.subtract(labels.shape, 1)))] = True
        self._select(label_for(labels, pressed, self._reach))
        self._before = self._index(), labels

    def release(self) -> None:
        """A stroke that began apart and has reached a polyp is part of that polyp."""
        if self._before is None:
            return
        (index, before), self._before = self._before, None
        guess = self._layer.selected_label
        if guess in before:
            return
        stroke = self._canvas.labels(index) == guess
        if (label := label_for(before, stroke, self._reach)) != guess:
            with self._canvas.painting(index) as pixels:
                pixels[stroke] = label
            self._select(label)
            self._layer.refresh()
