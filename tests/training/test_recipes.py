import itertools
import json
from dataclasses import asdict
from pathlib import Path

import pytest
import torch
from making import synthetic, write_dataset
from safetensors import safe_open
from safetensors.torch import load_file

from napari_bptrans import BPTransError
from napari_bptrans.model.catalogue import BUNDLED, find_model
from napari_bptrans.model.config import ModelConfig
from napari_bptrans.progress import finish
from napari_bptrans.training import runs
from napari_bptrans.training.recipe import read_recipe
from napari_bptrans.training.settings import TrainSettings
from napari_bptrans.training.splits import splits

RECIPES = Path(__file__).parents[2] / "recipes"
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


def test_each_clip_is_held_out_in_exactly_one_fold(recipe):
    recipe.write_text("folds = 3\n" + TINY.replace('validate = ["c"]', ""))
    folds = splits(read_recipe(recipe), recipe.parent)
    held = [{pair.group for pair in fold.validation["set"]} for fold in folds]
    assert sorted(map(sorted, held)) == [["a"], ["b"], ["c"]]
    for fold, groups in zip(folds, held, strict=True):
        assert {pair.group for pair in fold.training} == {"a", "b", "c"} - groups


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
        ("[model]", "[model", "line 2"),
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
    assert paper.train == TrainSettings(120, 8, (256, 352, 448), True, 1e-4, 1e-4, 1e-4)


@pytest.mark.parametrize("name", [*BUNDLED, "refiner"])
def test_each_bundled_model_records_its_committed_recipe(name):
    weights = Path(runs.__file__).parents[1] / "model" / "weights" / f"{name}.safetensors"
    with safe_open(weights, "numpy") as file:
        recorded = json.loads(file.metadata()["bptrans"])["recipe"]
    assert recorded == json.loads(json.dumps(asdict(read_recipe(RECIPES / f"{name}.toml"))))
