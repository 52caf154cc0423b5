"""The export job."""

from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_bptrans.errors import ProjectError
from napari_bptrans.exchange.destination import destination
from napari_bptrans.exchange.exported_frame import ExportedFrame, ExportedFrames
from napari_bptrans.exchange.formats import coco_writer, csv_writer, png_tiff_writer, yolo_writer
from napari_bptrans.exchange.settings import ExportSettings, Format
from napari_bptrans.progress import Job, Progress, Steps, count, counted
from napari_bptrans.project.records import CONFIRMED, SourceRecord, State
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.splitting import validation_groups

_WRITERS: dict[Format, Callable[[ExportedFrames, Path, ExportSettings], Steps[str]]] = {
    Format.PNG: png_tiff_writer.write_png,
    Format.TIFF: png_tiff_writer.write_tiff,
    Format.COCO: coco_writer.write_coco,
    Format.YOLO: yolo_writer.write_yolo,
    Format.CSV: csv_writer.write_csv,
}
_FILE_NAMES = {Format.COCO: "annotations.json", Format.CSV: "polyps.csv"}


@dataclass(frozen=True)
class Exported:
    """``note`` says what the format could not hold."""

    path: str
    frames: int
    note: str

    def __str__(self) -> str:
        return f"{count(self.frames, 'frame')} exported to {self.path}. {self.note}".strip()


def export(
    project: ProjectStore, out: Path, settings: ExportSettings, only: Sequence[SourceRecord] = ()
) -> Job[Exported]:
    """Write every frame that has a result, empty ones too; of ``only`` these sources, if given."""
    yield Progress("Counting frames")
    states = list(CONFIRMED)
    if not settings.reviewed_only:
        states += [State.PREDICTED, State.PROPAGATED]
    counts = project.frames.counts(states)
    if only:
        counts = counts[np.isin(counts["source"], [source.id for source in only])]
    if not len(counts):
        kind, step = ("reviewed", "Accept") if settings.reviewed_only else ("labelled", "Segment")
        raise ProjectError(f"{project.folder} has no {kind} frames to export. {step} some first.")
    file_name = _FILE_NAMES.get(settings.format, "")
    if file_name and not settings.with_frames:
        out, file_name = out / file_name if out.is_dir() else out, ""
    total = int(counts["frames"].sum())
    with (
        destination(project, out, overwrite=settings.overwrite) as draft,
        closing(_exported_frames(project, counts, states, settings)) as frames,
    ):
        if settings.with_frames or settings.format not in _FILE_NAMES:
            draft.mkdir()
        steps = _WRITERS[settings.format](frames, draft / file_name, settings)
        note = yield from counted(steps, "Exporting", total)
    return Exported(str(out), total, note)


def _validation_contents(counts: np.ndarray, share: float) -> set[str]:
    """Sources are grouped by content, so that copies stay together."""
    sizes: Counter[str] = Counter()
    for _, frames, content in counts.tolist():
        sizes[content.decode()] += frames
    if share and len(sizes) < 2:
        raise ProjectError("A split by source needs two sources or more. Export without a split.")
    return validation_groups(sizes, share)


def _exported_frames(
    project: ProjectStore, counts: np.ndarray, states: list[State], settings: ExportSettings
) -> Generator[ExportedFrame]:
    validation = _validation_contents(counts, settings.validation_share)
    for number, _, content in counts.tolist():
        source, split = project.sources[number], ""
        if validation:
            split = "val" if content.decode() in validation else "train"
        timed = settings.format in _FILE_NAMES and not source.is_still
        opens = settings.with_frames or (timed and project.sources.is_available(source))
        if not opens:
            source.check_unchanged()
        is_namesake = project.sources.named(source.name)[0].id != source.id
        with project.sources.open(source) if opens else nullcontext() as reader:
            for record in project.frames.records(source.id):
                if record.state in states:
                    yield ExportedFrame(source, record, split, reader, is_namesake)
