"""What the four panels have in common: the project at the top, and Open…."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from napari.components import ViewerModel
from qtpy.QtCore import Qt
from qtpy.QtGui import QCursor
from qtpy.QtWidgets import (
    QFileDialog,
    QFrame,
    QMenu,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_bptrans.plugin.session.recent import read_recent
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.plugin.widgets.controls import (
    Note,
    button,
    plain_tip,
    row,
)


class Panel(QScrollArea):
    """``note`` is where a panel says what went wrong."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__()
        self.workspace = Workspace.of(napari_viewer)
        self.note = Note()
        self.saved = Note()
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(365)
        self.setWidget(content := QWidget())
        self._layout = QVBoxLayout(content)
        self._layout.setContentsMargins(6, 4, 6, 2)
        self._layout.setSpacing(4)
        opener = button("Open…", "Open a video, a folder or a project.", self._offer_opening)
        opener.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.add(row(self.saved, opener), self.note)
        self.workspace.project_changed.connect(self._show_project)
        self.workspace.autosave.changed.connect(self._show_project)
        self._show_project()

    def add(self, *widgets: QWidget, stretch: int = 0) -> None:
        for widget in widgets:
            self._layout.addWidget(widget, stretch)

    def _show_project(self) -> None:
        workspace, problem = self.workspace, self.workspace.autosave.problem
        if workspace.folder is None:
            text = "No project yet. You choose one when work begins."
        elif workspace.is_sample:
            text = "The sample project, apart from your own."
        else:
            text = f"Project {workspace.folder.name}, reviewer {workspace.project.reviewer}"
        self.saved.say(problem or text, is_error=bool(problem))
        if workspace.folder is not None:
            self.saved.setToolTip(plain_tip(f"Every edit is saved at once in {workspace.folder}"))

    def _offer_opening(self) -> None:
        workspace, menu = self.workspace, QMenu(self)
        choose_file = partial(QFileDialog.getOpenFileName, self, "A video or an image")
        choose_folder = partial(QFileDialog.getExistingDirectory, self)
        menu.addAction("A video or an image…", lambda: self._open(workspace.open, choose_file()[0]))
        menu.addAction(
            "A folder of them…",
            lambda: self._open(workspace.open, choose_folder("A folder of videos or images")),
        )
        menu.addAction(
            "A project, new or existing…",
            lambda: self._open(workspace.open_project, choose_folder("A project, new or existing")),
        )
        menu.addSeparator()
        for folder in read_recent().projects:
            if folder != workspace.folder:
                title = str(folder).replace("&", "&&")
                menu.addAction(title, partial(self._open, workspace.open_project, str(folder)))
        menu.exec(QCursor.pos())

    def _open(self, opener: Callable[[Path], None], path: str) -> None:
        self.note.say("")
        if path:
            with self.note.reporting():
                opener(Path(path))
