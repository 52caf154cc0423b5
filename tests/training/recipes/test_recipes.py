import itertools
import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from making import noise, synthetic, write_dataset, write_image, write_tiny_model
from safetensors import safe_open
from safetensors.torch import load_file

from napari_bptrans import BPTransError, Segmenter
from napari_bptrans.inference.torch_runtime import TorchRuntime
from napari_bptrans.masks.box import Box
from napari_bptrans.model.catalogue import BUNDLED, find_model
from napari_bptrans.model.checkpoint import load_network
from napari_bptrans.model.config import ModelConfig
from napari_bptrans.progress import finish
from napari_bptrans.sources.dataset import Unmasked
from napari_bptrans.training.recipes import runs
from napari_bptrans.training.recipes.recipe import DataPart, Recipe, read_recipe
from napari_bptrans.training.recipes.splits import splits
from napari_bptrans.training.settings import TrainSettings

RECIPES = Path(__file__).parents[3] / "recipes"
TINY = """pretrained = ""
[model]
encoder = "mobilenetv3_small_050"
size = 64
gate_width = 8
[train]
epochs = 3
batch_size = 2
sizes = [64]
decay = 0.5
[[data]]
path = "set"
validate = ["c"]
"""


@pytest.fixture
def recipe(tmp_path):
    names = ["a/1", "a/2", "b/1", "b/2", "c/1", "c/2"]
    write_dataset(
        tmp_path / "set", dict(zip(names, map(synthetic, [20, 52, 24, 30, 22, 54]), strict=True))
    )
    (path := tmp_path / "tiny.toml").write_text(TINY)
    return path


def test_a_killed_run_resumes_to_the_same_weights(recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "SAVE_SECONDS", 0)
    (whole,) = finish(runs.train_recipe(recipe, tmp_path / "whole", device="cpu"))
    killed = runs.train_recipe(recipe, tmp_path / "resumed", device="cpu")
    assert [progress.done for progress in itertools.islice(killed, 3)] == [1, 2, 3]
    killed.close()
    job = runs.train_recipe(recipe, tmp_path / "resumed", device="cpu")
    assert next(job).done == 4
    (resumed,) = finish(job)
    first, second = load_file(whole.checkpoint), load_file(resumed.checkpoint)
    assert all(torch.equal(first[key], second[key]) for key in first)
    assert resumed.validation["set"].frames == 2
    assert finish(find_model(resumed.checkpoint)).provenance.recipe["train"]["epochs"] == 3

    recipe.write_text(TINY.replace("decay = 0.5", "decay = 0.4"))
    with pytest.raises(BPTransError, match="other settings"):
        finish(runs.train_recipe(recipe, tmp_path / "resumed"))


