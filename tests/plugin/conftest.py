import pytest
from napari.components import ViewerModel
from npe2 import PluginManager
from qtpy.QtWidgets import QDialog

from napari_bptrans.plugin.session.project_dialog import ProjectDialog
from napari_bptrans.plugin.session.workspace import Workspace


@pytest.fixture(autouse=True)
def asked(monkeypatch, tmp_path):
    """Answers the choice of a project with a new one, and lists what each dialog offered."""
    offers = []

    def answer(dialog):
        offers.append([dialog.folders.item(n).text() for n in range(dialog.folders.count())])
        dialog._offer(tmp_path / "chosen")
        dialog.reviewer.setText("AB")
        return QDialog.DialogCode.Accepted

    monkeypatch.setattr(ProjectDialog, "exec", answer)
    return offers


@pytest.fixture
def workspace(qtbot, segmenter):
    """Without a window, which most behaviour does not need."""
    PluginManager.instance().discover()
    viewer = ViewerModel()
    yield (space := Workspace.of(viewer))
    viewer.layers.clear()
    space.close()


@pytest.fixture
def window(make_napari_viewer, segmenter):
    """Opens real viewers."""
    spaces = []

    def make():
        viewer = make_napari_viewer(show=True)
        viewer.window.resize(1366, 768)
        spaces.append(Workspace.of(viewer))
        return viewer

    yield make
    for space in spaces:
        space.close()


@pytest.fixture
def run(qtbot):
    """Presses a button, and waits for the job that it starts."""

    def press(button, job):
        button.click()
        assert job.is_running
        qtbot.waitUntil(lambda: not job.is_running, timeout=180_000)
        return job.note.text()

    return press
