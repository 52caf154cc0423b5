"""What the four panels have in common: the project at the top, and the choice of model."""

from pathlib import Path

from magicgui.widgets import ComboBox, FloatSlider, Widget
from napari.components import ViewerModel
from qtpy.QtCore import Qt
from qtpy.QtGui import QCursor
from qtpy.QtWidgets import QFileDialog, QFrame, QMenu, QScrollArea, QVBoxLayout, QWidget

from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.plugin.widgets.controls import (
    Note,
    button,
    column,
    folded,
    form,
    plain_tip,
    row,
)

_OTHER_MODEL = "From a file…"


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
        self._layout.setContentsMargins(6, 4, 6, 4)
        opener = button("Open…", "Open a video, a folder or a project.", self._offer_opening)
        opener.setFixedWidth(70)
        self.add(row(self.saved, opener), self.note)
        self.workspace.project_changed.connect(self._show_project)
        self.workspace.autosave.changed.connect(self._show_project)
        self._show_project()

    def add(self, *widgets: QWidget, stretch: int = 0) -> None:
        for widget in widgets:
            self._layout.addWidget(widget, stretch)

    def _show_project(self) -> None:
        folder, problem = self.workspace.project.folder, self.workspace.autosave.problem
        path = self.fontMetrics().elidedText(str(folder), Qt.TextElideMode.ElideLeft, 210)
        self.saved.say(problem or f"Saved in {path}", is_error=bool(problem))
        self.saved.setToolTip(plain_tip(f"Every edit is saved at once in {folder}"))

    def _offer_opening(self) -> None:
        menu = QMenu(self)
        file, folder = menu.addAction("A video or an image…"), menu.addAction("A folder of them…")
        menu.addAction("A project, new or existing…")
        if (chosen := menu.exec(QCursor.pos())) is None:
            return
        if chosen is file:
            path = QFileDialog.getOpenFileName(self, chosen.text())[0]
        else:
            path = QFileDialog.getExistingDirectory(self, chosen.text())
        self.note.say("")
        if path:
            with self.note.reporting():
                opener = (
                    self.workspace.open if chosen in (file, folder) else self.workspace.open_project
                )
                opener(Path(path))


class ModelChooser(QWidget):
    """The project's active model, with the device and the sensitivity folded away."""

    def __init__(self, workspace: Workspace, note: Note, *more: Widget) -> None:
        super().__init__()
        self._workspace, self._note = workspace, note
        self.model = ComboBox(label="Model", choices=self._models)
        self.model.tooltip = "fast works offline. accurate downloads 88 MB on first use."
        self.device = ComboBox(label="Device", choices=["auto", "cpu", "cuda", "mps"])
        self.sensitivity = FloatSlider(
            label="Sensitivity", min=0.05, max=0.95, step=0.05, value=0.5
        )
        self.sensitivity.tooltip = "Higher misses fewer polyps, and raises more false alarms."
        self._forms = [form(self.model), form(self.sensitivity, self.device, *more)]
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(column(self._forms[0].native, folded("More", self._forms[1].native)))
        self._show()
        self.model.changed.connect(self._choose_model)
        self.device.changed.connect(self._choose_settings)
        self.sensitivity.changed.connect(self._choose_settings)
        workspace.project_changed.connect(self._show)
        workspace.settings_changed.connect(self._show)

    def _models(self, _: object = None) -> list[tuple[str, str]]:
        models = self._workspace.project.models
        names = dict.fromkeys([*models.names(), models.active, _OTHER_MODEL])
        return [(Path(name).name, name) for name in names]

    def _show(self) -> None:
        settings = self._workspace.settings
        with self.model.changed.blocked():
            self.model.reset_choices()
            self.model.value = self._workspace.project.models.active
        with self.device.changed.blocked(), self.sensitivity.changed.blocked():
            self.device.value, self.sensitivity.value = settings.device, settings.sensitivity

    def _choose_model(self, model: str) -> None:
        if model == _OTHER_MODEL:
            kinds = "Checkpoints (*.safetensors *.pth *.pt)"
            model = QFileDialog.getOpenFileName(self, "Choose a model", filter=kinds)[0]
        if model:
            with self._note.reporting():
                self._workspace.use_model(model)
        self._show()

    def _choose_settings(self) -> None:
        sensitivity = round(self.sensitivity.value, 2)
        self._workspace.change_settings(device=self.device.value, sensitivity=sensitivity)
