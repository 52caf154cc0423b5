import json
from pathlib import Path

import pytest
import timm
import torch
from making import TINY, write_tiny_model
from safetensors.torch import load_file, save_file

from napari_bptrans import BPTransError, Segmenter
from napari_bptrans.model import catalogue, hub
from napari_bptrans.model.checkpoint import load_encoder, load_network
from napari_bptrans.model.config import ModelConfig
from napari_bptrans.model.network import BPTrans
from napari_bptrans.progress import finish


def rewrite(path, change_weights=lambda _: None, **changes):
    weights = load_file(path)
    change_weights(weights)
    record = json.loads(catalogue.metadata(TINY, catalogue.Provenance())["bptrans"]) | changes
    save_file(weights, changed := path.with_stem("changed"), {"bptrans": json.dumps(record)})
    return changed


def test_a_checkpoint_comes_back_whole(tmp_path):
    model = finish(catalogue.find_model(write_tiny_model(tmp_path / "a.safetensors", seed=3)))
    torch.manual_seed(3)
    expected = BPTrans(TINY).state_dict()
    assert model.config == TINY
    assert all(torch.equal(v, expected[k]) for k, v in load_network(model).state_dict().items())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w.pop("cfm_out.bias"), "1 missing"),
        (lambda w: w.update(extra=torch.ones(1)), "1 unknown"),
        (lambda w: w.update({"cfm_out.bias": torch.ones(2)}), "another shape"),
        (lambda w: w["cfm_out.bias"].fill_(torch.nan), "not finite"),
    ],
)
def test_loading_is_strict(tmp_path, change, message):
    with pytest.raises(BPTransError, match=message):
        Segmenter.load(rewrite(write_tiny_model(tmp_path / "a.safetensors"), change))


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    path = rewrite(write_tiny_model(tmp_path / "a.safetensors"), format=99)
    before = path.read_bytes()
    with pytest.raises(BPTransError, match="newer napari-bptrans"):
        Segmenter.load(path)
    assert path.read_bytes() == before


def test_a_checkpoint_cannot_name_an_encoder_to_download(tmp_path):
    path = rewrite(write_tiny_model(tmp_path / "a.safetensors"), config={"encoder": "hf-hub:a/b"})
    with pytest.raises(BPTransError, match="no encoder named"):
        Segmenter.load(path)


@pytest.mark.parametrize("name", ["cut.safetensors", "cut.pth"])
def test_a_damaged_checkpoint_is_named(tmp_path, name):
    path = write_tiny_model(tmp_path / name)
    path.write_bytes(path.read_bytes()[:-999])
    with pytest.raises(BPTransError, match=name):
        Segmenter.load(path)


def test_a_pickle_that_runs_code_is_refused(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"weight": Trap()}, tmp_path / "trap.pth")
    with pytest.raises(BPTransError, match="could run code"):
        Segmenter.load(tmp_path / "trap.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("name", "message"), [("paper", "untrained"), ("fats", "fast, accurate")])
def test_a_model_that_is_not_there_says_what_to_do(name, message):
    with pytest.raises(BPTransError, match=message):
        Segmenter.load(name)


def test_timm_s_own_pvt_weights_reach_the_encoder(tmp_path):
    published = timm.create_model("pvt_v2_b0").state_dict()
    save_file(published, tmp_path / "pvt.safetensors")
    network = BPTrans(ModelConfig("pvt_v2_b0"))
    load_encoder(network, tmp_path / "pvt.safetensors")
    loaded = network.encoder.backbone.stages_2.blocks[1].mlp.fc1.weight
    assert torch.equal(loaded, published["stages.2.blocks.1.mlp.fc1.weight"])


def test_offline_the_download_is_announced_and_then_explained(monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    job = catalogue.find_model("accurate")
    assert "facebook/dinov2-small (88 MB)" in next(job).stage
    with pytest.raises(BPTransError, match="'fast', which works offline"):
        next(job)


def test_a_local_encoder_must_have_the_right_hash(tmp_path, monkeypatch):
    monkeypatch.setenv(hub.LOCAL_FILE_VARIABLE, str(write_tiny_model(tmp_path / "a.safetensors")))
    with pytest.raises(BPTransError, match="SHA-256"):
        Segmenter.load("accurate")


def test_the_bundled_weights_fit_in_32_mb():
    sizes = [
        path.stat().st_size
        for path in Path(catalogue.__file__).parent.glob("weights/*.safetensors")
    ]
    assert len(sizes) == len([*catalogue.BUNDLED, "refiner"])
    assert sum(sizes) < 32_000_000
