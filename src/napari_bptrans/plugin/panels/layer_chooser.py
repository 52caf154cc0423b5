"""A choice among the viewer's image layers."""

from magicgui.widgets import ComboBox
from napari.layers import Image
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_bptrans.errors import SourceError
from napari_bptrans.plugin.layers.layer_session import LayerSession
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.plugin.widgets.controls import form


class LayerChooser(QWidget):
    """Follows the layer list: the image that was added or selected last is the one chosen."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.image = ComboBox(label="Image", choices=self._images)
        self._form = form(self.image)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._form.native)
        workspace.layers.list_changed.connect(self._follow)
        self._follow()

    def _images(self, _: object = None) -> list[tuple[str, Image]]:
        layers = self._workspace.viewer.layers
        return [(layer.name, layer) for layer in reversed(layers) if isinstance(layer, Image)]

    def _follow(self) -> None:
        self.image.reset_choices()
        active, current = self._workspace.viewer.layers.selection.active, self._workspace.current
        if current and active in current.layers:
            active = current.image
        if active in self.image.choices:
            self.image.value = active

    def attach(self, *, resume: bool = False) -> LayerSession:
        self.image.reset_choices()
        if not self.image.choices:
            raise SourceError("There is no image yet. Press Open…, or drop a video on the window.")
        return self._workspace.attach(self.image.value, resume=resume)
