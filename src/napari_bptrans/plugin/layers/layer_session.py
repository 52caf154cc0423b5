"""One image layer's masks and key points in the viewer, kept in step with the project."""

from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import CyclicLabelColormap
from qtpy.QtCore import QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QApplication

from napari_bptrans.errors import BPTransError, ProjectError, SourceError
from napari_bptrans.masks.overlay import COLOURS
from napari_bptrans.masks.view import field_of_view
from napari_bptrans.plugin.layers.brush_labels import BrushLabels
from napari_bptrans.plugin.layers.framing import Framing
from napari_bptrans.plugin.layers.handles import Handles
from napari_bptrans.plugin.layers.placement import TRANSFORMS, covering_image, placement
from napari_bptrans.plugin.layers.seeking import Seeker
from napari_bptrans.plugin.layers.stacks import FrameStack, MaskStack
from napari_bptrans.project.records import TO_CORRECT, FrameId, FrameRecord, State
from napari_bptrans.review.canvas import Canvas
from napari_bptrans.review.editor import Editor
from napari_bptrans.review.source_stack import SourceStack

_SETTLE_MS = 40  # Key points wait until stepping or painting pauses.
_PATIENCE_SECONDS = 0.4  # For the store, before a frame is shown without its mask for now.


class LayerSession(QObject):
    """``changed`` fires when the frame on screen, or anything about the stack, is different.

    ``interrupted`` fires when the user clicks on the picture, judges it, or goes to a frame.
    It takes over the layers of a ``spare`` one that is closed, since napari is slow to add layers.
    """

    changed = Signal()
    interrupted = Signal()
    undo_pressed = Signal()
    redo_pressed = Signal()

    def __init__(
        self,
        viewer: ViewerModel,
        image: Image,
        stack: SourceStack,
        editor: Editor,
        spare: LayerSession | None = None,
    ) -> None:
        super().__init__()
        self.image = image
        self.stack = stack
        self.played_from: int | None = None  # While a loop plays: the frame that it began on.
        self._shown_revision = stack.revision
        self.is_covered = False  # By the grid.
        self.framing = Framing(viewer, image)
        self._seeker = Seeker(self._prepare, self._show_frame)
        self.canvas = Canvas(stack, editor, _PATIENCE_SECONDS)
        self._dims, self._layer_list, self._grid = viewer.dims, viewer.layers, viewer.canvas.grid
        self._unshown: deque[list[int]] = deque()  # Indices that have changed in the store.
        self._settled = QTimer(self)
        self._settled.setSingleShot(True)
        self._settled.setInterval(_SETTLE_MS)
        self._settled.timeout.connect(self._draw_handles)
        self.masks = MaskStack(self.canvas, has_time=image.ndim == 3, on_write=self._settle_soon)
        self.labels: Labels = spare.labels if spare else self._make_labels()
        self._take_labels()
        self.brush = BrushLabels(self.labels, self.canvas, lambda: self.index)
        self.handles: Handles = Handles(
            self.canvas,
            placement(image),
            image.ndim,
            self.show_edit,
            spare.handles if spare else None,
        )
        self._last_index = self.index
        self._keyed = [self.labels, *self.handles.layers, image]
        for layer in self._keyed:
            layer.bind_key("Control-Z", lambda _: self.undo_pressed.emit(), overwrite=True)
            layer.bind_key("Control-Shift-Z", lambda _: self.redo_pressed.emit(), overwrite=True)
        for layer in (self.labels, self.handles.points):
            layer.mouse_drag_callbacks.insert(0, self._pressed)
        self._dims.events.point.connect(self._moved)
        for name in TRANSFORMS:
            getattr(image.events, name).connect(self._follow_image)
        self.show_layers()

    def _make_labels(self) -> Labels:
        colours = [(0, 0, 0, 0), *((r / 255, g / 255, b / 255, 1) for r, g, b in COLOURS)]
        return Labels(
            self.masks,
            colormap=CyclicLabelColormap(colors=colours),
            opacity=0.3,
            **placement(self.image),
        )

    def _take_labels(self) -> None:
        labels = self.labels
        if labels.data is not self.masks:
            labels.data = self.masks
        labels.name = f"{self.image.name} polyps"
        labels.brush_size = max(max(self.stack.shape) // 40, 4)
        # napari's history knows pixels, but not states, marks or replaced predictions.
        labels.undo, labels.redo = self.undo_pressed.emit, self.redo_pressed.emit
        labels.events.paint.connect(self._end_stroke)
        labels.events.visible.connect(self._settle_soon)
        labels.events.n_edit_dimensions.connect(self._keep_to_one_frame)

    @property
    def layers(self) -> list[Layer]:
        return [self.labels, *self.handles.layers]

    def show_layers(self) -> None:
        """Put the image in sight under our layers, ready for painting."""
        for layer in self.layers:
            if layer not in self._layer_list:
                self._layer_list.append(layer)
        for layer in (self.image, self.labels):
            if not layer.visible:  # Setting it also changes the layer's tool.
                layer.visible = True
        if covering_image(self._layer_list, self.image):
            for layer in (self.image, *self.layers):
                self._layer_list.move(self._layer_list.index(layer), len(self._layer_list))
        self._layer_list.selection.active = self.labels
        self._settle_soon()

    def _time(self) -> int:
        if not self.masks.has_time:
            return 0
        return round(self.image.world_to_data(self._dims.point[-3:])[0])

    @property
    def index(self) -> int:
        """The frame on screen, or the nearest if the viewer has gone past the stack's end."""
        return int(np.clip(self._time(), 0, len(self.stack) - 1))

    @property
    def judged_index(self) -> int:
        """A verdict during a loop is on the lesion that was played, whichever frame is showing."""
        return self.index if self.played_from is None else self.played_from

    @property
    def key(self) -> FrameId:
        return self.stack.key(self.index)

    def why_out_of_sight(self) -> str:
        """Empty if the user is looking at the frame at `index`."""
        if self.is_covered:
            return "The grid covers the picture. Press T to go back to it."
        if not self.image.visible:
            return f"The layer {self.image.name} is hidden. Show it first."
        if not self._grid.enabled and (cover := covering_image(self._layer_list, self.image)):
            return (
                f"The layer {cover.name} covers {self.image.name}. To work on it, press Review "
                "this layer; or else hide it."
            )
        if self._time() != self.index:
            return f"{self.image.name} has no frame here. Go back to one of its frames."
        return ""

    def shows_any(self, keys: list[FrameId]) -> bool:
        if self.is_covered:  # The grid turns to them.
            return self.stack.index(keys[0]) is not None
        return self.key in keys and not self.why_out_of_sight()

    def seen_record(self) -> FrameRecord:
        """The frame that the user is looking at. Nobody may judge one that is not in sight."""
        if reason := self.why_out_of_sight():
            raise BPTransError(f"Nothing was changed. {reason}")
        self.interrupted.emit()
        self.canvas.end_stroke()
        record = self.canvas.shown(self.index).record
        if self.index in self.masks.blank:
            raise BPTransError("Nothing was changed, since this frame's mask was not yet shown.")
        return record

    def caption(self) -> str:
        """The frame on screen and its state."""
        place = self.stack.place(self.index)
        try:
            record, _, problem = self.canvas.shown(self.index)
        except ProjectError as error:
            return f"{place}: {error}"
        if problem:
            return problem
        parts = [f"{place}: {TO_CORRECT if record.is_to_correct else record.state}"]
        if record.reviewer:
            parts[0] += f" by {record.reviewer}"
        if record.state not in (State.UNSEEN, State.UNUSABLE) and not record.has_polyp:
            parts.append("no polyp")
        if record.prediction and record.state == State.PREDICTED:
            parts.append(f"confidence {record.prediction.confidence:.2f}")
        if not self.labels.visible:
            parts.append("MASKS HIDDEN: press V")
        return ", ".join(parts)

    def go_to(self, index: int) -> None:
        self.interrupted.emit()
        if self.masks.has_time:
            self._seeker.go_to(min(max(index, 0), len(self.stack) - 1))

    def seek(self, index: int) -> None:
        """Go to a frame as soon as it is decoded, without waiting for that."""
        if self.masks.has_time:
            self._seeker.seek(index)

    def stay(self) -> None:
        """On the frame that is on screen, whatever was sought."""
        self._seeker.cancel()
        self._settle_soon()

    def _prepare(self, index: int) -> None:
        if isinstance(self.image.data, FrameStack):
            self.image.data.prepare(index)
        self.canvas.read_ahead(index)

    def _show_frame(self, index: int) -> None:
        self._dims.set_point(self._dims.ndim - 3, self.image.data_to_world((index, 0, 0))[0])

    def pixels(self) -> np.ndarray:
        """The frame on screen, at its own size."""
        if isinstance(self.image.data, FrameStack):
            return self.image.data.pixels(self.index)
        return self.stack.frames[self.index]

    def fit_picture(self) -> None:
        """Fill the canvas with the endoscope's view."""
        with suppress(SourceError):  # The layer has said why it is black.
            self.framing.fit(field_of_view(self.pixels()))

    def point_out(self, labels: tuple[int, ...] | None) -> None:
        """Dim the key points of all polyps but the one with these labels."""
        if labels != self.handles.chosen:
            self.handles.chosen = labels
            self._settle_soon()

    def show_edit(self) -> None:
        """Redraw after the mask was changed other than by napari's own painting."""
        self.labels.refresh()
        self._settle_soon()
        self.changed.emit()

    def read_changes(self) -> None:
        """Safe on any thread."""
        if changed := self.stack.refresh():
            self._unshown.append(changed)

    def show_changes(self) -> None:
        changed: list[int] = []
        while self._unshown:
            changed += self._unshown.popleft()
        self.canvas.forget(changed)
        if self.index in changed or self.index in self.masks.blank:
            self.masks.blank.clear()
            self.show_edit()
        elif changed or self._shown_revision != self.stack.revision:  # A verdict changes no frame.
            self._shown_revision = self.stack.revision
            self.changed.emit()

    def _pressed(self, _: Layer, event: Any) -> None:
        self.interrupted.emit()
        self.stay()
        self.canvas.end_stroke()
        self.brush.press(event)

    def _end_stroke(self) -> None:
        self.brush.release()
        self.canvas.end_stroke()

    def _keep_to_one_frame(self) -> None:
        if self.labels.n_edit_dimensions != 2:
            self.labels.n_edit_dimensions = 2

    def _follow_image(self, event: Any) -> None:
        for layer in self.layers:
            setattr(layer, event.type, placement(self.image)[event.type])

    def _moved(self) -> None:
        if self.index != self._last_index:
            is_another = self.stack.source(self.index) is not self.stack.source(self._last_index)
            self._last_index = self.index
            if is_another and self.framing.box:
                self.fit_picture()
            self.canvas.end_stroke()
            self.canvas.editor.end_run()
        self._settle_soon()
        self.changed.emit()

    def _settle_soon(self) -> None:
        self._settled.start()

    def _draw_handles(self) -> None:
        if self.played_from is not None:
            return
        if QApplication.mouseButtons() != Qt.MouseButton.NoButton:  # Not under a dragging hand.
            self._settle_soon()
            return
        if self.framing.is_fitted:
            with suppress(SourceError):
                self.framing.widen(field_of_view(self.pixels()))
        self.handles.draw(self.index)
        self.changed.emit()

    def close(self) -> None:
        """Leave the viewer. Strokes that are not saved yet stay with the editor."""
        self._dims.events.point.disconnect(self._moved)
        for name in TRANSFORMS:
            getattr(self.image.events, name).disconnect(self._follow_image)
        for layer in self._keyed:
            layer.bind_key("Control-Z", None, overwrite=True)
            layer.bind_key("Control-Shift-Z", None, overwrite=True)
        self.interrupted.emit()
        self._seeker.cancel()
        self._settled.stop()
        self.framing.close()
        self.handles.close()
        self.labels.events.paint.disconnect(self._end_stroke)
        self.labels.events.visible.disconnect(self._settle_soon)
        for layer in (self.labels, self.handles.points):
            layer.mouse_drag_callbacks.remove(self._pressed)
        self.canvas.end_stroke()
        self.canvas.editor.end_run()
        self.stack.frames.close()
