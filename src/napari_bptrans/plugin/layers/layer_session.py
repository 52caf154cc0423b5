"""One image layer's masks and key points in the viewer, kept in step with the project."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import CyclicLabelColormap
from qtpy.QtCore import QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QApplication

from napari_bptrans.masks.overlay import COLOURS
from napari_bptrans.plugin.layers.handles import Handles
from napari_bptrans.plugin.layers.placement import TRANSFORMS, placement
from napari_bptrans.plugin.layers.stacks import MaskStack
from napari_bptrans.project.records import State
from napari_bptrans.review.editor import Editor
from napari_bptrans.review.source_stack import SourceStack

_SETTLE_MS = 40  # Key points wait until stepping or painting pauses.


class LayerSession(QObject):
    """``changed`` fires when the frame on screen, or anything about the stack, is different."""

    changed = Signal()
    edited = Signal()

    def __init__(self, viewer: ViewerModel, image: Image, stack: SourceStack) -> None:
        super().__init__()
        self.image = image
        self.stack = stack
        self.editor = Editor(stack)
        self._dims, self._layer_list = viewer.dims, viewer.layers
        self._settled = QTimer(self)
        self._settled.setSingleShot(True)
        self._settled.setInterval(_SETTLE_MS)
        self._settled.timeout.connect(self._draw_handles)
        self.masks = MaskStack(self.editor, has_time=image.ndim == 3, on_write=self._settle_soon)
        self.labels = self._make_labels()
        self.handles = Handles(self.editor, placement(image), image.ndim, self.show_edit)
        self._keyed = [self.labels, *self.handles.layers, image]
        for layer in self._keyed:
            layer.bind_key("Control-Z", lambda _: self.undo(), overwrite=True)
            layer.bind_key("Control-Shift-Z", lambda _: self.redo(), overwrite=True)
        self._dims.events.point.connect(self._moved)
        for name in TRANSFORMS:
            getattr(image.events, name).connect(self._follow_image)
        self.show_layers()

    def _make_labels(self) -> Labels:
        colours = [(0, 0, 0, 0), *((r / 255, g / 255, b / 255, 1) for r, g, b in COLOURS)]
        labels = Labels(
            self.masks,
            name=f"{self.image.name} polyps",
            colormap=CyclicLabelColormap(colors=colours),
            opacity=0.35,
            **placement(self.image),
        )
        labels.brush_size = max(max(self.stack.shape) // 40, 4)
        # napari's history knows pixels, but not states, marks or replaced predictions.
        labels.undo, labels.redo = self.undo, self.redo
        labels.events.paint.connect(self._end_stroke)
        labels.mouse_drag_callbacks.insert(0, lambda *_: self._end_stroke())
        labels.events.n_edit_dimensions.connect(self._keep_to_one_frame)
        return labels

    @property
    def layers(self) -> list[Layer]:
        return [self.labels, *self.handles.layers]

    def show_layers(self) -> None:
        """Add whichever of our layers the viewer lacks, ready for painting."""
        for layer in self.layers:
            if layer not in self._layer_list:
                self._layer_list.append(layer)
        self._layer_list.selection.active = self.labels
        self._settle_soon()

    @property
    def index(self) -> int:
        """The frame on screen."""
        if not self.masks.has_time:
            return 0
        time = self.image.world_to_data(self._dims.point[-3:])[0]
        return int(np.clip(round(time), 0, len(self.stack) - 1))

    def caption(self) -> str:
        """The frame on screen and its state."""
        record, source = self.editor.record(self.index), self.stack.source(self.index)
        place = source.name if source.is_still else f"Frame {record.key.frame:,}"
        parts = [f"{place}: {record.state}"]
        if record.state not in (State.UNSEEN, State.UNUSABLE) and not record.has_polyp:
            parts.append("no polyp")
        if record.prediction and not record.review:
            parts.append(f"confidence {record.prediction.confidence:.2f}")
        return ", ".join(parts)

    def go_to(self, index: int) -> None:
        if self.masks.has_time:
            index = min(max(index, 0), len(self.stack) - 1)
            self._dims.set_point(self._dims.ndim - 3, self.image.data_to_world((index, 0, 0))[0])

    def undo(self) -> None:
        self._replay(self.editor.undo)

    def redo(self) -> None:
        self._replay(self.editor.redo)

    def _replay(self, step: Callable[[], list[int]]) -> None:
        """A change to a frame that is not on screen would go unnoticed, so show that frame."""
        if (indices := step()) and self.index not in indices:
            self.go_to(indices[0])
        self.show_edit()

    def show_edit(self) -> None:
        """Redraw and save after the editor was changed other than by napari's own painting."""
        self.labels.refresh()
        self._settle_soon()
        self.edited.emit()
        self.changed.emit()

    def follow_store(self) -> None:
        if changed := self.editor.refresh():
            if self.index in changed:
                self.labels.refresh()
                self._settle_soon()
            self.changed.emit()

    def _end_stroke(self) -> None:
        self.editor.end_stroke()

    def _keep_to_one_frame(self) -> None:
        if self.labels.n_edit_dimensions != 2:
            self.labels.n_edit_dimensions = 2

    def _follow_image(self, event: Any) -> None:
        for layer in self.layers:
            setattr(layer, event.type, placement(self.image)[event.type])

    def _moved(self) -> None:
        self._settle_soon()
        self.changed.emit()

    def _settle_soon(self) -> None:
        self._settled.start()

    def _draw_handles(self) -> None:
        if QApplication.mouseButtons() != Qt.MouseButton.NoButton:  # Not under a dragging hand.
            self._settle_soon()
            return
        self.handles.draw(self.index)
        self.changed.emit()

    def close(self) -> None:
        """Leave the viewer. The editor may still hold edits, which its owner saves."""
        self._dims.events.point.disconnect(self._moved)
        for name in TRANSFORMS:
            getattr(self.image.events, name).disconnect(self._follow_image)
        for layer in self._keyed:
            layer.bind_key("Control-Z", None, overwrite=True)
            layer.bind_key("Control-Shift-Z", None, overwrite=True)
        self._settled.stop()
        self.editor.end_stroke()
        self.stack.frames.close()
