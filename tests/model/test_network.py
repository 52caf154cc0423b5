import json
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from making import TINY

from napari_bptrans.model.catalogue import find_model
from napari_bptrans.model.checkpoint import load_network
from napari_bptrans.model.config import ModelConfig
from napari_bptrans.model.encoders import LowRankAdapter, merge_adapters
from napari_bptrans.model.head import BoundaryGate
from napari_bptrans.model.network import BPTrans
from napari_bptrans.progress import finish


def oracle_weight(key, shape):
    if key.endswith("num_batches_tracked"):
        return torch.tensor(0)
    drawn = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape)
    if len(shape) > 1:
        value = drawn / np.sqrt(np.prod(shape[1:]))
    elif key.endswith("running_var"):
        value = 1 + 0.1 * np.abs(drawn)
    else:
        value = key.endswith(".weight") + 0.1 * drawn
    return torch.tensor(value, dtype=torch.float32)


def test_a_polyp_pvt_checkpoint_reproduces_the_published_network(real_data, tmp_path):
    shapes = dict(json.loads((real_data / "oracle/polyp_pvt_keys.json").read_text()))
    torch.save(
        {key: oracle_weight(key, shape) for key, shape in shapes.items()}, tmp_path / "a.pth"
    )
    network = load_network(finish(find_model(tmp_path / "a.pth")))
    seen = {}
    network.cfm.register_forward_hook(lambda _, inputs, out: seen.update(x4=inputs[2], F=out))
    network.sam.register_forward_hook(lambda _, inputs, out: seen.update(T=inputs[1], sam=out))
    image = np.random.RandomState(0).standard_normal((1, 3, 352, 352)).astype(np.float32)
    with torch.no_grad():
        outputs = network(torch.tensor(image))
    for name, logits in zip(("z1", "z2"), outputs.supervised, strict=True):
        seen[name] = torch.nn.functional.interpolate(logits, scale_factor=8, mode="bilinear")
    expected = np.load(real_data / "oracle/polyp_pvt_outputs.npz")
    assert set(seen) == set(expected)
    for name, value in seen.items():
        error = np.linalg.norm(value.numpy() - expected[name]) / np.linalg.norm(expected[name])
        assert error < 1e-5, name
    assert torch.equal(outputs.mask, sum(outputs.supervised))


@pytest.mark.parametrize(("gate", "count"), [(True, 29_828_757), (False, 25_107_604)])
def test_the_paper_s_network_has_its_number_of_parameters(gate, count):
    assert sum(p.numel() for p in BPTrans(ModelConfig(gate=gate)).parameters()) == count


@pytest.mark.parametrize("encoder", ["resnet10t", "pvt_v2_b0", "vit_tiny_patch16_224"])
def test_the_same_class_takes_other_encoders(encoder):
    outputs = BPTrans(replace(TINY, encoder=encoder))(torch.randn(2, 3, 96, 96))
    assert outputs.mask.shape == (2, 1, 24, 24)
    assert outputs.gate.shape == (2, 1, 3, 3)
    assert outputs.presence.shape == (2,)


def test_the_gate_amplifies_by_one_plus_its_map():
    features = torch.randn(2, 6, 5, 5)
    gated, logits = BoundaryGate(6, 4)(features)
    assert torch.allclose(gated / features, 1 + logits.sigmoid().expand_as(features))


def test_merging_adapters_changes_nothing():
    network = BPTrans(replace(TINY, encoder="vit_tiny_patch16_224", adapter_rank=4)).eval()
    images = torch.randn(1, 3, 64, 64)
    plain = network(images).mask
    for part in network.modules():
        if isinstance(part, LowRankAdapter):
            torch.nn.init.normal_(part.up, std=0.1)
    adapted = network(images).mask
    merge_adapters(network)
    assert not any(isinstance(part, LowRankAdapter) for part in network.modules())
    assert (network(images).mask - adapted).norm() < 0.01 * (plain - adapted).norm()
