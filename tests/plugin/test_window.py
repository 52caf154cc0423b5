"""The real window, with real mouse and key events. These need a display, such as Xvfb."""

import subprocess
import sys

import numpy as np
import pytest
from making import answers, dice, disc, stored, synthetic, write_video
from napari.layers import Labels, Points
from PIL import Image
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QAction
from qtpy.QtWidgets import QOpenGLWidget

from napari_bptrans import BPTransError
from napari_bptrans.masks.box import bounding_box
from napari_bptrans.plugin.launch import PANELS, dock_panels
from napari_bptrans.plugin.reviewing.tools import Tool
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.project.records import State
from napari_bptrans.sources.dataset import find_pairs

LEFT, PLAIN, SHIFT, CONTROL = (
    Qt.MouseButton.LeftButton,
    Qt.KeyboardModifier.NoModifier,
    Qt.KeyboardModifier.ShiftModifier,
    Qt.KeyboardModifier.ControlModifier,
)


def from_menu(viewer, name):
    menu = viewer.window.plugins_menu
    menu.aboutToShow.emit()
    (ours,) = (action.menu() for action in menu.actions() if action.text() == "BP-Trans")
    assert sorted(action.text() for action in ours.actions()) == sorted(PANELS)
    next(
        action for action in ours.findChildren(QAction) + ours.actions() if action.text() == name
    ).trigger()
    return viewer.window.dock_widgets[f"{name} (BP-Trans)"]


def canvas_of(viewer):
    return viewer.window._qt_window.findChild(QOpenGLWidget)


def drag(qtbot, viewer, *points, keys=PLAIN):
    """Press, move and release the mouse over these y, x of the world."""
    qtbot.wait(150)  # The picture is fitted again shortly after a move or a resize.
    canvas, camera = canvas_of(viewer), viewer.scene.camera
    middle = np.array([canvas.height(), canvas.width()]) / 2
    spots = [
        QPoint(
            *((np.array(p) - camera.center[1:]) * camera.zoom + middle).round().astype(int)[::-1]
        )
        for p in points
    ]
    qtbot.mousePress(canvas, LEFT, keys, pos=spots[0])
    for spot in spots[1:]:
        qtbot.wait(40)
        qtbot.mouseMove(canvas, spot)
    for _ in range(3):  # napari throttles moves, and one slow repaint can fill a single wait.
        qtbot.wait(40)
    qtbot.mouseRelease(canvas, LEFT, keys, pos=spots[-1])


def test_real_frames_from_the_plugins_menu_to_paint_and_undo(
    window, qtbot, run, real_data, tmp_path
):
    pairs = [pair.read() for pair in find_pairs(real_data / "data/test/kvasir")[:6]]
    frames, masks = (
        [np.asarray(Image.fromarray(x).resize((480, 400))) for x in side]
        for side in zip(*pairs, strict=True)
    )
    viewer = window()
    viewer.open(write_video(tmp_path / "real.mp4", frames), plugin="napari-bptrans")
    panel = from_menu(viewer, "Segment polyps")
    assert "6 frames labelled" in run(panel.all_button, panel.job)
    (labels,) = (layer for layer in viewer.layers if isinstance(layer, Labels))
    (points,) = (layer for layer in viewer.layers if isinstance(layer, Points))
    assert np.median([dice(labels.data[i], masks[i]) for i in range(6)]) > 0.85
    viewer.dims.set_point(0, 2)
    qtbot.waitUntil(lambda: len(points.data) >= 8 and points.data[0, 0] == 2)
    before, project = labels.data[2], Workspace.of(viewer).project

    labels.mode, labels.selected_label = "paint", 2
    drag(qtbot, viewer, (40, 60), (40, 100), (40, 140))
    assert (labels.data[2, 40, 60:140] == 2).all()
    qtbot.waitUntil(lambda: stored(project, 1, 2)[0] == State.CORRECTED, timeout=1000)
    qtbot.keyClick(canvas_of(viewer), "Z", CONTROL)
    assert np.array_equal(labels.data[2], before)
    assert stored(project, 1, 2)[0] == State.PREDICTED


