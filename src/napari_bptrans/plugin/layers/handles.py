"""The key points of the frame on screen, as handles, and the doubtful stretches of its outline."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Layer, Points, Vectors
from qtpy.QtCore import QObject, Qt, Signal
from qtpy.QtWidgets import QApplication

from napari_bptrans.errors import ProjectError
from napari_bptrans.masks.dragging import drag_outline
from napari_bptrans.masks.key_points import key_points, outlines
from napari_bptrans.masks.logit_map import LogitMap
from napari_bptrans.project.records import State
from napari_bptrans.review.canvas import Canvas, Shown

_VAGUE = 0.005  # One logit would move the outline by this share of the view.
_DASHES = 120  # Along one outline.


class _Tracing(NamedTuple):
    """Key points with their polyps' labels, and dashes where a prediction could lie elsewhere."""

    points: np.ndarray
    owners: np.ndarray
    dash_starts: np.ndarray
    dash_steps: np.ndarray


def _trace(shown: Shown | None) -> _Tracing:
    nowhere = np.empty((0, 2))
    if shown is None or not shown.labels.any():
        return _Tracing(nowhere, np.empty(0), nowhere, nowhere)
    record, labels, _ = shown
    starts, steps = [nowhere], [nowhere]
    if record.state == State.PREDICTED and record.prediction and record.prediction.logit_map:
        logit_map = LogitMap.decode(record.prediction.logit_map)
        for outline in outlines(labels > 0):
            corners = outline[:: max(len(outline) // _DASHES, 2)]
            vague = logit_map.vagueness(corners) > _VAGUE
            starts.append(corners[vague])
            steps.append((np.roll(corners, -1, axis=0) - corners)[vague])
    points = key_points(labels)
    owners = labels[tuple(np.rint(points).astype(int).T)]
    return _Tracing(points, owners, np.concatenate(starts), np.concatenate(steps))


class Handles(QObject):
    """The points always follow from the mask, so undo and reopening need not know of them."""

    _traced = Signal(int, object, object)

    def __init__(
        self,
        canvas: Canvas,
        like: dict[str, Any],
        ndim: int,
        on_drag: Callable[[], None],
        spare: Handles | None = None,
    ) -> None:
        super().__init__()
        self._canvas = canvas
        self._tracer = ThreadPoolExecutor(1)
        self._wanted: tuple[int, Shown | None] | None = None
        self._traced.connect(self._show, Qt.ConnectionType.QueuedConnection)
        self._on_drag = on_drag
        self.chosen: tuple[int, ...] | None = None  # The labels of the lesion under review.
        self._index = 0
        self._shown = np.empty((0, 2))
        self._is_drawing = False
        if spare:
            self.points: Points = spare.points
            self.doubts: Vectors = spare.doubts
            self.points.data, self.doubts.data = np.empty((0, ndim)), np.empty((0, 2, ndim))
        else:
            self.points = Points(
                ndim=ndim, name="Key points", face_color="white", border_color="black", **like
            )
            self.doubts = Vectors(
                np.empty((0, 2, ndim)),
                name="Doubtful outline",
                edge_color="#ff30ff",
                vector_style="line",
                opacity=1,
                **like,
            )
        size = max(max(canvas.stack.shape) / 110, 3)
        self.points.current_size, self.doubts.edge_width = size, size / 2
        self.points.events.data.connect(self._follow_drag)

    def close(self) -> None:
        self._wanted = None
        self.points.events.data.disconnect(self._follow_drag)

    @property
    def layers(self) -> list[Layer]:
        return [self.doubts, self.points]

    def _on_frame(self, points: np.ndarray, time: int) -> np.ndarray:
        return np.insert(points, 0, time, axis=1) if self.points.ndim == 3 else points

    def _seen(self, index: int) -> Shown | None:
        try:
            return self._canvas.shown(index)
        except ProjectError:  # The caption says why, and they are drawn once the mask is.
            return None

    def draw(self, index: int) -> None:
        """They are traced on another thread, and appear if the mask is still the same."""
        self._wanted = index, (shown := self._seen(index))
        tracing = self._tracer.submit(_trace, shown)
        tracing.add_done_callback(lambda done: self._traced.emit(index, shown, done))

    def _show(self, index: int, shown: Shown | None, traced: Future[_Tracing]) -> None:
        if self._wanted is None or self._wanted[1] is not shown or self._wanted[0] != index:
            return
        if QApplication.mouseButtons() != Qt.MouseButton.NoButton or self._seen(index) is not shown:
            self._on_drag()  # Not under a dragging hand, so ask again.
            return
        tracing = traced.result()
        self._index, self._shown = index, tracing.points
        self._is_drawing = True
        try:
            if len(self._shown) or len(self.points.data):
                self.points.selected_data = set()
                self.points.data = self._on_frame(self._shown, index).copy()
            colours = self._colours(tracing.owners)
            if "dimgray" in colours or (self.points.face_color < 1).any():
                self.points.face_color = colours
        finally:
            self._is_drawing = False
        self._draw_dashes(tracing.dash_starts, tracing.dash_steps)

    def _colours(self, owners: np.ndarray) -> list[str]:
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
