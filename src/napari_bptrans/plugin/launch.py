"""``bptrans open``: napari with the panels docked, and the room given to the picture."""

import gc
import sys
from pathlib import Path

import napari
from napari.qt import QtViewer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QDockWidget, QMainWindow, QTabWidget

from napari_bptrans import paths
from napari_bptrans.errors import SourceError
from napari_bptrans.plugin.sample import sample_clip
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.plugin.widgets.controls import hide_title_bar
from napari_bptrans.project.store import project_folder
from napari_bptrans.sources.synthetic import FRAMES

PANELS = ("Segment polyps", "Review", "Fine-tune", "Batch label")
_SWITCH_SECONDS = 0.001  # The window waits this long for a job's thread after each call into Qt.


def launch(path: Path | None, project: Path | None, reviewer: str | None) -> None:
    if path and not paths.exists(path):
        raise SourceError(f"{path} does not exist. Check the path.")
    viewer = open_window()
    if reviewer:
        Workspace.of(viewer).reviewer = reviewer
    dock_panels(viewer, path, project)
    spare_the_collector()
    napari.run()


def open_window() -> napari.Viewer:
    sys.setswitchinterval(_SWITCH_SECONDS)
    viewer = napari.Viewer(title="BP-Trans")
    for window in QApplication.topLevelWidgets():
        if isinstance(window, QMainWindow):
            window.showMaximized()
    return viewer


def spare_the_collector() -> None:
    """Or each full collection would go over all of napari's objects, and stall the window."""
    gc.freeze()


def dock_panels(viewer: napari.Viewer, path: Path | None, project: Path | None) -> None:
    """Dock the panels and open ``path``; with nothing to open, segment the sample clip."""
    docked = {name: viewer.window.add_plugin_dock_widget("napari-bptrans", name) for name in PANELS}
    workspace = Workspace.of(viewer)
    _make_room({name: dock for name, (dock, _) in docked.items()}, workspace)
    QApplication.processEvents()  # A tab can be raised only once it is laid out.
    has_work = project_folder(path) if path else project
    dock, panel = docked["Review" if has_work else "Segment polyps"]
    dock.raise_()
    with panel.note.reporting():
        if project:
            workspace.open_project(project)
        if path:
            workspace.open(path)
        elif not project:
            workspace.open(sample_clip())
            if workspace.current and not workspace.current.index:
                workspace.current.go_to(FRAMES // 2)
            panel.all_button.click()
            return
        if current := workspace.current:
            if not current.stack.frame_status["state"].any():
                docked["Segment polyps"][0].raise_()
            elif current.index == 0:
                workspace.review_wanted.emit()
            else:  # It is where the user left it.
                docked["Review"][0].raise_()


def _make_room(docks: dict[str, QDockWidget], workspace: Workspace) -> None:
    """One dock with a tab for each step. The Window menu brings napari's own docks back."""
    window = docks[PANELS[0]].parent()
    assert isinstance(window, QMainWindow)
    window.setTabPosition(Qt.DockWidgetArea.RightDockWidgetArea, QTabWidget.TabPosition.North)
    for name, dock in docks.items():
        dock.setWindowTitle(name)  # Four tabs have no room for the plugin's name.
        hide_title_bar(dock)
    napari_parts = window.findChild(QtViewer)
    assert napari_parts is not None
    napari_parts.dockLayerControls.hide()
    napari_parts.dockLayerList.hide()
    # napari would remember a hidden status bar, for its other uses too.
    window.statusBar().setMaximumHeight(0)  # type: ignore[union-attr]
    workspace.layers.emptied.connect(napari_parts.dims.setVisible)  # The timeline stands for it.
