"""The window never loses work, never judges what is not seen, and says where the work goes."""

import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
from making import noise, stored, synthetic, write_image, write_video
from napari.components import ViewerModel
from qtpy.QtCore import QEvent, Qt, QTimer
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QApplication, QDialog, QLabel, QOpenGLWidget, QProgressDialog

from napari_bptrans.plugin.launch import dock_panels
from napari_bptrans.plugin.panels.review_panel import ReviewPanel
from napari_bptrans.plugin.panels.segment_panel import SegmentPanel
from napari_bptrans.plugin.sample import sample_clip
from napari_bptrans.plugin.session.project_dialog import ProjectDialog
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.project.records import FrameId, State


@pytest.fixture
def panel(workspace, qtbot):
    qtbot.addWidget(made := ReviewPanel(workspace.viewer))
    made.show()
    return made


def test_undo_goes_back_to_a_source_that_was_left(workspace, panel, clip, tmp_path):
    workspace.open(clip)
    workspace.current.go_to(4)
    workspace.current.labels.paint((4, 9, 9), 1)
    panel.buttons["N"].click()
    assert "History" in panel.note.text()
    workspace.open(write_image(tmp_path / "other.png", noise(0)))
    workspace.current.labels.undo()
    assert workspace.current.key == FrameId(1, 4)
    assert workspace.current.labels.data[4, 9, 9] == 1


def test_the_history_lists_each_review_and_restores_one(workspace, panel, qtbot, clip):
    workspace.open(clip)
    workspace.current.labels.paint((0, 9, 9), 1)
    panel.keys.press("H")
    panel.tabs.setCurrentWidget(panel.history.parentWidget())
    qtbot.waitUntil(lambda: panel.history.count() == 2)
    assert panel.history.item(1).text().startswith("Corrected\nAB, ")
    panel.history.setCurrentRow(1)
    panel.restore_button.click()
    assert workspace.current.labels.data[0, 9, 9] == stored(workspace.project, 1)[1][9, 9] == 1


@pytest.mark.parametrize("hidden_by", ["another image", "its eye", "a longer video beneath"])
def test_a_frame_that_is_not_in_sight_is_not_judged(workspace, panel, clip, hidden_by):
    viewer = workspace.viewer
    if hidden_by == "a longer video beneath":
        viewer.add_image(np.zeros((30, 40, 56, 3), np.uint8))
    workspace.open(clip)
    if hidden_by == "another image":
        viewer.add_image(synthetic(20)[0])
    elif hidden_by == "its eye":
        workspace.current.image.visible = False
    else:
        viewer.dims.set_point(0, 20)
    for key in ("N", "K", "Shift-N"):
        panel.keys.press(key)
        assert "Nothing was changed" in panel.note.text()
    assert not list(workspace.project.frames.records(1))
    workspace.show(FrameId(1, 2))
    panel.buttons["N"].click()
    assert stored(workspace.project, 1, 2)[0] == State.ACCEPTED


def test_a_held_key_judges_one_episode(window, qtbot, run, tmp_path):
    viewer = window()
    for name in "abc":
        write_image(tmp_path / f"in/{name}.png", synthetic(20 + 2 * "abc".index(name))[0])
    dock_panels(viewer, tmp_path / "in", tmp_path / "work")
    segment = viewer.window.add_plugin_dock_widget("napari-bptrans", "Segment polyps")[1]
    run(segment.all_button, segment.job)
    canvas = viewer.window._qt_window.findChild(QOpenGLWidget)
    states = Workspace.of(viewer).current.stack.frame_status["state"]
    for judged in (1, 2):
        for kind, repeats in [(QEvent.Type.KeyPress, n > 0) for n in range(4)] + [
            (QEvent.Type.KeyRelease, False)
        ]:
            event = QKeyEvent(kind, Qt.Key.Key_K, Qt.KeyboardModifier.ShiftModifier, "K", repeats)
            QApplication.sendEvent(canvas, event)
        assert (states == State.ACCEPTED).sum() == judged


def test_a_project_is_chosen_once_and_the_sample_stays_apart(
    workspace, panel, asked, clip, tmp_path
):
    assert "No project yet" in panel.saved.text()
    workspace.open(sample_clip())
    assert (asked, "sample project" in panel.saved.text()) == ([], True)
    workspace.open(clip)
    workspace.open(write_video(tmp_path / "second.mp4", [noise(0)] * 2))
    workspace.open(sample_clip())
    assert [source.name for source in workspace.project.sources] == ["synthetic-clip.mp4"]
    workspace.open(clip)
    assert [source.name for source in workspace.project.sources] == ["clip.mp4", "second.mp4"]
    assert asked == [[f"New project: bptrans-project\n{clip.parent}"]]

    later = Workspace.of(viewer := ViewerModel())
    later.attach(viewer.add_image(noise(1)))
    assert asked[1][0] == f"Carry on in chosen\n{tmp_path}"
    viewer.layers.clear()
    later.close()


def test_nothing_is_stored_if_no_project_is_chosen(workspace, qtbot, monkeypatch, home):
    monkeypatch.setattr(ProjectDialog, "exec", lambda _: QDialog.DialogCode.Rejected)
    qtbot.addWidget(panel := SegmentPanel(workspace.viewer))
    workspace.viewer.add_image(noise(0))
    panel.all_button.click()
    assert "no project was chosen" in panel.note.text()
    assert not list(home.rglob("*.sqlite"))


def test_a_locked_project_leaves_the_window_alive_and_loses_nothing(workspace, panel, qtbot, clip):
    workspace.open(clip)
    current, dialogs = workspace.current, []
    current.go_to(7)
    current.labels.paint((7, 30, 30), 1)
    workspace.autosave.save()
    for index in range(7):  # Frame 7 leaves the cache.
        current.go_to(index)
    with closing(sqlite3.connect(workspace.folder / "bptrans.sqlite", timeout=30)) as other:
        other.execute("BEGIN EXCLUSIVE")
        current.labels.paint((6, 9, 9), 1)
        began = time.monotonic()
        qtbot.waitUntil(lambda: "project locked" in panel.saved.text(), timeout=15_000)
        current.go_to(7)
        assert "has it locked" in current.caption()
        current.labels.paint((7, 31, 31), 2)  # On a mask that could not be shown.
        current.go_to(6)
        assert time.monotonic() - began < 15  # A blocked call would take 20 s to give up.

        def read_dialog_and_unlock():
            shown = [w for w in QApplication.topLevelWidgets() if isinstance(w, QProgressDialog)]
            dialogs.extend(dialog.findChild(QLabel).text() for dialog in shown)
            other.rollback()

        QTimer.singleShot(2500, read_dialog_and_unlock)
        panel.buttons["K"].click()
    assert "locked" in dialogs[-1]
    state, labels = stored(workspace.project, 1, 6)
    assert (state, labels[9, 9]) == (State.ACCEPTED, 1)
    qtbot.waitUntil(lambda: " locked" not in current.caption() + panel.saved.text())
    assert current.labels.data[7, 30, 30] == stored(workspace.project, 1, 7)[1][30, 30] == 1
