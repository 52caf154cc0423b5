"""The image layers of a viewer that show a project's frames, and which one is under review."""

import time
import weakref
from contextlib import suppress
from typing import Any

from napari.components import ViewerModel
from napari.components.overlays import BrushCircleOverlay
from napari.layers import Image
from qtpy.QtCore import QObject, Signal

from napari_bptrans.errors import ProjectError
from napari_bptrans.plugin.layers.layer_session import LayerSession
from napari_bptrans.plugin.layers.stacks import FrameStack
from napari_bptrans.plugin.widgets.tasks import wait_for
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.records import FrameId
from napari_bptrans.review.editor import Editor
from napari_bptrans.review.source_stack import SourceStack
from napari_bptrans.sources.files import Input

_POSITION_SECONDS = 1  # Stepping through frames should not write to the disk at each one.


def _frames_of(stack: SourceStack, index: int) -> Job[FrameStack]:
    """With one frame decoded."""
    yield Progress("Reading a frame")
    inputs = [Input(s.path, s.name, s.collection) for s in stack.sources if s.path]
    frames = stack.frames if inputs else stack.project.sources.open(stack.sources[0])
    data = FrameStack(frames, stack.shape, has_time=len(stack) > 1, inputs=inputs)
    data.prepare(index)
    return data


class OpenLayers(QObject):
    """It also remembers in the project which frame was last on screen."""

    view_changed = Signal()  # Another frame or layer, or news of the current one.
    list_changed = Signal()
    closed = Signal()
    emptied = Signal(bool)  # Whether no layer is under review now.
    undo_pressed = Signal()
    redo_pressed = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = weakref.ref(viewer)
        self.sessions: list[LayerSession] = []  # The current one is the last.
        self._browsed: Image | None = None  # The layer that `browse` made, and will replace.
        self._position: tuple[Editor, FrameId] | None = None
        self._saved_position: tuple[Editor, FrameId] | None = None
        self._position_due = 0.0
        self._has_caption = False
        self.view_changed.connect(self._show_caption)
        for overlay in viewer.canvas.overlays.values():
            if isinstance(overlay, BrushCircleOverlay):  # It would leave a black square behind.
                overlay.box = False
        viewer.layers.events.removed.connect(self._layer_removed)
        viewer.layers.events.reordered.connect(self._layers_changed)
        viewer.layers.selection.events.active.connect(self._layer_selected)

    @property
    def viewer(self) -> ViewerModel:
        viewer = self._viewer()
        assert viewer is not None
        return viewer

    @property
    def current(self) -> LayerSession | None:
        return self.sessions[-1] if self.sessions else None

    def showing(self, key: FrameId) -> LayerSession | None:
        return next((s for s in reversed(self.sessions) if s.stack.index(key) is not None), None)

    def of_image(self, image: Image | None) -> LayerSession | None:
        return next((session for session in self.sessions if session.image is image), None)

    def browse(self, stack: SourceStack, editor: Editor, index: int) -> LayerSession:
        """Show a stack at a frame, in place of the last that was shown so."""
        spare = self.of_image(self._browsed)
        if spare and 1 in (len(stack), len(spare.stack)):  # One still has no axis for time.
            spare = None
        data = wait_for(_frames_of(stack, index if spare else 0))
        if spare:
            self._end(spare)
            image = spare.image
            image.visible = spare.labels.visible = False  # Or napari would read other frames.
            image.data, image.name = data, stack.name
            self.viewer.dims.set_point(-3, image.data_to_world((index, 0, 0))[0])
        else:
            self._remove_browsed()
            self._browsed = image = Image(data, **data.display(stack.name))
            self.viewer.layers.append(image)
        session = self.add(image, stack, editor, spare)
        session.fit_picture()
        return session

    def add(
        self, image: Image, stack: SourceStack, editor: Editor, spare: LayerSession | None = None
    ) -> LayerSession:
        session = LayerSession(self.viewer, image, stack, editor, spare)
        session.changed.connect(self.view_changed)
        session.undo_pressed.connect(self.undo_pressed)
        session.redo_pressed.connect(self.redo_pressed)
        image.events.data.connect(self._data_replaced)
        session.labels.events.data.connect(self._data_replaced)
        self.sessions = [*self.sessions, session]  # A new list, since another thread reads it.
        self.emptied.emit(False)
        return session

    def bring_forward(self, session: LayerSession) -> None:
        self.sessions = sorted(self.sessions, key=lambda each: each is session)
        session.show_layers()
        self.view_changed.emit()

    def close_all(self) -> None:
        for session in self.sessions:
            self._close(session)
        self._remove_browsed()

    def _end(self, session: LayerSession) -> None:
        self.flush()
        self.sessions = [each for each in self.sessions if each is not session]
        session.close()
        self.closed.emit()

    def _close(self, session: LayerSession) -> None:
        if session not in self.sessions:
            return
        self._end(session)
        self.emptied.emit(not self.sessions)
        for layer in session.layers:
            # Labels that were given other data are the user's own now.
            is_ours = layer is not session.labels or layer.data is session.masks
            if is_ours and layer in self.viewer.layers:
                self.viewer.layers.remove(layer)
        self.view_changed.emit()

    def _remove_browsed(self) -> None:
        if self._browsed is not None and self._browsed in self.viewer.layers:
            self.viewer.layers.remove(self._browsed)
        self._browsed = None

    def _layer_removed(self, event: Any) -> None:
        self._drop(event.value)
        self._layers_changed()

    def _data_replaced(self, event: Any) -> None:
        self._drop(event.source)

    def _drop(self, layer: object) -> None:
        for session in self.sessions:
            if layer is session.image or layer is session.labels:
                self._close(session)

    def _layer_selected(self, event: Any) -> None:
        self.sessions = sorted(self.sessions, key=lambda s: event.value in (s.image, *s.layers))
        self._layers_changed()

    def _layers_changed(self) -> None:
        self.view_changed.emit()
        self.list_changed.emit()

    def _show_caption(self) -> None:
        """On the canvas, so that a frame's state is in sight whichever panel is."""
        caption = ""
        if self.current and not self.current.why_out_of_sight():
            caption = self.current.caption()
        if caption or self._has_caption:
            self.viewer.canvas.overlays.text.update({"text": caption, "visible": bool(caption)})
        self._has_caption = bool(caption)

    def flush(self) -> None:
        for session in self.sessions:
            session.canvas.flush()
        if self.current:
            self._position = self.current.canvas.editor, self.current.key

    def read_changes(self) -> None:
        for session in self.sessions:
            session.read_changes()
        if time.monotonic() > self._position_due:
            self.save_position()

    def save_position(self) -> None:
        if (position := self._position) and position != self._saved_position:
            self._saved_position = editor, key = position
            self._position_due = time.monotonic() + _POSITION_SECONDS
            with suppress(ProjectError):  # A project that is only being looked at may be read-only.
                editor.project.remember_position(key)

    def show_changes(self) -> None:
        for session in self.sessions:
            session.show_changes()