def test_what_was_on_screen_is_there_after_reopening(window, qtbot, run, clip, tmp_path):
    viewer = window()
    dock_panels(viewer, clip, tmp_path / "work")
    space = Workspace.of(viewer)
    panel = viewer.window.add_plugin_dock_widget("napari-bptrans", "Segment polyps")[1]
    run(panel.all_button, panel.job)
    current, canvas = space.current, canvas_of(viewer)
    labels, points = current.labels, current.handles.points
    predicted = labels.data[:]

    qtbot.keyClick(canvas, "W")
    for index in (3, 4):
        current.go_to(index)
        drag(qtbot, viewer, (30, 60), (30, 100))
    current.go_to(9)
    labels.undo()
    assert (current.index, current.canvas.shown(4).record.state) == (4, State.PREDICTED)
    assert labels.data[3, 30, 80]
    assert np.array_equal(labels.data[4], predicted[4])

    current.go_to(5)
    qtbot.keyClick(canvas, "W")
    qtbot.waitUntil(lambda: len(points.data) > 0 and points.data[0, 0] == 5)
    shown = points.data.copy()
    y, x = shown[shown[:, 1].argmin(), 1:].astype(int)
    drag(qtbot, viewer, (y, x), (y - 8, x), (y - 15, x))
    assert labels.data[5, y - 12, x]
    qtbot.keyClick(canvas, "Z", CONTROL)
    qtbot.waitUntil(lambda: np.array_equal(points.data, shown))
    assert np.array_equal(labels.data[5], predicted[5])
    qtbot.keyClick(canvas, "Z", CONTROL | SHIFT)
    qtbot.waitUntil(lambda: bool(points.data[:, 1].min() < y - 12))

    current.go_to(6)
    labels.fill((6, *np.argwhere(predicted[6])[99]), 0)
    current.go_to(5)
    qtbot.wait(600)
    on_screen, handles = labels.data[:], points.data.copy()
    states = current.stack.frame_status["state"].tolist()
    assert [i for i, state in enumerate(states) if state == State.CORRECTED] == [3, 5, 6]

    second = window()
    second.open(tmp_path / "work", plugin="napari-bptrans")
    again = Workspace.of(second).current
    assert (again.index, again.stack.frame_status["state"].tolist()) == (5, states)
    assert np.array_equal(again.labels.data[:], on_screen)
    qtbot.waitUntil(lambda: np.array_equal(again.handles.points.data, handles))


def test_the_sample_is_segmented_and_reviewed_with_the_keys_alone(window, qtbot):
    viewer = window()
    dock_panels(viewer, None, None)
    space, canvas = Workspace.of(viewer), canvas_of(viewer)
    qtbot.waitUntil(lambda: not space.jobs.tasks["segment"].is_running, timeout=120_000)
    current = space.current
    states = current.stack.frame_status["state"]

    def press(*keys):
        for key in keys:
            qtbot.keyClick(canvas, *key if isinstance(key, tuple) else [key])

    current.go_to(0)
    press("U", "N", "K")
    assert (current.index, states[:4].tolist()) == (3, [5, 4, 4, 1])
    press("G", Qt.Key.Key_Left, Qt.Key.Key_Left, Qt.Key.Key_Left, "H")
    assert (states == State.PREDICTED).all()
    press(("Z", CONTROL), "J")
    assert states[:4].tolist() == [5, 4, 4, 1]
    assert 12 <= current.index < 48
    place = f"Frame {current.index} at 0:0{current.index // 25}"
    assert viewer.canvas.overlays.text.text.startswith(f"{place}: predicted")
    press(("K", SHIFT))
    assert (states[12:48] == State.ACCEPTED).all()
    press(("Z", CONTROL), ("N", SHIFT))
    assert not current.stack.frame_status["polyp"][12:48].any()
    press("Q")
    assert states[current.index] == State.PREDICTED

    review = viewer.window.add_plugin_dock_widget("napari-bptrans", "Review")[0]
    review.raise_()
    panel = review.inner_widget()
    qtbot.mouseClick(panel.timeline, LEFT, pos=QPoint(panel.timeline.width() - 1, 3))
    assert current.index == 59
    viewer.window.remove_dock_widget(review)
    qtbot.waitUntil(lambda: "Timeline" not in viewer.window.dock_widgets)
    before = answers(space.project), states.tolist()
    press("U")
    assert (answers(space.project), states.tolist()) == before


def test_the_picture_has_a_third_of_a_laptop_s_screen_and_nothing_is_cut_off(window, qtbot):
    viewer = window()
    viewer.window.resize(1366, 728)  # Less a task bar.
    dock_panels(viewer, None, None)
    qtbot.waitUntil(lambda: not Workspace.of(viewer).jobs.any_running, timeout=120_000)
    docks = [viewer.window.add_plugin_dock_widget("napari-bptrans", name) for name in PANELS]
    assert not docks[1][1].visibleRegion().isEmpty()
    qtbot.wait(300)
    picture = viewer.screenshot(flash=False)[..., :3].astype(int)
    assert (picture.max(2) > 8).sum() > 0.35 * 1366 * 768
    assert docks[1][1].timeline.width() > 0.9 * 1366
    for dock, panel in docks:
        dock.raise_()
        qtbot.wait(100)
        assert panel.widget().width() <= panel.viewport().width()
        assert not panel.verticalScrollBar().isVisible()


