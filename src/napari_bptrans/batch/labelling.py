"""The one job behind Segment polyps, Batch label and ``bptrans segment``."""

import time
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from napari_bptrans.batch.deciding import COMMIT_SECONDS, decide_sources
from napari_bptrans.batch.engine import Engine, FrameChunk, LocalEngine
from napari_bptrans.batch.linking import link_labels
from napari_bptrans.batch.sampling import sampled_frames
from napari_bptrans.batch.settings import BatchSettings
from napari_bptrans.inference.predictor import Predictor
from napari_bptrans.masks.codec import has_polyp
from napari_bptrans.progress import Job, Progress, count
from napari_bptrans.project.adding import add_paths
from napari_bptrans.project.records import FrameId, Prediction
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore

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
    """Predict whichever wanted frames this model has not seen and no person has reviewed.

    Each mask is saved as it comes, judged alone. A clip is decided over time once it is through.
    """
    run = _Run(project, engine, wanted, every)
    yield from run.reuse_evidence()
    stage = f"Segmenting on {engine.where}"
    # Each pass over a sparse run can find detections whose surroundings need another.
    while total := sum(len(chunk.frames) for chunk in run.missing()):
        yield from run.predict(Progress(stage, 0, total))
        if every == 1:
            break
        stage = f"Filling in around detections on {engine.where}"
    for source, frames in wanted():
        yield from run.finish_clip(source, frames)
        run.report_failures(source)
    return run.summary


class _Run:
    def __init__(self, project: ProjectStore, engine: Engine, wanted: Wanted, every: int) -> None:
        self._project, self._engine, self._wanted, self._every = project, engine, wanted, every
        self._point = engine.operating_point
        self.summary = Summary(self._point.origin, engine.where)
        self._failed: dict[int, dict[int, str]] = {}
        self._inferred: dict[int, array[int]] = {}  # The frames of each clip, until it is decided.
        self._remaining: dict[int, int] = {}  # How many more each clip needs, of its span.
        self._spans: dict[int, range] = {}
        self._finished: set[tuple[int, range]] = set()

    def _done(self, source: SourceRecord) -> np.ndarray:
        return self._project.frames.done(source.id, self._point.identity, self._point.origin)

    def reuse_evidence(self) -> Job[None]:
        """Count what is done. Stills that only lack this sensitivity get it, all in one job."""

        def stills() -> Iterator[tuple[SourceRecord, range]]:
            for source, frames in self._wanted():
                done = self._done(source)
                done = done[(done["frame"] >= frames.start) & (done["frame"] < frames.stop)]
                self.summary.kept += int(done["is_current"].sum())
                if source.is_still and not done["is_current"].all():
                    yield source, frames

        yield from self._decide(stills())

    def _decide(self, spans: Iterable[tuple[SourceRecord, range]]) -> Job[None]:
        decided = yield from decide_sources(self._project, spans, self._point)
        self.summary.labelled += decided.frames
        self.summary.with_polyp += decided.with_polyp

    def missing(self) -> Iterator[FrameChunk]:
        for source, frames in self._wanted():
            done = self._done(source)["frame"]
            needed = np.zeros(source.frames, bool)
            needed[frames.start : frames.stop] = True
            if self._every > 1 and not source.is_still:
                status = self._project.frames.frame_status(source.id)
                times = self._project.sources.times(source)
                needed &= sampled_frames(status, done, times, self._every, self._point.threshold)
            needed[done] = False
            needed[list(self._failed.get(source.id, ()))] = False
            if todo := np.flatnonzero(needed).tolist():
                if self._every == 1 and not source.is_still:
                    self._remaining[source.id], self._spans[source.id] = len(todo), frames
                yield FrameChunk(source, todo)

    def predict(self, progress: Progress) -> Job[None]:
        waiting: dict[FrameId, Prediction] = {}
        committed = 0.0
        source = None
        yield progress
        try:
            with closing(self._engine.predict(self.missing())) as results:
                for result in results:
                    if result is None:
                        is_through = False
                    else:
                        key, answer = result
                        if source is None or source.id != key.source:
                            source = self._project.sources[key.source]
                        if isinstance(answer, Prediction):
                            waiting[key] = answer
                        is_through = self._count(source, key.frame, answer)
                        progress = _advanced(progress, source, key.frame)
                    if is_through or (waiting and time.monotonic() - committed > COMMIT_SECONDS):
                        self._project.frames.save_predictions(waiting)
                        waiting, committed = {}, time.monotonic()
                    yield progress
                    if source and is_through:
                        with closing(self.finish_clip(source, self._spans[source.id])) as steps:
                            for step in steps:  # In one stage, so that its time left holds.
                                yield replace(progress, detail=step.stage)
        finally:  # A cancelled run keeps what it has.
            self._project.frames.save_predictions(waiting)

    def _count(self, source: SourceRecord, frame: int, answer: Prediction | str) -> bool:
        """Whether this was the last frame that a clip needs."""
        if isinstance(answer, str):
            self._failed.setdefault(source.id, {})[frame] = answer
        elif source.is_still:
            self.summary.labelled += 1
            self.summary.with_polyp += has_polyp(answer.mask)
        else:
            self.summary.labelled += 1
            self._inferred.setdefault(source.id, array("I")).append(frame)
        if source.id not in self._remaining:
            return False
        self._remaining[source.id] -= 1
        return not self._remaining[source.id]

    def finish_clip(self, source: SourceRecord, frames: range) -> Job[None]:
        if source.is_still or (source.id, frames) in self._finished:
            return
        self._finished.add((source.id, frames))
        yield from self._decide([(source, frames)])
        status = self._project.frames.frame_status(source.id)
        is_new = np.isin(status["frame"], self._inferred.pop(source.id, ()))
        self.summary.with_polyp += int((status["detected"] & is_new).sum())
        self._project.frames.forget_predictions(source.id, frames, except_by=self._point.origin)
        yield from link_labels(self._project, source)

    def report_failures(self, source: SourceRecord) -> None:
        reasons = list(dict.fromkeys(self._failed.get(source.id, {}).values()))
        if problem := source.damage or next(iter(reasons), ""):
            if len(reasons) > 1:
                problem += f" {count(len(reasons), 'frame')} failed in all."
            self.summary.failures.append(problem)


def _advanced(progress: Progress, source: SourceRecord, frame: int) -> Progress:
    place = "" if source.is_still else f" {frame + 1:,} of {source.frames:,}"
    return replace(progress, done=progress.done + 1, detail=source.name + place)
