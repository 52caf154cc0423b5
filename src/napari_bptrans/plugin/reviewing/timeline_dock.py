"""The strip along the bottom of the window: the timeline, and the buttons that play and zoom."""

from functools import partial

from napari.components import ViewerModel
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget, QHBoxLayout, QSizePolicy, QWidget

from napari_bptrans.plugin.reviewing.keys import Keys
from napari_bptrans.plugin.reviewing.player import Player
from napari_bptrans.plugin.reviewing.timeline import Timeline
from napari_bptrans.plugin.widgets.controls import button, column, hide_title_bar, row

_HEIGHT_IN_LINES = 3.7
_ZOOM = 3
_ZOOM_TIP = "Or scroll on the timeline; drag it with the right button to pan."


class TimelineDock(QWidget):
    def __init__(self, timeline: Timeline, player: Player, keys: Keys) -> None:
        super().__init__()
        self._player, self._keys = player, keys
        self._dock: QDockWidget | None = None
        zooms = row(
            button("−", f"Zoom out. {_ZOOM_TIP}", partial(timeline.zoom, 1 / _ZOOM)),  # noqa: RUF001
            button("+", f"Zoom in. {_ZOOM_TIP}", partial(timeline.zoom, _ZOOM)),
        )
        controls = column(keys.button("Shift-P"), zooms)
        controls.setFixedWidth(self.fontMetrics().horizontalAdvance("Pause (⇧P)") * 3 // 2)
        timeline.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(4, 0, 4, 2)
        layout.addWidget(controls)
        layout.addWidget(timeline)
        player.changed.connect(self._show_playing)

    def _show_playing(self) -> None:
        self._keys.retitle("Shift-P", "Pause" if self._player.is_playing else "Play")

    def dock_in(self, viewer: ViewerModel) -> None:
        if self._dock is None and (window := getattr(viewer, "window", None)):
            self._dock = dock = window.add_dock_widget(
                self, name="Timeline", area="bottom", add_vertical_stretch=False
            )
            dock.setFeatures(QDockWidget.DockWidgetFeature.NoDockWidgetFeatures)
            hide_title_bar(dock)
            for corner in (Qt.Corner.BottomLeftCorner, Qt.Corner.BottomRightCorner):
                dock.parent().setCorner(corner, Qt.DockWidgetArea.BottomDockWidgetArea)
            self.setFixedHeight(round(_HEIGHT_IN_LINES * self.fontMetrics().height()))

    def undock_from(self, viewer: ViewerModel) -> None:
        if self._dock is not None:
            dock, self._dock = self._dock, None
            viewer.window.remove_dock_widget(dock)
