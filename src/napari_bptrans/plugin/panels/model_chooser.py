"""A choice of model, sensitivity and device."""

from pathlib import Path

from magicgui.widgets import ComboBox, FloatSlider, Widget
from qtpy.QtWidgets import QFileDialog, QVBoxLayout, QWidget

from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.plugin.widgets.controls import (
    Note,
    column,
    folded,
    form,
)

_OTHER_MODEL = "From a file…"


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
        workspace.model.changed.connect(self._show)

    def _models(self, _: object = None) -> list[tuple[str, str]]:
        names = [*self._workspace.model.models.names, _OTHER_MODEL]
        return [(Path(name).name, name) for name in names]

    def _show(self) -> None:
        settings = self._workspace.model.settings
        with self.model.changed.blocked():
            self.model.reset_choices()
            self.model.value = self._workspace.model.models.active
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
        self._workspace.model.change_settings(device=self.device.value, sensitivity=sensitivity)