def test_a_run_goes_on_from_its_start_and_keeps_its_partner_whole(recipe, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_bptrans.inference.runtime.find_spec", lambda _: None)
    start, partner = (
        write_tiny_model(tmp_path / f"{seed}.safetensors", seed=seed) for seed in (1, 2)
    )
    text = TINY.replace("gate_width = 8", "gate_width = 8\ndetail = true\npresence = true")
    text = text.replace("[model]", "[model]\npartner_share = 0.25")
    recipe.write_text(f"start = '1.safetensors'\npartner = '{partner}'\n{text}")
    (trained,) = finish(runs.train_recipe(recipe, tmp_path, device="cpu"))
    result, key = load_file(trained.checkpoint), "cfm.out.conv.weight"
    assert 1e-4 < (result[key] - load_file(start)[key]).abs().max() < 2e-3
    for key, value in load_file(partner).items():
        assert torch.equal(result[f"partner.{key}"], value.to(result[f"partner.{key}"].dtype))

    model = finish(find_model(trained.checkpoint))
    assert (model.provenance.parent, model.provenance.recipe["partner"]) == (
        "1.safetensors",
        "2.safetensors",
    )
    other = Segmenter.load(partner, "cpu").segment(frame := synthetic(20)[0]).logit_map.logits
    partner.unlink()
    both = Segmenter.load(trained.checkpoint, "cpu").segment(frame).logit_map.logits
    network = load_network(model)
    network.partner = None
    (alone,), _ = TorchRuntime(network, "cpu").infer([frame], [Box(0, 0, *frame.shape[:2])])
    assert both == pytest.approx(0.75 * alone + 0.25 * other, abs=1e-3)


def test_an_anchor_takes_back_two_fifths_of_the_training(recipe, tmp_path):
    (first,) = finish(runs.train_recipe(recipe, tmp_path, device="cpu"))
    start, key, ends = Path(first.checkpoint).name, "cfm.out.bn.running_mean", []
    for name, anchor in (("free", ""), ("held", start)):
        (path := recipe.with_stem(name)).write_text(f"start='{start}'\nanchor='{anchor}'\n{TINY}")
        ends.append(
            load_file(finish(runs.train_recipe(path, tmp_path, device="cpu"))[0].checkpoint)[key]
        )
    assert not torch.allclose(*ends)
    assert torch.allclose(
        ends[1], 0.6 * ends[0] + 0.4 * load_file(first.checkpoint)[key], atol=1e-6
    )


def test_each_clip_is_held_out_in_exactly_one_fold(recipe):
    recipe.write_text("folds = 3\n" + TINY.replace('validate = ["c"]', ""))
    folds = splits(read_recipe(recipe), recipe.parent)
    held = [{pair.group for pair in fold.validation["set"]} for fold in folds]
    assert sorted(map(sorted, held)) == [["a"], ["b"], ["c"]]
    for fold, groups in zip(folds, held, strict=True):
        assert {pair.group for pair in fold.training} == {"a", "b", "c"} - groups


def test_a_recipe_inherits_all_that_it_does_not_state(recipe):
    recipe.write_text(f'data_root = "frames"\n{TINY}[[data]]\npath = "dropped"')
    heir = recipe.parent / "below" / "heir.toml"
    heir.parent.mkdir()
    heir.write_text(
        'inherit = "../tiny.toml"\n[train]\nsizes = [96]\n'
        '[[data]]\npath = "set"\nshare = 2\n[[data]]\npath = "new"\nshare = 1'
    )
    parent = read_recipe(recipe)
    assert read_recipe(heir) == replace(
        parent,
        data_root="../frames",
        train=replace(parent.train, sizes=(96,)),
        data=(DataPart(path="set", share=2, validate=("c",)), DataPart(path="new", share=1)),
    )


def test_the_gate_s_two_recipes_differ_in_the_gate_alone():
    on, off = (read_recipe(RECIPES / f"gate-{side}.toml") for side in ("on", "off"))
    assert (on.model.gate, off.model.gate) == (True, False)
    assert replace(off, model=replace(off.model, gate=True)) == on


def test_a_share_of_stills_is_held_out_and_unmasked_ones_only_train(recipe, tmp_path):
    write_dataset(tmp_path / "stills", {i: (noise(i), np.zeros((40, 56))) for i in range(10)})
    write_image(tmp_path / "bare" / "polyp.png", noise(0))
    recipe.write_text(
        f'{TINY}[[data]]\npath = "stills"\nvalidation_share = 0.3\n'
        '[[data]]\npath = "bare"\nunmasked = true'
    )
    (split,) = splits(read_recipe(recipe), tmp_path)
    assert {name: len(held) for name, held in split.validation.items()} == {"set": 2, "stills": 3}
    assert not set(split.training) & set(split.validation["stills"])
    assert [isinstance(pair, Unmasked) for pair in split.training] == [False] * 11 + [True]


def test_a_recipe_saved_on_windows_reads_the_same(recipe):
    expected = read_recipe(recipe)
    recipe.write_bytes(TINY.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_recipe(recipe) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs", "epocs", r"train\.epocs\. Did you mean epochs"),
        ("epochs = 3", 'epochs = "3"', r"train\.epochs must be a number"),
        ("batch_size = 2", "batch_size = true", "batch_size must be a whole number"),
        ("decay = 0.5", "decay = nan", "decay is nan"),
        ("size = 64", "size = 100", "multiple of 32"),
        ('pretrained = ""', "", "pretrained is missing"),
        ("[model]", 'start = "absent.safetensors"\n[model]', "absent.safetensors"),
        ("[model]", 'partner = "fast"\n[model]', "do not fit"),
        ("[model]", '[model]\npartner = "resnet18"', "partner has no weights"),
        ("[model]", "[model", "line 2"),
        ("[model]", 'inherit = "tiny.toml"\n[model]', "inherits from itself"),
        ("[model]", 'inherit = "absent.toml"\n[model]', "Cannot read .*absent.toml"),
        ('["c"]', '["c"]\nunmasked = true', "no masks to validate on"),
        ('["c"]', '["d"]', "validate names d"),
        ("decay = 0.5", 'frozen = ["stem"]', "frozen names 'stem'"),
        ("[model]", "#" * 1_000_001, "not a recipe"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_in_a_recipe_is_named(recipe, old, new, message):
    recipe.write_text(TINY.replace(old, new))
    with pytest.raises(BPTransError, match=message):
        finish(runs.train_recipe(recipe, recipe.parent / "out"))


def test_the_paper_s_recipe_has_the_paper_s_settings():
    paper = read_recipe(RECIPES / "paper.toml")
    assert paper.model == ModelConfig("pvt_v2_b2", 352)
    assert paper.train == TrainSettings(
        epochs=120, batch_size=8, sizes=(256, 352, 448), encoder_rate=1e-4, head_rate=1e-4
    )


@pytest.mark.parametrize("name", [*BUNDLED, "refiner"])
def test_each_bundled_model_records_its_committed_recipe(name):
    weights = Path(runs.__file__).parents[2] / "model" / "weights" / f"{name}.safetensors"
    with safe_open(weights, "numpy") as file:
        recorded = json.loads(file.metadata()["bptrans"])["recipe"]
    committed = json.loads(json.dumps(asdict(read_recipe(RECIPES / f"{name}.toml"))))
    # A key that is newer than the model must be at its default.
    for table, defaults in asdict(Recipe(data=(DataPart(path=""),), pretrained="")).items():
        if isinstance(defaults, dict):
            recorded[table] = defaults | recorded[table]
        recorded.setdefault(table, defaults)
    recorded["data"] = [asdict(DataPart(path="")) | part for part in recorded["data"]]
    assert recorded == committed
