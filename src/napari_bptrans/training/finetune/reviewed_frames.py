"""Lists all that people have said of a project's frames, with a long run as its few scenes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from napari_bptrans.errors import TrainingError
from napari_bptrans.progress import Job, Progress, count
from napari_bptrans.project.records import State
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.training.finetune.frames import Kind, TrainingFrame

_RUN_GAP_SECONDS = 1.0  # Frames of one kind that follow each other sooner are one run.
_FRAMES_A_SCENE = 3  # As many stand for each scene of a run that nobody drew.
_NAMED_SOURCES = 5


@dataclass
class Reviewed:
    """``total`` counts every reviewed frame at hand, and ``frames`` stand for them.

    ``absent`` counts those whose source is missing, and ``missing`` names these sources.
    """

    frames: list[TrainingFrame] = field(default_factory=list)
    total: int = 0
    absent: int = 0
    missing: list[str] = field(default_factory=list)

    @property
    def left_out(self) -> str:
        if not self.absent:
            return ""
        names = ", ".join(self.missing[:_NAMED_SOURCES])
        if len(self.missing) > _NAMED_SOURCES:
            names += f" and {len(self.missing) - _NAMED_SOURCES:,} more"
        return (
            f"Left out: {count(self.absent, 'reviewed frame')}, of the missing {names}. "
            "Open them again from where they are now."
        )

    def check_enough(self) -> None:
        lost = f" {self.left_out}" if self.absent else ""
        if self.absent and not self.total:
            raise TrainingError(self.left_out)
        if self.total < 2:
            found = "is only one reviewed frame" if self.total else "are no reviewed frames"
            raise TrainingError(
                f"There {found} to learn from. Correct or accept a few dozen first.{lost}"
            )
        if not any(frame.kind.is_outlined for frame in self.frames):
            raise TrainingError(
                "No reviewed frame holds a polyp, and such frames alone would teach the model to "
                f"draw nothing. Correct or accept some frames with a polyp too.{lost}"
            )

    def __str__(self) -> str:
        corrected = sum(frame.kind == Kind.CORRECTED for frame in self.frames)
        files = count(len({frame.source.id for frame in self.frames}), "file")
        text = f"{count(self.total, 'reviewed frame')} from {files}, {corrected:,} corrected."
        return f"{text} {self.left_out}".strip()


def list_reviewed(project: ProjectStore) -> Job[Reviewed]:
    """Corrected and accepted frames, and those that a rejected lesion has left empty."""
    reviewed = Reviewed()
    for number in project.reviewed.sources():
        yield Progress("Listing reviewed frames")
        source, rows = project.sources[number], project.reviewed.of_source(number)
        if not len(rows):
            continue
        if not project.sources.is_available(source):
            reviewed.absent += len(rows)
            reviewed.missing.append(source.unique_name)
            continue
        reviewed.total += len(rows)
        times = project.sources.times(source)
        for kind, is_of_kind in _kinds(rows).items():
            reviewed.frames += _frames(source, times, rows[is_of_kind], kind)
    return reviewed


def _kinds(rows: np.ndarray) -> dict[Kind, np.ndarray]:
    polyp, is_corrected = rows["polyp"], rows["state"] == State.CORRECTED
    was_drawn_on = rows["detected"] | (rows["state"] < State.CORRECTED)
    return {
        Kind.CORRECTED: polyp & is_corrected,
        Kind.IMPORTED: polyp & ~is_corrected & rows["by_person"],
        Kind.ACCEPTED: polyp & ~is_corrected & ~rows["by_person"],
        Kind.REJECTED: ~polyp & was_drawn_on,
        Kind.CLEAR: ~polyp & ~was_drawn_on,
    }


def _frames(
    source: SourceRecord, times: np.ndarray, rows: np.ndarray, kind: Kind
) -> Iterator[TrainingFrame]:
    """Every outline that a person drew, and some frames of each other run.

    A camera that lingers shows less and less that is new, so a run of t seconds counts as the
    square root of 1 + t scenes. Each correction counts whole.
    """
    if not len(rows):
        return
    seconds: np.ndarray = times.take(rows["frame"])
    starts = np.flatnonzero(abs(np.diff(seconds)) > _RUN_GAP_SECONDS) + 1
    for run, run_seconds in zip(np.split(rows, starts), np.split(seconds, starts), strict=True):
        scenes = math.sqrt(1 + run_seconds.max() - run_seconds.min())
        if kind not in (Kind.CORRECTED, Kind.IMPORTED):
            wanted = min(math.ceil(_FRAMES_A_SCENE * scenes), len(run))
            run = run[np.linspace(0, len(run) - 1, wanted).round().astype(int)]
        for row in run:
            yield TrainingFrame(
                source=source,
                frame=int(row["frame"]),
                seconds=float(times[row["frame"]]),
                kind=kind,
                scenes=1.0 if kind == Kind.CORRECTED else min(scenes / len(run), 1),
                review=int(row["review"]) if kind.is_outlined else None,
            )
