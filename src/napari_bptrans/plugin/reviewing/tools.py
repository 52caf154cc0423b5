"""The tools that correct a mask, of which one at most is in the hand."""

from enum import Enum

from qtpy.QtCore import QObject, Signal

from napari_bptrans.plugin.layers.layer_session import LayerSession
from napari_bptrans.plugin.reviewing.click_tool import ClickTool
from napari_bptrans.plugin.session.workspace import Workspace


class Tool(Enum):
    """Each with how to use it."""

    CLICK = "Click to add, Shift+click to remove, or drag a box around a polyp."
    BRUSH = "Paint on a polyp to add to it, or apart from it for a new one. [ and ] set the size."
    ERASER = "Paint over what is not polyp. [ and ] set the size."
    POINTS = "Drag the key points, and the outline follows."


_MODES = {"paint": Tool.BRUSH, "erase": Tool.ERASER}


class Tools(QObject):
    """It follows napari's own keys and buttons too."""

    changed = Signal()
    said = Signal(str)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._session: LayerSession | None = None
        self.click = ClickTool(workspace)
        self.click.changed.connect(self.changed)
        workspace.layers.view_changed.connect(self._follow_current)
        workspace.layers.list_changed.connect(self.changed)

    def _follow_current(self) -> None:
        current = self._workspace.current
        if current and current is not self._session:
            self._session = current
            current.labels.events.mode.connect(self._mode_changed)
            current.handles.points.events.mode.connect(self._mode_changed)

    def _mode_changed(self) -> None:
        self.changed.emit()

    @property
    def held(self) -> Tool | None:
        session, active = self._workspace.current, self._workspace.viewer.layers.selection.active
        if session is None:
            return None
        if self.click.is_held:
            return Tool.CLICK
        if active is session.handles.points:
            return Tool.POINTS if active.mode == "select" else None
        return _MODES.get(session.labels.mode) if active is session.labels else None

    def take(self, session: LayerSession, tool: Tool | None) -> None:
        """With None, the mouse pans."""
        self.click.put_down()
        session.show_layers()
        session.brush.is_automatic = True
        session.labels.mode = next((mode for mode in _MODES if _MODES[mode] is tool), "pan_zoom")
        if tool is Tool.CLICK:
            self.click.pick_up(session)
        elif tool is Tool.POINTS:
            self._workspace.viewer.layers.selection.active = session.handles.points
            session.handles.points.mode = "select"
        self.said.emit(tool.value if tool else "Drag to move the picture, and scroll to zoom.")
        self.changed.emit()

    def toggle(self, session: LayerSession, tool: Tool) -> None:
        self.take(session, None if self.held is tool else tool)

    def swap_brush_and_points(self, session: LayerSession) -> None:
        self.take(session, Tool.POINTS if self.held is Tool.BRUSH else Tool.BRUSH)
