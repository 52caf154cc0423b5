"""The Fine-tune job: learn from a project's reviews, and keep the result if it is ahead."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from statistics import fmean
from typing import NamedTuple

from napari_bptrans.errors import ProjectError
from napari_bptrans.model.catalogue import ModelFile, Provenance, find_model
from napari_bptrans.model.checkpoint import load_network, save_checkpoint
from napari_bptrans.progress import Job, count
from napari_bptrans.project.model_table import Version
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.training.distributed import join_world
from napari_bptrans.training.finetune import validation
from napari_bptrans.training.finetune.frames import FrameExample, FrameReader, Kind, TrainingFrame
from napari_bptrans.training.finetune.holdout import Holdout, hold_out
from napari_bptrans.training.finetune.mixture import mixture
from napari_bptrans.training.finetune.reviewed_frames import list_reviewed
from napari_bptrans.training.finetune.sure_frames import confirm_empty, sure_frames
from napari_bptrans.training.finetune.tuner import AUGMENTATION, BLEND, TrainingStep, Tuner
from napari_bptrans.training.finetune.verdict import Verdict
from napari_bptrans.training.scoring import predictor_of
from napari_bptrans.training.settings import FineTuneSettings

JUDGED_AT = 0.45  # Of the budget. The rest goes on all frames, the held-out ones too.


@dataclass(frozen=True)
class FineTuned:
    """The new model, and whether it became the active one.

    ``frames`` counts the reviewed frames, and ``unreviewed_empty`` those that only a model saw.
    ``left_out`` names the missing sources that have reviews.
    """

    model: str
    path: str
    parent: str
    frames: int
    unreviewed_empty: int
    verdict: Verdict
    active: bool
    left_out: str = ""

    def __str__(self) -> str:
        material = count(self.frames, "reviewed frame")
        if self.unreviewed_empty:
            material += f" and {self.unreviewed_empty:,} unreviewed ones with no polyp"
        fate = "It is now the active model" if self.active else "It was saved, but is not active"
        lines = [str(self.verdict), f"{self.model} learnt from {material}. {fate}.", self.left_out]
        return "\n".join(filter(None, lines))


class _Material(NamedTuple):
    reviewed_total: int
    left_out: str
    frames: list[TrainingFrame]
    holdout: Holdout
    sure_polyps: list[TrainingFrame]


def fine_tune(project: ProjectStore, settings: FineTuneSettings) -> Job[FineTuned | None]:
    """Nothing is written until the end. Under torchrun, all but the main process return None."""
    reader = FrameReader(project)
    dataset = validation.dataset_frames(settings.validate) if settings.validate else []
    with join_world(settings.device) as world:
        parent = yield from find_model(project.models.resolve(settings.model))
        active = yield from find_model(project.models.resolve(None))
        learnt = _learnt(parent) | _learnt(active)
        material = yield from _gather(project, reader, parent, learnt, world.device)
        total, left_out, frames, holdout, sure_polyps = world.broadcast(material)
        if dataset:
            holdout = Holdout(frames, [], [], [])
        judged = dataset + validation.project_frames(holdout, sure_polyps, reader)
        old_model = predictor_of(load_network(active), world.device, active.name)
        old = yield from validation.answers_of(old_model, judged)
        del old_model

        outlined = [FrameExample(reader, frame) for frame in frames if frame.kind.is_outlined]
        tuner = Tuner(parent, settings, outlined, _scenes(frames), world)
        held_out = set(frames) - set(holdout.training)
        until = JUDGED_AT if held_out else 1.0
        yield TrainingStep(tuner.stage, 0, 100, dice=_dice(judged, old))
        yield from tuner.learn(*mixture(holdout.training, reader), until)
        new_model = predictor_of(tuner.network, world.device, "the new model")
        new = yield from validation.answers_of(new_model, judged)
        yield TrainingStep(tuner.stage, round(100 * until), 100, dice=_dice(judged, new))
        if held_out:
            yield from tuner.learn(*mixture(frames, reader, held_out), 1.0)
    if not world.is_main:
        return None

    verdict = validation.verdict_on(judged, old, new, active.name)
    reviewed = [frame for frame in frames if frame.kind != Kind.SURELY_EMPTY]
    record = {
        "train": asdict(tuner.train),
        "augment": asdict(AUGMENTATION),
        "minutes": settings.minutes,
        "blend": BLEND,
        "frames": sorted(_learnt(parent) | {frame.identity for frame in reviewed}),
        "verdict": asdict(replace(verdict, worse_frames=())),
    }
    name = project.models.next_name()
    path = project.models.path(name)
    try:
        save_checkpoint(tuner.network, path, Provenance(record, parent.identity))
    except OSError as error:
        raise ProjectError(f"Cannot write {path}: {error.strerror}. Make room there.") from error
    created = datetime.now().astimezone().isoformat(timespec="seconds")
    summary = str(verdict).replace("\n", " ")
    version = Version(name, parent.name, created, total, verdict.outcome, summary)
    project.models.add(version, activate=verdict.is_ahead)
    empty = len(frames) - len(reviewed)
    return FineTuned(
        name, str(path), parent.name, total, empty, verdict, verdict.is_ahead, left_out
    )


def _learnt(model: ModelFile) -> set[str]:
    return set(model.provenance.recipe.get("frames", []))


def _gather(
    project: ProjectStore,
    reader: FrameReader,
    parent: ModelFile,
    learnt: Collection[str],
    device: str,
) -> Job[_Material]:
    reviewed = yield from list_reviewed(project)
    reviewed.check_enough()
    sure = yield from sure_frames(project)
    empty = yield from confirm_empty(
        [frame for frame in sure if frame.kind == Kind.SURELY_EMPTY],
        [frame for frame in reviewed.frames if frame.kind.is_outlined],
        reader,
        predictor_of(load_network(parent), device, parent.name),
    )
    frames = reviewed.frames + empty
    sure_polyps = [frame for frame in sure if frame.kind == Kind.SURELY_POLYP]
    return _Material(
        reviewed.total, reviewed.left_out, frames, hold_out(frames, learnt), sure_polyps
    )


def _scenes(frames: Sequence[TrainingFrame]) -> float:
    """How much there is to learn. Each outline that a person drew counts whole."""
    drawn = (Kind.CORRECTED, Kind.IMPORTED)
    return sum(1 if x.kind in drawn else x.scenes for x in frames if x.kind != Kind.SURELY_EMPTY)


def _dice(
    frames: Sequence[validation.ValidationFrame], answers: Sequence[validation.Answer]
) -> float | None:
    scores = [x.score for frame, x in zip(frames, answers, strict=True) if frame.part]
    dice = [score.dice for score in scores if score.has_polyp]
    return fmean(dice) if dice else None
