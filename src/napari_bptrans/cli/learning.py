"""Commands that make, score and choose models."""

from dataclasses import asdict
from pathlib import Path
from statistics import fmean, stdev
from typing import Annotated

from typer import Argument, Option

import napari_bptrans
from napari_bptrans.cli import options
from napari_bptrans.cli.console import answer, call, run, table
from napari_bptrans.training.settings import FineTuneSettings

_SCORE_NAMES = {
    "frames": "Frames",
    "dice": "Dice (EndoCV, all frames)",
    "dice_std": "  standard deviation",
    "jaccard": "Jaccard",
    "precision": "Precision",
    "recall": "Recall",
    "f2": "F2",
    "accuracy": "Pixel accuracy",
    "hausdorff": "Hausdorff distance, pixels",
    "polyp_frames": "Frames with a polyp",
    "polyp_dice": "  Dice",
    "missed_rate": "  share with no mask",
    "false_alarm_rate": "Share of polyp-free frames with a mask",
    "clips": "Clips",
    "lesions": "Lesions",
    "lesions_found": "  found",
    "false_episodes": "False episodes",
    "false_episodes_per_minute": "  a minute",
    "blinks": "Blinks",
    "id_switches": "Id switches",
    "main_id_share": "Share of a lesion's masks with its main id",
}


def evaluate(
    dataset: Annotated[Path, Argument(help="A folder with images/ and masks/.")],
    model: Annotated[
        str | None,
        Option(metavar="M", help="fast, accurate or a checkpoint's path.", show_default="fast"),
    ] = None,
    project: Annotated[
        Path | None, Option(metavar="DIR", help="Take the model from this project.")
    ] = None,
    background: Annotated[
        str | None,
        Option(metavar="COLOUR", help="The masks' background: a value, R,G,B or a colour's name."),
    ] = None,
    clips: options.Clips = None,
    device: options.Device = "auto",
    sensitivity: options.Sensitivity = 0.5,
    as_json: options.Json = False,
) -> None:
    """Score a model against a dataset's masks."""
    from napari_bptrans.api.segmenter import Segmenter
    from napari_bptrans.inference import evaluation
    from napari_bptrans.inference.settings import SegmenterSettings
    from napari_bptrans.masks.clip_metrics import summarise_clips
    from napari_bptrans.masks.metrics import summarise
    from napari_bptrans.project.store import ProjectStore
    from napari_bptrans.sources.dataset import find_pairs
    from napari_bptrans.sources.frame_rate import check_frame_rate

    check_frame_rate(clips)
    pairs = find_pairs(dataset, background=background)
    if project:
        with ProjectStore(project) as store:
            model = store.models.resolve(model)
    settings = SegmenterSettings(model=model or "fast", device=device, sensitivity=sensitivity)
    segmenter = run(Segmenter.load_job(settings))
    if clips is None:
        scores = asdict(summarise(run(evaluation.evaluate(segmenter, pairs))))
    else:
        job = evaluation.evaluate_clips(segmenter, evaluation.group_clips(pairs), clips)
        of_frames, of_clips = run(job)
        scores = asdict(summarise(of_frames)) | asdict(summarise_clips(of_clips))
    rows = table([[name, scores[key]] for key, name in _SCORE_NAMES.items() if key in scores])
    record = {"model": segmenter.origin, "device": segmenter.device} | scores
    answer(f"{segmenter.origin} on {segmenter.device}\n{rows}", record, as_json)


def train(
    recipe: Annotated[Path, Argument(metavar="RECIPE.toml")],
    data: Annotated[
        Path | None, Option(metavar="DIR", help="In place of the recipe's data_root.")
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where checkpoints go.")] = Path("runs"),
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Train a model from a recipe. Run it again to resume."""
    from napari_bptrans.training.recipes.runs import train_recipe

    trained = run(train_recipe(recipe, out, data=data, device=device))
    if not trained:  # Under torchrun, only the main process has a result.
        return
    scored = [(t.checkpoint, name, s) for t in trained for name, s in t.validation.items()]
    lines = [f"Wrote {model.checkpoint}" for model in trained]
    if scored:
        rows = [
            [path, name, s.frames, s.dice, s.polyp_dice, s.false_alarm_rate]
            for path, name, s in scored
        ]
        lines.append(
            table([["model", "held out", "frames", "Dice", "polyp Dice", "false alarms"], *rows])
        )
    if len(trained) > 1:
        dice = [
            fmean(
                [s.dice or 0 for s in t.validation.values()],
                [s.frames for s in t.validation.values()],
            )
            for t in trained
        ]
        lines.append(f"Dice over folds: {fmean(dice):.4f}, standard deviation {stdev(dice):.4f}")
    answer("\n".join(lines), {"models": [asdict(model) for model in trained]}, as_json)


def finetune(
    project: options.ProjectFolder,
    model: options.Model = None,
    minutes: Annotated[float, Option(help="The time budget.")] = FineTuneSettings.minutes,
    validate: Annotated[
        Path | None, Option(metavar="DATASET", help="Judge on this, not on held-out frames.")
    ] = None,
    device: options.Device = "auto",
    learning_rate: float = FineTuneSettings.learning_rate,
    seed: int = 0,
    relabel: Annotated[
        bool, Option("--relabel", help="If it becomes active, label the unreviewed frames again.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Learn from every review. The new model becomes active if it is ahead."""
    with napari_bptrans.open_project(project, create=False) as opened:
        result = call(
            opened.fine_tune,
            model=model,
            device=device,
            minutes=minutes,
            validate=validate,
            learning_rate=learning_rate,
            seed=seed,
        )
        if result is None:  # Under torchrun, only the main process has one.
            return
        changes = call(opened.relabel, device=device) if relabel and result.active else None
    lines = [str(result)]
    if worse := result.verdict.worse_frames:
        lines.append(table([("got worse", "old Dice", "new Dice"), *worse[:10]]))
    record = asdict(result)
    if changes:
        lines.append(str(changes))
        record["relabelled"] = asdict(changes) | {"largest": [x for _, x in changes.largest]}
    elif result.active:
        lines.append("Run 'bptrans segment' again to label the unreviewed frames with it.")
    scores = record.pop("verdict")
    scores["held_out_frames"] = scores.pop("frames")
    answer("\n".join(lines), record | {"verdict": scores.pop("outcome")} | scores, as_json)


def models(
    project: options.ProjectFolder,
    use: Annotated[str | None, Option(metavar="M", help="Make this the active model.")] = None,
    as_json: options.Json = False,
) -> None:
    """List a project's models; switch or roll back."""
    with napari_bptrans.open_project(project, create=False) as opened:
        if use:
            call(opened.use_model, use)
        active, versions = opened.active_model, opened.tuned_models
        rounds = opened.rounds()
        notes = dict.fromkeys([*opened.models, active], "")
    notes |= {v.name: f"from {v.parent}, {v.created[:10]}: {v.verdict}" for v in versions}
    rows = [
        ["*" if name == active else "", name, str(rounds.get(name, "")), note]
        for name, note in notes.items()
    ]
    record = {"active": active, "models": list(notes), "versions": [v._asdict() for v in versions]}
    record["rounds"] = [each._asdict() for each in rounds.values()]
    verdicts = [f"\n{version.name}: {version.summary}" for version in versions]
    answer("\n".join([table(rows), *verdicts]), record, as_json)
