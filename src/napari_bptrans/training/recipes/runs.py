"""Carries out a recipe: trains, resumes, writes the checkpoint and scores it."""

import hashlib
import json
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean

import torch

from napari_bptrans import paths
from napari_bptrans.errors import SettingsError
from napari_bptrans.masks.metrics import Scores, summarise
from napari_bptrans.model.catalogue import (
    BUNDLED,
    POLYP_PVT_SUFFIXES,
    ModelFile,
    Provenance,
    adapted_encoder,
    find_model,
)
from napari_bptrans.model.checkpoint import (
    blend_with,
    load_encoder,
    load_network,
    load_weights,
    own_weights,
    save_checkpoint,
)
from napari_bptrans.model.hub import fetch_encoder
from napari_bptrans.model.network import BPTrans
from napari_bptrans.progress import Job, Progress
from napari_bptrans.sources.dataset import Example
from napari_bptrans.training.data.batches import Batches
from napari_bptrans.training.data.model_labelling import label_unmasked
from napari_bptrans.training.distributed import World, join_world
from napari_bptrans.training.loop import Trainer
from napari_bptrans.training.recipes.recipe import Recipe, read_recipe
from napari_bptrans.training.recipes.splits import Split, splits
from napari_bptrans.training.scoring import score_network

SAVE_SECONDS = 60
ANCHOR_SHARE = 0.4  # Of the result; it keeps what the earlier stage had learnt.


@dataclass(frozen=True)
class Trained:
    """A checkpoint, and its scores on each dataset's held-out frames."""

    checkpoint: str
    validation: dict[str, Scores]


def train_recipe(
    path: Path, out: Path, *, data: Path | None = None, device: str = "auto"
) -> Job[list[Trained]]:
    """Train the recipe's model, or one for each fold, into ``out``. Run it again to resume."""
    recipe = read_recipe(path)
    parts = splits(recipe, data or path.parent / recipe.data_root)
    trained = []
    with join_world(device) as world:
        for number, split in enumerate(parts, start=1):
            name = f"{path.stem}-fold{number}" if len(parts) > 1 else path.stem
            checkpoint = out / f"{name}.safetensors"
            network = yield from _train(recipe, split, checkpoint, world)
            if world.is_main:
                save_checkpoint(network, checkpoint, provenance_of(recipe), compact=True)
                scores = {}
                if not recipe.model.prompts:
                    for dataset, pairs in split.validation.items():
                        frames = yield from score_network(network, world.device, pairs)
                        scores[dataset] = summarise(frames)
                trained.append(Trained(str(checkpoint), scores))
    return trained


def provenance_of(recipe: Recipe) -> Provenance:
    """Files go by their names alone, since a checkpoint is shared and folders are private."""
    settings = asdict(recipe)
    for key in ("pretrained", "start", "anchor", "partner", "teacher"):
        if settings[key].endswith((".safetensors", *POLYP_PVT_SUFFIXES)):
            settings[key] = Path(settings[key]).name
    return Provenance(settings, settings["start"] or settings["pretrained"])


def describe_run(recipe: Recipe, split: Split) -> str:
    """What must be the same for a run to resume. Its length and how it infers may change."""
    fixed = asdict(replace(recipe, data_root=""))
    fixed["train"]["epochs"] = 1
    fixed["model"] |= {"size": 352, "soften": False, "threshold": 0.5}
    del fixed["model"]["partner_share"]
    names = [pair.name.as_posix() for pair in split.training]
    return hashlib.sha256(json.dumps([fixed, names]).encode()).hexdigest()


def _find(model: str, out: Path) -> Job[ModelFile]:
    return find_model(model if model in BUNDLED else out / model)


def _first_network(recipe: Recipe, out: Path) -> Job[tuple[BPTrans, dict[str, torch.Tensor]]]:
    """The network as training begins, and the anchor's weights."""
    if recipe.model.adapter_rank and recipe.pretrained != adapted_encoder(recipe.model):
        raise SettingsError(f"With adapters, pretrained must be {adapted_encoder(recipe.model)!r}.")
    torch.manual_seed(recipe.train.seed)
    network = BPTrans(recipe.model, drop_path=recipe.train.drop_path)
    if recipe.pretrained:
        load_encoder(network, (yield from fetch_encoder(recipe.pretrained)))
    anchor = {}
    if recipe.anchor:  # Through the network, so that a misfit fails before training.
        load_weights(network, (yield from _find(recipe.anchor, out)).path)
        anchor = own_weights(network)
    if recipe.start:
        load_weights(network, (yield from _find(recipe.start, out)).path)
    if recipe.partner:
        partner = yield from _find(recipe.partner, out)
        load_weights(network.add_partner(partner.config.encoder), partner.path)
    return network, anchor


def _train(recipe: Recipe, split: Split, checkpoint: Path, world: World) -> Job[BPTrans]:
    network, anchor = yield from _first_network(recipe, checkpoint.parent)
    teacher = None
    if recipe.teacher:
        teacher = load_network((yield from _find(recipe.teacher, checkpoint.parent)))
    trainer = Trainer(network, recipe.train, world, teacher=teacher)
    state, run = checkpoint.with_suffix(".resume"), describe_run(recipe, split)

    def save() -> float:
        if world.is_main:
            trainer.save(state, run)
        return time.monotonic()

    if world.broadcast(paths.exists(state)):
        trainer.restore(state, run)
    saved = save()  # A folder that cannot be written should fail now.
    examples: Sequence[Example] = split.training
    if teacher is not None:
        examples = yield from label_unmasked(teacher, examples)
    batches = Batches(examples, split.weights, recipe.model, recipe.train, recipe.augment, world)
    stage = f"Training {checkpoint.stem} on {world.device}"
    recent: deque[float] = deque(maxlen=50)
    for loss in trainer.losses(batches):
        recent.append(loss)
        if time.monotonic() - saved > SAVE_SECONDS:
            saved = save()
        yield Progress(stage, trainer.step, len(batches), f"loss {fmean(recent):.3f}")
    save()
    blend_with(network, anchor, ANCHOR_SHARE)
    return network
