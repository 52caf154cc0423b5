"""The key points of the frame on screen, as handles, and the doubtful stretches of its outline."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from napari.layers import Layer, Points, Vectors

from napari_bptrans.errors import ProjectError
from napari_bptrans.masks.dragging import drag_outline
from napari_bptrans.masks.key_points import key_points, outlines
from napari_bptrans.masks.logit_map import LogitMap
from napari_bptrans.project.records import FrameRecord, State
from napari_bptrans.review.canvas import Canvas

_VAGUE = 0.005  # One logit would move the outline by this share of the view.
_DASHES = 120  # Along one outline.


class Handles:
    """The points always follow from the mask, so undo and reopening need not know of them."""

    def __init__(
        self, canvas: Canvas, like: dict[str, Any], ndim: int, on_drag: Callable[[], None]
    ) -> None:
        self._canvas = canvas
        self._on_drag = on_drag
        self.chosen: tuple[int, ...] | None = None  # The labels of the lesion under review.
        self._index = 0
        self._shown = np.empty((0, 2))
        self._is_drawing = False
        self._size = max(max(canvas.stack.shape) / 80, 3)
        self.points = Points(
            ndim=ndim,
            name="Key points",
            size=self._size,
            face_color="white",
            border_color="black",
            **like,
        )
        self.doubts = Vectors(
            np.empty((0, 2, ndim)),
            name="Doubtful outline",
            edge_color="#ff30ff",
            edge_width=self._size / 2,
            vector_style="line",
            opacity=1,
            **like,
        )
        self.points.events.data.connect(self._follow_drag)

    @property
    def layers(self) -> list[Layer]:
        return [self.doubts, self.points]

    def _on_frame(self, points: np.ndarray, time: int) -> np.ndarray:
        return np.insert(points, 0, time, axis=1) if self.points.ndim == 3 else points

    def draw(self, index: int) -> None:
        try:
            record, labels, _ = self._canvas.shown(index)
        except ProjectError:  # The caption says why, and they are drawn once the mask is.
            record, labels = None, np.zeros(self._canvas.stack.shape, np.uint8)
        self._index, self._shown = index, key_points(labels)
        self._is_drawing = True
        try:
            if len(self._shown) or len(self.points.data):
                self.points.selected_data = set()
                self.points.data = self._on_frame(self._shown, index).copy()
            if len(self._shown):
                self.points.face_color = self._colours(labels)
        finally:
            self._is_drawing = False
        self._draw_dashes(*self._doubtful(record, labels))

    def _colours(self, labels: np.ndarray) -> list[str]:
        owners = labels[tuple(np.rint(self._shown).astype(int).T)]
        if not (self.chosen and np.isin(owners, self.chosen).any()):
            return ["white"] * len(owners)
        return ["white" if owner in self.chosen else "dimgray" for owner in owners]

    def draw_box(self, index: int, corners: Sequence[float]) -> None:
        """Show a box that is being dragged, until the next `draw`."""
        self._index, (y0, x0, y1, x1) = index, corners
        starts = np.array([(y0, x0), (y0, x1), (y1, x1), (y1, x0)])
        self._draw_dashes(starts, np.roll(starts, -1, axis=0) - starts)

    def _draw_dashes(self, starts: np.ndarray, steps: np.ndarray) -> None:
        if len(starts) or len(self.doubts.data):
            dashes = self._on_frame(starts, self._index), self._on_frame(steps, 0)
            self.doubts.data = np.stack(dashes, axis=1)

    def _doubtful(
        self, record: FrameRecord | None, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Short dashes, as starts and steps, where a prediction's outline could lie elsewhere."""
        starts, steps = [np.empty((0, 2))], [np.empty((0, 2))]
        prediction = record.prediction if record and record.state == State.PREDICTED else None
        if prediction and prediction.logit_map and labels.any():
            logit_map = LogitMap.decode(prediction.logit_map)
            for outline in outlines(labels > 0):
                corners = outline[:: max(len(outline) // _DASHES, 2)]
                vague = logit_map.vagueness(corners) > _VAGUE
                starts.append(corners[vague])
                steps.append((np.roll(corners, -1, axis=0) - corners)[vague])
        return np.concatenate(starts), np.concatenate(steps)

    def _follow_drag(self, event: Any) -> None:
        if self._is_drawing or event.action not in ("changed", "added", "removed"):
            return
        now = self.points.data[:, -2:]
        if now.shape == self._shown.shape and (now != self._shown).any():
            self._canvas.end_stroke()
            with self._canvas.painting(self._index) as pixels:
                pixels[:] = drag_outline(pixels, self._shown, now)
            self._canvas.end_stroke()
        self._on_drag()
