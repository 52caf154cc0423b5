import itertools

import numpy as np
import pytest
import torch
from making import dice, synthetic

from napari_bptrans import BPTransError, Segmenter
from napari_bptrans.inference.evaluation import evaluate
from napari_bptrans.inference.onnx_runtime import OnnxRuntime, bundled_graph
from napari_bptrans.inference.settings import SegmenterSettings
from napari_bptrans.inference.torch_runtime import TorchRuntime, resize_tensor
from napari_bptrans.masks.box import Box
from napari_bptrans.masks.metrics import summarise
from napari_bptrans.masks.view import crop_resize
from napari_bptrans.model.catalogue import find_model, find_refiner
from napari_bptrans.model.checkpoint import load_network
from napari_bptrans.progress import finish
from napari_bptrans.sources.dataset import find_pairs

FRAME, MASK = synthetic(24)


def in_torch(name="fast"):
    model = finish(find_model(name))
    runtime = TorchRuntime(load_network(model), "cpu")
    return Segmenter(runtime, model.config, SegmenterSettings(device="cpu"))


def test_a_result_is_at_the_frame_s_own_size(segmenter):
    result = segmenter.segment(FRAME.repeat(3, 0).repeat(4, 1))
    assert dice(result.labels, MASK.repeat(3, 0).repeat(4, 1)) > 0.9
    assert np.unique(result.labels).tolist() == [0, 1]
    assert len(result.key_points) >= 8
    assert result.labels[tuple(result.key_points.astype(int).T)].all()
    assert result.confidence > 0.9


@pytest.mark.parametrize("colour", [(0, 0, 0), (200, 60, 30), (255, 255, 255)])
def test_no_polyp_is_a_normal_answer(segmenter, colour):
    result = segmenter.segment(np.full((120, 160, 3), colour, np.uint8))
    assert not result.labels.any()
    assert result.key_points.shape == (0, 2)
    assert result.confidence < 0.5


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x * np.uint16(257),
        lambda x: x * np.uint16(4),
        lambda x: x * np.uint16(16),
        lambda x: x / 255,
        lambda x: x.astype(np.float32),
        lambda x: np.dstack([x, np.full(x.shape[:2], 255, np.uint8)]),
        lambda x: x.transpose(2, 0, 1),
    ],
)
def test_any_pixel_type_gives_nearly_the_same_mask(segmenter, convert):
    assert dice(segmenter.segment(convert(FRAME)).labels, segmenter.segment(FRAME).labels) > 0.99


def test_margins_and_panels_change_little_and_get_no_mask(segmenter):
    screen = np.full((260, 480, 3), 16, np.uint8)
    screen[20:236, 200:456] = FRAME
    screen[150:, :190] = (40, 180, 140)
    labels = segmenter.segment(screen).labels
    assert labels.sum() == labels[20:236, 200:456].sum()
    assert dice(labels[20:236, 200:456], segmenter.segment(FRAME).labels) > 0.95


@pytest.mark.parametrize(
    "image", [np.zeros(9), np.zeros((2, 9, 9, 3)), np.zeros((9, 9, 7)), np.zeros((0, 9, 3))]
)
def test_a_wrong_shape_is_named(segmenter, image):
    with pytest.raises(BPTransError, match="shape"):
        segmenter.segment(image)


def test_many_frames_come_in_order_lazily_even_from_one_reused_buffer(segmenter):
    buffer, read = np.empty_like(FRAME), []

    def camera():
        for index in itertools.cycle([20, 52, 30]):
            buffer[:] = synthetic(index)[0]
            read.append(index)
            yield buffer

    results = list(itertools.islice(segmenter.segment_many(camera()), 6))
    assert len(read) < 16
    for index, result in zip(read, results, strict=False):
        assert np.array_equal(result.labels, segmenter.segment(synthetic(index)[0]).labels)


def test_sensitivity_moves_the_threshold_and_not_the_confidence(segmenter):
    usual = segmenter.segment(synthetic(52)[0])
    eager = Segmenter.load(sensitivity=1 - usual.confidence / 100).segment(synthetic(52)[0])
    assert eager.labels.any()
    assert not usual.labels.any()
    assert eager.confidence == pytest.approx(usual.confidence, abs=1e-4)


def test_pcs_sharpens_probabilities_and_nothing_else(segmenter):
    plain, sharp = segmenter.segment(FRAME), Segmenter.load(device="cpu", pcs=True).segment(FRAME)
    assert np.array_equal(plain.labels, sharp.labels)
    assert plain.confidence == sharp.confidence
    assert (
        sharp.probabilities[plain.labels > 0].mean() > plain.probabilities[plain.labels > 0].mean()
    )


def test_onnx_runtime_agrees_with_torch(segmenter):
    assert segmenter.runtime.name == "ONNX Runtime"
    quick, plain = segmenter.segment(FRAME), in_torch().segment(FRAME)
    assert np.abs(quick.logit_map.logits - plain.logit_map.logits).max() < 0.01
    assert dice(quick.labels, plain.labels) > 0.999


@pytest.mark.parametrize("finding", [find_model("fast"), find_refiner()], ids=["fast", "refiner"])
def test_bundled_graphs_need_no_export_and_agree_with_the_code(finding):
    model = finish(finding)
    size, graph = model.config.size, bundled_graph(model.config).read_bytes()
    pixels = np.dstack([FRAME] * 3)[: size // 2, : size // 2, : model.config.channels]
    frames, views = [pixels.repeat(2, 0).repeat(2, 1)], [Box(0, 0, size, size)]
    quick = OnnxRuntime(graph, size, 1, model.path).infer(frames, views)
    plain = TorchRuntime(load_network(model), "cpu").infer(frames, views)
    for ours, expected in zip(quick, plain, strict=True):
        assert ours == pytest.approx(expected, abs=0.01)


def test_accurate_merged_and_exported_agrees_with_its_adapters_in_torch():
    try:
        plain = in_torch("accurate").segment(FRAME)
    except BPTransError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip("the hub cannot be reached")
    assert dice(plain.labels, MASK) > 0.9
    assert dice(Segmenter.load("accurate", "cpu").segment(FRAME).labels, plain.labels) > 0.999


def test_resizing_on_a_device_matches_resizing_on_the_cpu():
    frame = FRAME.repeat(5, 0).repeat(5, 1)
    expected = crop_resize(frame, Box(0, 0, *frame.shape[:2]), 288)
    assert np.abs(resize_tensor(torch.tensor(frame), 288).numpy() - expected).mean() < 1


def test_after_running_out_of_memory_the_batch_shrinks(monkeypatch):
    plain = in_torch()
    plain.runtime.batch_size = 4
    stack = torch.stack

    def cramped(tensors):
        if len(tensors) > 2:
            raise torch.OutOfMemoryError
        return stack(tensors)

    monkeypatch.setattr(torch, "stack", cramped)
    frames = [synthetic(index)[0] for index in (20, 52, 24, 54, 30)]
    assert [r.labels.any() for r in plain.segment_many(frames)] == [True, False, True, False, True]
    assert plain.runtime.batch_size == 2


@pytest.mark.parametrize("device", ["cuda:99", "gpu"])
def test_a_missing_device_is_not_swapped_for_another(device):
    with pytest.raises(BPTransError, match=device):
        Segmenter.load(device=device)


def test_fast_keeps_its_score_on_kvasir(segmenter, real_data):
    scores = summarise(finish(evaluate(segmenter, find_pairs(real_data / "data/test/kvasir"))))
    assert scores.dice >= 0.87
