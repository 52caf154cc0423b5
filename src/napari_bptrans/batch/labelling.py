"""The one job behind Segment polyps, Batch label and ``bptrans segment``."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from napari_bptrans.batch.engine import Engine, FrameChunk, LocalEngine
from napari_bptrans.batch.linking import link_labels
from napari_bptrans.batch.settings import BatchSettings
from napari_bptrans.inference.predictor import Predictor
from napari_bptrans.masks.codec import has_polyp
from napari_bptrans.progress import Job, Progress, count
from napari_bptrans.project.adding import add_paths
from napari_bptrans.project.records import FrameId, Prediction
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore

_COMMIT_SECONDS = 0.3

Wanted = Callable[[], Iterable[tuple[SourceRecord, range]]]  # Called anew for each pass.


@dataclass
class Summary:
    """What a run did. ``kept`` frames were done already, by this model or by a person.

    ``recognised`` files were known by their content, under another name or in another place.
    """

    model: str
    device: str
    labelled: int = 0
    with_polyp: int = 0
    kept: int = 0
    recognised: int = 0
    failures: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        parts = [f"{count(self.labelled, 'frame')} labelled, {self.with_polyp:,} with a polyp"]
        if self.kept:
            parts.append(f"{self.kept:,} already done")
        if self.recognised:
            parts.append(f"{count(self.recognised, 'file')} recognised as moved, renamed or copied")
        if self.failures:
            parts.append(f"{count(len(self.failures), 'file')} could not be read in full")
        return "; ".join(parts) + "."


def label_paths(
    project: ProjectStore, paths: Sequence[Path], settings: BatchSettings
) -> Job[Summary]:
    """Label files and folders; with no paths, every source that the project has at hand."""
    with ExitStack() as stack:
        engine: Engine
        if settings.workers or settings.scheduler:
            from napari_bptrans.batch.cluster import start_cluster

            engine = yield from start_cluster(settings, stack)
        else:
            predictor = yield from Predictor.load_job(settings.segmenter)
            engine = LocalEngine(predictor, project.sources.open)
        failures, recognised = [], 0
        if paths:
            added = yield from add_paths(project, paths, clips=settings.clips)
            ids, failures, recognised = added.sources, added.failures, added.recognised
            del added  # A path for every file.
        else:
            ids = [source.id for source in project.sources if project.sources.is_available(source)]

        def wanted() -> Iterator[tuple[SourceRecord, range]]:
            return ((s, range(s.frames)) for s in map(project.sources.__getitem__, ids))

        summary = yield from label_frames(project, engine, wanted, every=settings.every)
    summary.failures[:0] = failures
    summary.recognised = recognised
    return summary


def label_frames(
    project: ProjectStore, engine: Engine, wanted: Wanted, every: int = 1
) -> Job[Summary]:
    """Predict whichever wanted frames this model has not done and no person has reviewed."""
    summary = Summary(engine.origin, engine.where)
    failed: dict[int, dict[int, str]] = {}
    for source, frames in wanted():
        summary.kept += sum(
            frame in frames for frame in project.frames.done(source.id, engine.origin)
        )

    def missing() -> Iterator[FrameChunk]:
        for source, frames in wanted():
            done = [*project.frames.done(source.id, engine.origin), *failed.get(source.id, ())]
            if len(todo := _missing(project, source, frames, every, done)):
                yield FrameChunk(source, todo)

    stage = f"Segmenting on {engine.where}"
    # Each pass over a sparse run can find detections whose surroundings need another.
    while total := sum(len(chunk.frames) for chunk in missing()):
        yield from _predict(project, engine, missing(), Progress(stage, 0, total), summary, failed)
        if every == 1:
            break
        stage = f"Filling in around detections on {engine.where}"
    for source, frames in wanted():
        if not source.is_still:
            project.frames.forget_predictions(source.id, frames, except_by=engine.origin)
            yield from link_labels(project, source)
        reasons = list(dict.fromkeys(failed.get(source.id, {}).values()))
        if problem := source.damage or next(iter(reasons), ""):
            if len(reasons) > 1:
                problem += f" {count(len(reasons), 'frame')} failed in all."
            summary.failures.append(problem)
    return summary


def _missing(
    project: ProjectStore, source: SourceRecord, frames: range, every: int, done: list[int]
) -> list[int]:
    needed = np.zeros(source.frames, bool)
    needed[frames.start : frames.stop] = True
    if every > 1:
        frame_status = project.frames.frame_status(source.id)
        found = np.zeros(source.frames, bool)
        found[
            frame_status["frame"][frame_status["polyp"] & np.isin(frame_status["frame"], done)]
        ] = True
        dense = ndimage.maximum_filter1d(found, 2 * every - 1)
        dense[::every] = True
        dense[frame_status["frame"][frame_status["detected"]]] = True  # Another model's polyps too.
        needed &= dense
    needed[done] = False
    return np.flatnonzero(needed).tolist()


def _predict(
    project: ProjectStore,
    engine: Engine,
    chunks: Iterable[FrameChunk],
    progress: Progress,
    summary: Summary,
    failed: dict[int, dict[int, str]],
) -> Job[None]:
    waiting: dict[FrameId, Prediction] = {}
    committed = 0.0
    source = None
    yield progress
    try:
        with closing(engine.predict(chunks)) as results:
            for result in results:
                if result is not None:
                    key, answer = result
                    if isinstance(answer, str):
                        failed.setdefault(key.source, {})[key.frame] = answer
                    else:
                        waiting[key] = answer
                        summary.labelled += 1
                        summary.with_polyp += has_polyp(answer.mask)
                    if source is None or source.id != key.source:
                        source = project.sources[key.source]
                    place = "" if source.is_still else f" {key.frame + 1:,} of {source.frames:,}"
                    progress = replace(progress, done=progress.done + 1, detail=source.name + place)
                if waiting and time.monotonic() - committed > _COMMIT_SECONDS:
                    project.frames.save_predictions(waiting)
                    waiting, committed = {}, time.monotonic()
                yield progress
    finally:  # A cancelled run keeps what it has.
        project.frames.save_predictions(waiting)
