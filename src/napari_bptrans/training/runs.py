"""Carries out a recipe: trains, resumes, writes the checkpoint and scores it."""

import hashlib
import json
import time
from collections import deque
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean

import torch

from napari_bptrans.errors import SettingsError
from napari_bptrans.inference.devices import resolve_device
from napari_bptrans.model.catalogue import Provenance, adapted_encoder
from napari_bptrans.model.checkpoint import load_encoder, save_checkpoint
from napari_bptrans.model.hub import fetch_encoder
from napari_bptrans.model.network import BPTrans
from napari_bptrans.progress import Job, Progress
from napari_bptrans.training.batches import Batches
from napari_bptrans.training.loop import Trainer
from napari_bptrans.training.recipe import Recipe, read_recipe
from napari_bptrans.training.splits import Split, splits

_SAVE_SECONDS = 60


def train_recipe(path: Path, out: Path, *, data: Path | None = None, device: str = "auto"):
    recipe = read_recipe(path)
    device = resolve_device(device)
    parts = splits(recipe, data or path.parent / recipe.data_root)
    for number, split in enumerate(parts, start=1):
        name = f"{path.stem}-fold{number}" if parts[1:] else path.stem
        yield from _train(recipe, split, out / f"{name}.safetensors", device)


def _describe(recipe: Recipe, split: Split) -> str:
    """What must be the same for a run to resume. Its length and its threshold may change."""
    fixed = replace(
        recipe,
        data_root="",
        train=replace(recipe.train, epochs=1),
        model=replace(recipe.model, threshold=0.5),
    )
    names = [pair.name.as_posix() for pair in split.training]
    return hashlib.sha256(json.dumps([asdict(fixed), names]).encode()).hexdigest()


def _train(recipe: Recipe, split: Split, checkpoint: Path, device: str) -> Job[None]:
    if recipe.model.adapter_rank and recipe.pretrained != adapted_encoder(recipe.model):
        raise SettingsError(f"With adapters, pretrained must be {adapted_encoder(recipe.model)!r}.")
    torch.manual_seed(recipe.train.seed)
    network = BPTrans(recipe.model, drop_path=recipe.train.drop_path)
    if recipe.pretrained:
        load_encoder(network, (yield from fetch_encoder(recipe.pretrained)))
    trainer = Trainer(network, recipe.train, device)
    state, run = checkpoint.with_suffix(".resume"), _describe(recipe, split)
    if state.exists():
        trainer.restore(state, run)
    batches = Batches(split.training, split.weights, recipe.model, recipe.train, recipe.augment)
    recent: deque[float] = deque(maxlen=50)
    saved = time.monotonic()
    for loss in trainer.losses(batches):
        recent.append(loss)
        if time.monotonic() - saved > _SAVE_SECONDS:
            trainer.save(state, run)
            saved = time.monotonic()
        stage = f"Training {checkpoint.stem} on {device}"
        yield Progress(stage, trainer.step, len(batches), f"loss {fmean(recent):.3f}")
    trainer.save(state, run)
    save_checkpoint(network, checkpoint, Provenance(asdict(recipe), recipe.pretrained))
