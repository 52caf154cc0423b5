"""Clicks and boxes on the canvas, each of which the refiner turns into one edit."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_bptrans.api.segmenter import Segmenter
from napari_bptrans.errors import BPTransError
from napari_bptrans.plugin.layers.layer_session import LayerSession
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.plugin.widgets.tasks import wait_for

_DRAG_PIXELS = 6  # On the screen. A hand that moves less has clicked.


class ClickTool(QObject):
    """It holds one Labels layer's mouse, until it is put down or another tool is picked."""

    changed = Signal()
    failed = Signal(str)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._held: LayerSession | None = None
        self._index = -1
        self._clicks: list[tuple[int, int, bool]] = []
        workspace.layers.view_changed.connect(self._follow_current)

    @property
    def is_held(self) -> bool:
        return self._held is not None

    def pick_up(self, session: LayerSession) -> None:
        self.put_down()
        self._segmenter()  # Any wait comes now, and not at the first click.
        session.show_layers()
        labels = session.labels
        labels.mode = "pan_zoom"
        labels.mouse_pan, labels.cursor = False, "cross"
        labels.mouse_drag_callbacks.append(self._press)
        labels.events.mode.connect(self.put_down)
        self._held, self._index = session, -1
        self.changed.emit()

    def put_down(self) -> None:
        if self._held is not None:
            labels, self._held = self._held.labels, None
            labels.events.mode.disconnect(self.put_down)
            labels.mouse_drag_callbacks.remove(self._press)
            if labels.mode == "pan_zoom":
                labels.mouse_pan, labels.cursor = True, "standard"
            self.changed.emit()

    def _follow_current(self) -> None:
        """The tool stays in the hand when the queue opens another source."""
        current = self._workspace.current
        if self._held and current and current is not self._held:
            self.pick_up(current)

    def _segmenter(self) -> Segmenter:
        return wait_for(self._workspace.model.load_job(with_refiner=True))

    def _press(self, layer: Any, event: Any) -> Iterator[None]:
        session, pressed = self._held, np.array(event.pos)
        assert session is not None
        start = layer.world_to_data(event.position)[-2:]
        is_polyp = event.button == 1 and not event.modifiers
        box = None
        yield
        while event.type == "mouse_move":
            if box or np.abs(event.pos - pressed).max() > _DRAG_PIXELS:
                box = *start, *layer.world_to_data(event.position)[-2:]
                session.handles.draw_box(session.index, box)
            yield
        try:
            self.apply([] if box else [(*np.rint(start).astype(int), is_polyp)], box)
        except BPTransError as error:
            self.failed.emit(str(error))
            session.show_edit()

    def apply(self, new: list[Any], box: tuple[float, ...] | None) -> None:
        """A new click, or a box, in pixels of the frame on screen."""
        session = self._held
        assert session is not None
        session.seen_record()
        index, canvas = session.index, session.canvas
        image = session.pixels()
        inside = np.s_[: image.shape[0], : image.shape[1]]
        labels = canvas.labels(index)[inside]
        # A click that was undone or painted over no longer holds.
        earlier = self._clicks if index == self._index and not box else []
        clicks = [click for click in earlier if bool(labels[click[:2]]) == click[2]] + new
        result = self._segmenter().refine(image, labels, clicks, box)
        self._index, self._clicks = index, clicks
        with canvas.painting(index) as pixels:
            pixels[inside] = result.labels
        canvas.end_stroke()
        session.show_edit()
        self.failed.emit("")
