"""The export job. A format is a member of `Format`, and a writer in ``formats/`` listed here."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from napari_bptrans import paths
from napari_bptrans.exchange.destination.drafts import draft_file, draft_folder
from napari_bptrans.exchange.export_selection import ExportSelection
from napari_bptrans.exchange.exported_frame import ExportedFrames, Place
from napari_bptrans.exchange.formats import (
    coco_writer,
    csv_writer,
    lesions_writer,
    png_writer,
    tiff_writer,
    yolo_writer,
)
from napari_bptrans.exchange.settings import ExportSettings, Format
from napari_bptrans.progress import Job, Progress, Steps, count, counted
from napari_bptrans.project.lesion_table import ACCEPTED, REJECTED
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.lesion_linking import update_lesions
from napari_bptrans.review.lesions import list_lesions

_WRITERS: dict[Format, Callable[[ExportedFrames, Place, ExportSettings], Steps[str]]] = {
    Format.PNG: png_writer.write_png,
    Format.TIFF: tiff_writer.write_tiff,
    Format.COCO: coco_writer.write_coco,
    Format.YOLO: yolo_writer.write_yolo,
    Format.CSV: csv_writer.write_csv,
}
_SINGLE_FILES = {Format.COCO: coco_writer.FILE_NAME, Format.CSV: csv_writer.FILE_NAME}


@dataclass(frozen=True, kw_only=True)
class Exported:
    """What an export did.

    Attributes
    ----------
    note
        What the format could not hold.
    lesions
        The rows of a table of lesions; None for the other formats.
    left_out
        The frames that could not be read; ``failures`` name them.
    kept
        The files that stay from the earlier export, since their frames are left out of this one.
    """

    path: str
    frames: int
    note: str
    lesions: int | None = None
    left_out: int = 0
    kept: int = 0
    failures: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        if self.lesions is not None:
            return f"{count(self.lesions, 'lesion')} exported to {self.path}. {self.note}"
        if not self.frames:
            return f"No frame could be read, so nothing was written to {self.path}."
        parts = [f"{count(self.frames, 'frame')} exported to {self.path}."]
        if self.left_out:
            parts.append(f"It lacks {count(self.left_out, 'frame')} that could not be read.")
        if self.kept:
            parts.append(f"For those, it keeps {count(self.kept, 'file')} of the earlier export.")
        return " ".join([*parts, self.note]).strip()


def export(
    project: ProjectStore, out: Path, settings: ExportSettings, only: Sequence[SourceRecord] = ()
) -> Job[Exported]:
    """Write every frame that has a result, empty ones too; of ``only`` these sources, if given."""
    yield from update_lesions(project)
    if settings.format == Format.LESIONS:
        return (yield from _export_lesions(project, out, settings, only))
    yield Progress("Counting frames")
    selection = ExportSelection(project, settings, only)
    single = "" if settings.with_frames else _SINGLE_FILES.get(settings.format, "")
    kept = 0
    if single and not paths.is_dir(out):
        with draft_file(project, out, overwrite=settings.overwrite) as file:
            note = yield from _write(selection, lambda name, subject: file.path, settings)
            if selection.exported:
                file.commit()
    else:
        with draft_folder(project, out, overwrite=settings.overwrite, only=single) as folder:
            yield from folder.check()
            note = yield from _write(selection, folder.file, settings)
            if selection.exported:
                kept = yield from folder.commit(selection.is_left_out)
        out = out / single
    if settings.polyps_only:
        note += " Frames with no polyp are left out."
    if settings.every > 1:
        note += f" Of videos, it has one frame in {settings.every:,}."
    if selection.to_correct:
        note += f" It leaves out {count(selection.to_correct, 'frame')} marked to correct."
    if selection.untimed:
        note += f" These videos are missing, so they have no times: {', '.join(selection.untimed)}."
    return Exported(
        path=str(out),
        frames=selection.exported,
        note=note.strip(),
        left_out=selection.left_out,
        kept=kept,
        failures=selection.failures,
    )


def _export_lesions(
    project: ProjectStore, out: Path, settings: ExportSettings, only: Sequence[SourceRecord]
) -> Job[Exported]:
    found = yield from list_lesions(project, [source.id for source in only] or None)
    lesions = [lesion for lesion in found if lesion.state != REJECTED]
    note = f"{count(len(found) - len(lesions), 'rejected lesion')} left out"
    if settings.reviewed_only or settings.confirmed_only:
        accepted = [lesion for lesion in lesions if lesion.state == ACCEPTED]
        note += f", and {len(lesions) - len(accepted):,} that nobody has accepted"
        lesions = accepted
    if paths.is_dir(out):
        name = lesions_writer.FILE_NAME
        with draft_folder(project, out, overwrite=settings.overwrite, only=name) as folder:
            yield from folder.check()
            lesions_writer.write_lesions(project, lesions, folder.file(name, ""))
            yield from folder.commit(lambda subject: False)
        out = out / name
    else:
        with draft_file(project, out, overwrite=settings.overwrite) as file:
            lesions_writer.write_lesions(project, lesions, file.path)
            file.commit()
    return Exported(path=str(out), frames=0, lesions=len(lesions), note=f"{note}.")


def _write(selection: ExportSelection, place: Place, settings: ExportSettings) -> Job[str]:
    with closing(selection.frames()) as frames:
        steps = _WRITERS[settings.format](frames, place, settings)
        return (yield from counted(steps, "Exporting", selection.total))
