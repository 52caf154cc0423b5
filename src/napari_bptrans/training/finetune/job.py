"""The Fine-tune job: learn from a project's reviewed frames, and keep the result if it is ahead."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from napari_bptrans.errors import ProjectError
from napari_bptrans.masks.appearance import appearance_of
from napari_bptrans.masks.view import field_of_view
from napari_bptrans.model.catalogue import ModelFile, Provenance, find_model
from napari_bptrans.model.checkpoint import blend_with, load_network, own_weights, save_checkpoint
from napari_bptrans.model.network import BPTrans
from napari_bptrans.progress import Job, Progress, finish
from napari_bptrans.project.model_table import Version
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.sources.dataset import Example, find_pairs
from napari_bptrans.training.data.batches import Batches
from napari_bptrans.training.data.examples import InMemoryExample, evenly_spaced
from napari_bptrans.training.distributed import World, join_world
from napari_bptrans.training.finetune import reviewed_frames
from napari_bptrans.training.finetune.holdout import hold_out, scenes
from napari_bptrans.training.finetune.presence_calibration import PresenceCalibration
from napari_bptrans.training.finetune.verdict import Verdict, judge
from napari_bptrans.training.loop import Trainer
from napari_bptrans.training.scoring import score_network
from napari_bptrans.training.settings import Augmentation, FineTuneSettings, TrainSettings

EPOCHS = 30
BLEND = 0.35  # The new weights' share; the rest is the parent's, against forgetting.
EMPTY_SHARE = 0.2, 0.4  # The least and the most of each batch, given any polyp-free frames.
AUGMENTATION = Augmentation(
    colour_exchange=0.5, rotation=0.5, blur=0.25, zoom=(0.55, 1.5), light=0.3
)
_CHECKS = 4  # Scores for the live plot. Each takes time from training, so they are few and small.
_CHECKED_FRAMES = 16


@dataclass(frozen=True)
class TrainingStep(Progress):
    """A point of the live plot. ``dice`` is set when held_out-out frames have just been scored."""

    loss: float | None = None
    dice: float | None = None


@dataclass(frozen=True)
class FineTuned:
    """The new model, and whether it became the active one."""

    model: str
    path: str
    parent: str
    frames: int
    verdict: Verdict
    active: bool

    def __str__(self) -> str:
        fate = "is now the active model" if self.active else "was saved, but is not active"
        return f"{self.verdict} {self.model} {fate}."


class ValidationSet(NamedTuple):
    examples: Sequence[Example]
    names: list[str]
    by_model: list[bool]
    descriptors: list[bytes]


def fine_tune(project: ProjectStore, settings: FineTuneSettings) -> Job[FineTuned | None]:
    """Nothing is written until the end. Under torchrun, all but the main process return None."""
    with join_world(settings.device) as world:
        chosen, absent = world.broadcast(reviewed_frames.choose_frames(project))
        reviewed_frames.check_enough(chosen, absent)
        parent = yield from find_model(project.models.resolve(settings.model))
        learnt = parent.provenance.recipe.get("frames", [])
        frame_ids = [frame_id for frame_id, _ in chosen]
        train_frames = yield from reviewed_frames.read_reviewed_frames(project, frame_ids)
        if settings.validate:
            validation = yield from _read_validation_set(settings.validate)
        else:
            train_frames, held_out = hold_out(train_frames, set(learnt))
            names, by_model = [x.name for x in held_out], [x.by_model for x in held_out]
            validation = ValidationSet(held_out, names, by_model, [x.descriptor for x in held_out])
        network = load_network(parent)
        old = yield from score_network(network, world.device, validation.examples)
        train = _train_settings(parent, settings)
        if all(frame.mask.any() for frame in train_frames):  # It would only learn to say "polyp".
            train = replace(train, presence_weight=0)
        seconds = 60 * settings.minutes
        yield from _train(network, train_frames, validation.examples, train, seconds, world)
    if not world.is_main:
        return None
    new = yield from score_network(network, world.device, validation.examples)
    verdict = judge(old, new, validation.names, validation.by_model, scenes(validation.descriptors))
    record = {
        "train": asdict(train),
        "augment": asdict(AUGMENTATION),
        "minutes": settings.minutes,
        "blend": BLEND,
        "frames": sorted({*learnt, *(frame.identity for frame in train_frames)}),
        "verdict": asdict(replace(verdict, worse_frames=())),
    }
    name = project.models.next_name()
    path = project.models.path(name)
    try:
        save_checkpoint(network, path, Provenance(record, parent.identity))
    except OSError as error:
        raise ProjectError(f"Cannot write {path}: {error.strerror}. Make room there.") from error
    created = datetime.now().astimezone().isoformat(timespec="seconds")
    version = Version(name, parent.name, created, len(train_frames), verdict.outcome, str(verdict))
    project.models.add(version, activate=verdict.is_ahead)
    return FineTuned(name, str(path), parent.name, len(train_frames), verdict, verdict.is_ahead)


def _read_validation_set(dataset: Path) -> Job[ValidationSet]:
    pairs = find_pairs(dataset)
    descriptors: list[bytes] = []
    for pair in pairs:
        yield Progress("Reading the validation set", len(descriptors), len(pairs))
        image, _ = pair.read()
        descriptors.append(appearance_of(image, field_of_view(image)).descriptor)
    names = [pair.name.as_posix() for pair in pairs]
    return ValidationSet(pairs, names, [False] * len(pairs), descriptors)


def _train_settings(parent: ModelFile, settings: FineTuneSettings) -> TrainSettings:
    """The sizes and the frozen parts that the parent was trained with, at a gentler rate."""
    inherited = parent.provenance.recipe.get("train", {})
    return TrainSettings(
        epochs=EPOCHS,
        sizes=tuple(inherited.get("sizes", [parent.config.size])),
        every_size=False,
        encoder_rate=settings.learning_rate,
        head_rate=settings.learning_rate,
        warmup_steps=5,
        decay=0.7,
        drop_path=0,
        frozen=tuple(inherited.get("frozen", [])),
        iou_on_empty=False,
        seed=settings.seed,
    )


def _weights(train_frames: Sequence[InMemoryExample]) -> list[float]:
    """How often each frame is drawn."""
    is_empty = np.array([not frame.mask.any() for frame in train_frames])
    found = float(is_empty.mean())
    share = float(np.clip(found, *EMPTY_SHARE))
    return [share / found if empty else (1 - share) / (1 - found) for empty in is_empty]


def _train(
    network: BPTrans,
    train_frames: Sequence[InMemoryExample],
    held_out: Sequence[Example],
    train: TrainSettings,
    seconds: float,
    world: World,
) -> Job[None]:
    trainer = Trainer(network, train, world, keep_statistics=True)
    parent, calibration = own_weights(network), PresenceCalibration(network, train_frames)
    weights = _weights(train_frames)
    batches = Batches(train_frames, weights, network.config, train, AUGMENTATION, world)
    checked = evenly_spaced(held_out, _CHECKED_FRAMES)
    stage = f"Fine-tuning on {world.device}"

    def dice() -> float | None:
        scores = finish(score_network(network, world.device, checked))
        return fmean(score.dice for score in scores) if scores else None

    yield TrainingStep(stage, 0, 100, dice=dice())
    checks = 1
    for loss in trainer.losses(batches, seconds):
        if due := trainer.share_done >= checks / _CHECKS:
            checks += 1
        done = round(100 * trainer.share_done)
        yield TrainingStep(stage, done, 100, f"loss {loss:.2f}", loss, dice() if due else None)
    blend_with(network, parent, 1 - BLEND)
    calibration.restore()
    yield TrainingStep(stage, 100, 100, dice=dice())
