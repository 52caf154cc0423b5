import copy
import json
import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from making import dice, noise, stored, synthetic, write_image
from napari.components import ViewerModel
from napari.layers import Layer

from napari_bptrans import BPTransError
from napari_bptrans.plugin.layers.stacks import FrameStack, MaskStack
from napari_bptrans.plugin.panels.segment_panel import SegmentPanel
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.project.adding import add_array
from napari_bptrans.project.records import State
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.canvas import Canvas
from napari_bptrans.review.editor import Editor
from napari_bptrans.review.source_stack import SourceStack
from napari_bptrans.sources.arrays import ArrayFrames

VIDEO, MASKS = map(np.array, zip(*map(synthetic, (20, 52, 30, 54, 24)), strict=True))


@pytest.fixture
def panel(workspace, qtbot):
    qtbot.addWidget(made := SegmentPanel(workspace.viewer))
    return made


LAYERS = {
    "still": (VIDEO[4], {}),
    "video": (VIDEO, {}),
    "rgba": (np.concatenate([VIDEO, 0 * VIDEO[..., :1] + 255], -1), {}),
    "grey": (VIDEO.mean(-1), {}),
    "colour first": (VIDEO.transpose(0, 3, 1, 2), {}),
    "colour not marked": (VIDEO, {"rgb": False}),
    "dask": (da.from_array(VIDEO, chunks=(1, -1, -1, -1)), {}),
    "zarr": (zarr.array(VIDEO), {}),
    "multiscale": ([VIDEO, VIDEO[:, ::2, ::2]], {"multiscale": True}),
    "placed": (VIDEO, {"scale": (2, 0.5, 3), "translate": (10, -40, 7), "rotate": 30}),
}


@pytest.mark.parametrize("kind", LAYERS)
def test_ordinary_layers_get_paintable_labels_at_full_size(workspace, panel, run, qtbot, kind):
    data, options = LAYERS[kind]
    workspace.viewer.add_image(data, **options)
    run(panel.all_button, panel.job)
    current = workspace.current
    current.go_to(4)
    frame = () if kind == "still" else (4,)
    assert current.labels.data.shape == (MASKS[4] if kind == "still" else MASKS).shape
    assert dice(current.labels.data[frame], MASKS[4]) > (0.5 if kind == "grey" else 0.9)
    qtbot.waitUntil(lambda: len(current.handles.points.data) >= 8)
    corner = (*frame, 200, 250)
    for layer in current.layers:
        assert layer.data_to_world(corner) == pytest.approx(current.image.data_to_world(corner))
    current.labels.paint((*frame, 9, 9), 3)
    qtbot.waitUntil(lambda: stored(workspace.project, 1, *frame)[1][9, 9].item() == 3, timeout=1000)


@pytest.mark.parametrize("shape", [(3, 64, 64), (2, 5, 64, 64), (2, 2, 64, 64, 3)])
def test_ambiguous_axes_get_a_message(workspace, panel, shape):
    workspace.viewer.add_image(np.zeros(shape), name="<b>odd")
    panel.all_button.click()
    assert f"<b>odd has shape {shape}" in panel.note.text()
    assert len(workspace.viewer.layers) == 1


def test_our_layers_follow_the_image(workspace):
    current = workspace.attach(workspace.viewer.add_image(VIDEO))
    current.image.translate = (0, 30, 40)
    assert all(layer.data_to_world((0, 1, 1)) == (0, 31, 41) for layer in current.layers)


def test_stills_of_different_sizes_browse_as_one_stack(workspace, panel, run, tmp_path):
    sizes = {"a": np.s_[:, :], "b": np.s_[20:, 60:], "c": np.s_[::2, ::2]}
    for name, part in sizes.items():
        write_image(tmp_path / f"in/{name}.png", VIDEO[0][part])
    (image,) = workspace.viewer.open(tmp_path / "in", plugin="napari-bptrans")
    assert image.data.shape == (3, *VIDEO.shape[1:])
    run(panel.all_button, panel.job)
    workspace.current.labels.paint((2, 107, 127), 2)
    workspace.autosave.save()
    for number, part in enumerate(sizes.values(), start=1):
        assert dice(stored(workspace.project, number)[1], MASKS[0][part]) > 0.85


