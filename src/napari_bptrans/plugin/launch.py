"""``bptrans open``: napari with the panels docked."""

from pathlib import Path

import napari
from qtpy.QtWidgets import QApplication

from napari_bptrans import paths
from napari_bptrans.errors import SourceError
from napari_bptrans.plugin.sample import sample_clip
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.project.store import project_folder
from napari_bptrans.sources.synthetic import FRAMES

PANELS = ("Segment polyps", "Review", "Fine-tune", "Batch label")


def launch(path: Path | None, project: Path | None, reviewer: str | None) -> None:
    if path and not paths.exists(path):
        raise SourceError(f"{path} does not exist. Check the path.")
    viewer = napari.Viewer(title="BP-Trans")
    _make_room(viewer)
    if reviewer:
        Workspace.of(viewer).reviewer = reviewer
    dock_panels(viewer, path, project)
    napari.run()


def _make_room(viewer: napari.Viewer) -> None:
    """napari's first window is so small that the panels would leave none for the image."""
    if (screen := QApplication.primaryScreen()) and viewer.window.geometry()[2] < 1200:
        viewer.window.set_geometry(*screen.availableGeometry().adjusted(8, 40, -8, -8).getRect())


def dock_panels(viewer: napari.Viewer, path: Path | None, project: Path | None) -> None:
    """Dock the panels and open ``path``; with nothing to open, segment the sample clip."""
    docked = {name: viewer.window.add_plugin_dock_widget("napari-bptrans", name) for name in PANELS}
    has_work = project_folder(path) if path else project
    dock, panel = docked["Review" if has_work else "Segment polyps"]
    for name, (each, _) in docked.items():
        each.setWindowTitle(name)  # Four tabs have no room for the plugin's name.
    QApplication.processEvents()  # A tab can be raised only once it is laid out.
    dock.raise_()
    workspace = Workspace.of(viewer)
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