def test_a_stroke_joins_the_polyp_that_it_reaches_and_else_is_a_new_one(window, qtbot, clip):
    viewer = window()
    dock_panels(viewer, clip, None)
    current = Workspace.of(viewer).current
    current.labels.data[0] = 3 * disc(current.stack.shape, (100, 80), 20)
    qtbot.wait(200)
    qtbot.keyClick(canvas_of(viewer), "W")
    drag(qtbot, viewer, (100, 170), (100, 130), (100, 95))
    drag(qtbot, viewer, (40, 160), (40, 190))
    assert (current.labels.data[0, 100, 150], current.labels.data[0, 40, 170]) == (3, 1)
    for _ in range(2):
        qtbot.keyClick(canvas_of(viewer), "Z", CONTROL)
    assert np.array_equal(current.labels.data[0] > 0, disc(current.stack.shape, (100, 80), 20))


def test_clicks_a_box_and_propagation_on_a_scaled_layer_are_each_one_undo(window, qtbot):
    frames, masks = map(np.array, zip(*map(synthetic, range(20, 28)), strict=True))
    viewer = window()
    image = viewer.add_image(frames, scale=(2, 0.5, 0.7), translate=(6, 40, -30))
    panel = from_menu(viewer, "Review")
    panel.attach_button.click()
    current, canvas = Workspace.of(viewer).current, canvas_of(viewer)
    labels, states = current.labels, current.stack.frame_status["state"]
    top, left, bottom, right = bounding_box(masks[3])
    middle = (top + bottom) // 2, (left + right) // 2

    def at(y, x):
        return image.data_to_world((3, y, x))[1:]

    current.go_to(3)
    qtbot.keyClick(canvas, "G", SHIFT)
    qtbot.waitUntil(lambda: "no mask to propagate" in panel.job.note.text())
    qtbot.keyClick(canvas, "W", SHIFT)
    viewer.scene.camera.zoom *= 0.8
    drag(qtbot, viewer, at(-9, 50))
    assert "outside the image" in panel.note.text()
    assert not states.any()

    centre = viewer.scene.camera.center
    drag(qtbot, viewer, at(top, left), at(*middle), at(bottom, right))
    boxed = labels.data[3]
    assert dice(boxed, masks[3]) > 0.9
    assert viewer.scene.camera.center == centre
    drag(qtbot, viewer, at(middle[0], left + 8), keys=SHIFT)
    assert not labels.data[3, middle[0], left + 8]
    qtbot.keyClick(canvas, "Z", CONTROL)
    assert np.array_equal(labels.data[3], boxed)
    qtbot.keyClick(canvas, "Z", CONTROL)
    assert not states.any()
    drag(qtbot, viewer, at(*middle))
    assert dice(labels.data[3], masks[3]) > 0.9

    labels.data[6] = painted = disc(masks[6].shape, middle, 30)
    labels.mode = "paint"
    assert not panel.tool_buttons[Tool.CLICK].isChecked()
    qtbot.keyClick(canvas, "G", SHIFT)
    qtbot.waitUntil(lambda: not panel.job.is_running, timeout=60_000)
    assert "Propagated to 6 frames" in panel.note.text()
    assert states.tolist() == [2, 2, 2, 3, 2, 2, 3, 2]
    assert dice(labels.data[0], masks[0]) > 0.9
    assert np.array_equal(labels.data[6], painted)
    qtbot.keyClick(canvas, "Z", CONTROL)
    assert states.tolist() == [0, 0, 0, 3, 0, 0, 3, 0]


def test_volume_views_and_fills_never_load_a_whole_video(window, qtbot, clip, monkeypatch):
    viewer = window()
    dock_panels(viewer, clip, None)
    current = Workspace.of(viewer).current
    monkeypatch.setattr("napari_bptrans.plugin.layers.stacks._MAX_BYTES", 1)
    for turn in (viewer.dims.roll, lambda: setattr(viewer.dims, "ndisplay", 3)):
        turn()
        qtbot.waitUntil(lambda: viewer.dims.displayed == (1, 2))
    current.labels.n_edit_dimensions = 3
    current.labels.fill((current.index, 5, 5), 1)
    assert [bool(current.labels.data[i].all()) for i in range(12)] == [
        i == current.index for i in range(12)
    ]
    with pytest.raises(BPTransError, match="too many"):
        np.asarray(current.labels.data)


def test_every_command_loads_and_panels_open_without_torch_or_the_network():
    script = """
import sys
connections = []
watched = ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(lambda name, _: name in watched and connections.append(name))
import napari, npe2
viewer = napari.Viewer()
manifest = npe2.PluginManifest.from_distribution("napari-bptrans")
manifest.validate_imports()
for widget in manifest.contributions.widgets:
    viewer.window.add_plugin_dock_widget("napari-bptrans", widget.display_name)
print("torch" in sys.modules, connections)
from napari_bptrans.inference.devices import block_triton_import
block_triton_import()
import timm  # Beside Mesa, this crashes if triton loads.
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stdout.strip()) == (0, "False []"), run.stderr
