"""These need only torch's stack: on a bare GPU machine, run pytest --noconftest on this file."""

import numpy as np
import pytest
import torch

from napari_bptrans import Segmenter
from napari_bptrans.masks.box import bounding_box
from napari_bptrans.model.config import ModelConfig
from napari_bptrans.model.network import BPTrans
from napari_bptrans.sources.synthetic import synthetic_frame
from napari_bptrans.training.data.batches import Batches
from napari_bptrans.training.data.examples import InMemoryExample
from napari_bptrans.training.distributed import World
from napari_bptrans.training.loop import Trainer
from napari_bptrans.training.settings import Augmentation, TrainSettings

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
mps = pytest.mark.skipif(not torch.backends.mps.is_available(), reason="there is no MPS device")


@cuda
def test_cuda_is_the_default():
    assert Segmenter.load().device == "cuda:0"


@pytest.mark.parametrize(
    "device", [pytest.param("cuda", marks=cuda), pytest.param("mps", marks=mps)]
)
def test_batches_of_mixed_sizes_and_types_agree_with_the_cpu(device):
    frames = [synthetic_frame(i)[0].repeat(1 + i % 3, 0) / 255 for i in range(14, 34)]
    sides = (Segmenter.load(device=name).segment_many(frames) for name in (device, "cpu"))
    for on_gpu, on_cpu in zip(*sides, strict=True):
        assert (on_gpu.labels != on_cpu.labels).sum() < 0.02 * on_cpu.labels.sum()


@cuda
def test_a_box_gives_the_cpu_s_outline():
    frame, mask = synthetic_frame(24)
    on_gpu, on_cpu = (
        Segmenter.load(device=name).refine(frame, box=bounding_box(mask)).labels
        for name in ("cuda", "cpu")
    )
    assert (on_gpu != on_cpu).sum() < 0.02 * on_cpu.sum()


@cuda
def test_the_paper_s_network_learns_in_mixed_precision():
    config, world = ModelConfig(), World("cuda:0")
    settings = TrainSettings(epochs=20)
    network = BPTrans(config)
    kinds = set()
    layer = network.encoder.backbone.stages_0.blocks[0].mlp.fc1
    layer.register_forward_hook(lambda _, __, out: kinds.add(out.dtype))
    examples = [InMemoryExample(*synthetic_frame(index)) for index in range(14, 46, 4)]
    batches = Batches(examples, [1] * 8, config, settings, Augmentation(), world)
    losses = list(Trainer(network, settings, world).losses(batches))
    assert kinds in ({torch.bfloat16}, {torch.float16})
    assert np.mean(losses[-9:]) < 0.8 * np.mean(losses[:9])