def test_work_on_a_plain_layer_with_no_project_is_found_again(workspace):
    workspace.attach(workspace.viewer.add_image(VIDEO)).labels.paint((2, 9, 9), 1)
    workspace.viewer.layers.clear()
    workspace.autosave.save()
    later = ViewerModel()
    found = Workspace.of(later).attach(later.add_image(VIDEO.copy(), name="another name"))
    assert (found.labels.data[2, 9, 9], found.canvas.shown(2).record.state) == (1, State.CORRECTED)
    later.layers.clear()
    Workspace.of(later).close()


def test_layers_may_be_renamed_moved_copied_and_deleted_during_a_run(workspace, panel, qtbot, clip):
    viewer = workspace.viewer
    workspace.open(clip)
    panel.all_button.click()
    first = workspace.current
    first.labels.paint((0, 9, 9), 1)
    first.labels.name = "mine"
    viewer.layers.move(0, 3)
    data, state, kind = first.labels.as_layer_data_tuple()
    viewer.add_layer(Layer.create(copy.deepcopy(data), state, kind)).paint((0, 50, 50), 1)
    viewer.layers.remove(first.handles.points)
    viewer.layers.remove(first.labels)
    second = workspace.attach(viewer.add_image(VIDEO))
    qtbot.waitUntil(lambda: not panel.job.is_running, timeout=60_000)
    assert not second.labels.data[:].any()
    again = workspace.attach(first.image).labels.data
    assert (again[0, 9, 9], again[0, 50, 50]) == (1, 0)
    assert [bool(again[i].any()) for i in range(1, 12)] == [3 <= i <= 8 for i in range(1, 12)]


def test_each_kind_of_edit_is_saved_and_undone_alone(workspace):
    current = workspace.attach(workspace.viewer.add_image(VIDEO))
    labels, seen = current.labels, [np.zeros(MASKS.shape[1:])]
    for edit in (
        lambda: labels.paint((2, 20, 20), 1),
        lambda: labels.paint_polygon([(2, 50, 50), (2, 50, 90), (2, 90, 70)], 2),
        lambda: labels.fill((2, 60, 70), 3),
        lambda: labels.data_setitem((np.array([2]), np.array([5]), np.array([6])), 4),
        lambda: labels.paint((2, 20, 20), 0),
    ):
        edit()
        workspace.autosave.save()
        seen.append(stored(workspace.project, 1, 2)[1])
        assert not np.array_equal(*seen[-2:])
    for expected in seen[-2::-1]:
        labels.undo()
        assert np.array_equal(labels.data[2], expected)
    assert stored(workspace.project, 1, 2)[0] == State.UNSEEN


def test_the_writer_streams_a_layer_out(workspace, panel, run, clip, tmp_path):
    workspace.open(clip)
    run(panel.all_button, panel.job)
    for name in ("masks.json", "stack.tif"):
        workspace.current.labels.save(str(tmp_path / name), plugin="napari-bptrans")
    assert len(json.loads((tmp_path / "masks.json").read_text())["annotations"]) == 6
    assert (tmp_path / "stack/clip.tif").is_file()


def test_an_unreadable_file_is_one_message(workspace, tmp_path):
    (tmp_path / "bad.mp4").write_bytes(b"x")
    with pytest.raises(BPTransError, match=r"bad\.mp4"):
        workspace.viewer.open(tmp_path / "bad.mp4", plugin="napari-bptrans")


SHAPE = (5, 6, 7)
indices = arrays.basic_indices(SHAPE) | arrays.integer_array_indices(SHAPE)


@given(arrays.basic_indices((*SHAPE, 3)) | arrays.integer_array_indices((*SHAPE, 3)))
def test_frames_index_as_numpy_does(index):
    video = np.array([noise(seed, SHAPE[1:]) for seed in range(5)])
    stack = FrameStack(ArrayFrames("a", video, rgb=True), SHAPE[1:], has_time=True)
    assert np.array_equal(stack[index], video[index])


@given(st.lists(st.tuples(indices, st.integers(0, 255)), max_size=4), indices)
def test_masks_index_as_numpy_does(writes, index):
    expected = np.zeros(SHAPE, np.uint8)
    with (
        tempfile.TemporaryDirectory() as folder,
        ProjectStore(Path(folder), create=True) as project,
    ):
        source = add_array(project, ArrayFrames("a", expected.copy(), rgb=False))
        canvas = Canvas(SourceStack(project, [source]), Editor(project))
        stack = MaskStack(canvas, has_time=True, on_write=lambda: None)
        for where, value in writes:
            stack[where] = expected[where] = value
        assert np.array_equal(stack[index], expected[index])
