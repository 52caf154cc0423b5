"""A released checkpoint, and any tuned from it, must outlive the weights that the package ships."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from making import add, disc, noise, review, save_reviews, write_video
from safetensors.torch import load_file

from napari_bptrans import Segmenter
from napari_bptrans.inference import onnx_runtime
from napari_bptrans.inference.torch_runtime import TorchRuntime
from napari_bptrans.masks.box import Box
from napari_bptrans.model import catalogue, hub
from napari_bptrans.model.checkpoint import load_network, save_checkpoint
from napari_bptrans.model.network import BPTrans
from napari_bptrans.progress import finish
from napari_bptrans.project.records import FrameId
from napari_bptrans.training.finetune.job import fine_tune
from napari_bptrans.training.settings import FineTuneSettings

FORMATS = Path(__file__).parents[1] / "formats"
TUNED = FORMATS / "format-1/project/models/tuned-1.safetensors"
WITH_PARTNER = FORMATS / "format-2/with-partner.safetensors"


@pytest.fixture
def nothing_bundled(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "_WEIGHTS", tmp_path / "gone")
    monkeypatch.setattr(onnx_runtime, "bundled_graph", lambda _: tmp_path / "gone.onnx")


def in_torch(path, frame):
    network = load_network(finish(catalogue.find_model(path)))
    (logits,), _ = TorchRuntime(network, "cpu").infer([frame], [Box(0, 0, *frame.shape[:2])])
    return logits


@pytest.mark.parametrize(
    ("path", "mean", "confidence"), [(TUNED, 0.4956, 0.4538), (WITH_PARTNER, 0.0136, 0.5020)]
)
def test_each_format_answers_as_it_did_with_nothing_bundled(
    nothing_bundled, path, mean, confidence
):
    result = Segmenter.load(path, "cpu").segment(noise(0))
    assert result.logit_map.logits.mean() == pytest.approx(mean, abs=1e-3)
    assert result.confidence == pytest.approx(confidence, abs=1e-3)


def test_a_partner_of_format_2_has_two_fifths():
    assert finish(catalogue.find_model(WITH_PARTNER)).config.partner_share == 0.4


def test_a_tuned_model_holds_its_partner_and_needs_no_parent(nothing_bundled, project, tmp_path):
    parent = Path(shutil.copy(WITH_PARTNER, tmp_path))
    (source,) = add(project, write_video(tmp_path / "a.mp4", [noise(i) for i in range(3)]))
    mask = disc((40, 56), (20, 20), 8).astype(np.uint8)
    save_reviews(project, {FrameId(source.id, i): review(mask) for i in range(3)})
    project.models.activate(str(parent))
    settings = FineTuneSettings(device="cpu", minutes=0.01)
    tuned = finish(fine_tune(project, settings)).path
    parent.unlink()
    old, new = load_file(WITH_PARTNER), load_file(tuned)
    partner = [key for key in old if key.startswith("partner.")]
    assert partner
    assert all(torch.equal(old[key].float(), new[key].float()) for key in partner)
    assert not np.allclose(in_torch(tuned, noise(0)), in_torch(WITH_PARTNER, noise(0)))


def test_a_bundled_graph_takes_every_weight_from_the_checkpoint(tmp_path, monkeypatch):
    config = replace(finish(catalogue.find_model("fast")).config, threshold=0.3)
    monkeypatch.setattr(catalogue, "_WEIGHTS", tmp_path / "gone")
    torch.manual_seed(0)
    network = BPTrans(config).train()
    for _ in range(20):  # Statistics of its own, which also keep the logits in a usual range.
        network(torch.randn(2, 3, 64, 64))
    save_checkpoint(network, path := tmp_path / "other.safetensors", catalogue.Provenance())
    graph, frame = onnx_runtime.bundled_graph(config).read_bytes(), noise(0)
    runtime = onnx_runtime.OnnxRuntime(graph, config.size, 1, path)
    (logits,), _ = runtime.infer([frame], [Box(0, 0, *frame.shape[:2])])
    assert logits == pytest.approx(in_torch(path, frame), abs=0.01)


@pytest.mark.parametrize("graph", [b"", b"damaged", None], ids=["empty", "damaged", "another's"])
def test_a_bundled_graph_that_does_not_fit_is_passed_over(tmp_path, monkeypatch, graph):
    fast = onnx_runtime.bundled_graph(finish(catalogue.find_model("fast")).config)
    (path := tmp_path / "graph.onnx").write_bytes(fast.read_bytes() if graph is None else graph)
    monkeypatch.setattr(onnx_runtime, "bundled_graph", lambda _: path)
    result = Segmenter.load(TUNED, "cpu").segment(noise(0))
    assert result.confidence == pytest.approx(0.4538, abs=1e-3)


def test_the_encoder_under_released_adapters_stays_pinned():
    # Their checkpoints leave it out, and name only the architecture.
    pinned = hub.ENCODERS["vit_small_patch14_dinov2"]
    assert (pinned.repository, pinned.sha256[:16]) == ("facebook/dinov2-small", "ae1e99fcefd534ed")
