"""The import job. Only what a person labelled becomes accepted."""

import itertools
from pathlib import Path

from napari_bptrans.errors import SettingsError, SourceError
from napari_bptrans.exchange.destination.manifest import check_finished
from napari_bptrans.exchange.formats.coco_file import find_coco
from napari_bptrans.exchange.formats.coco_reader import read_coco
from napari_bptrans.exchange.formats.dataset_reader import read_dataset
from napari_bptrans.exchange.import_saving import ImportSaver
from napari_bptrans.exchange.import_summary import Imported
from napari_bptrans.exchange.incoming_frame import IncomingFrame, NoOutlineError
from napari_bptrans.exchange.settings import ImportSettings
from napari_bptrans.masks.polyps import SPECK_PIXELS
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.adding import add_inputs
from napari_bptrans.project.clip_folders import find_copied_frames
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.sources.files import Input

_BATCH = 128  # Frames for each transaction.
_DEFAULTS = ImportSettings()


def import_masks(
    project: ProjectStore, path: Path, settings: ImportSettings = _DEFAULTS
) -> Job[Imported]:
    """Import a dataset of ``images/`` and ``masks/``, or a COCO file or a folder with one."""
    yield Progress(f"Looking through {path.name}")
    summary = Imported()
    frames = yield from _find_frames(project, path, settings, summary)
    inputs = list(dict.fromkeys(f.target for f in frames if isinstance(f.target, Input)))
    places = yield from find_copied_frames(project, inputs)
    inputs = [item for item in inputs if item.path not in places]
    added = yield from add_inputs(project, inputs, keep_names=True, clips=settings.clips)
    summary.failures += added.failures
    places |= {file: (number, added.frames.get(file, 0)) for file, number in added.ids.items()}
    sources = {number: project.sources[number] for number in {n for n, _ in places.values()}}
    saver = ImportSaver(project, summary, replace=settings.replace)
    for batch in itertools.batched(enumerate(frames), _BATCH, strict=False):
        for done, frame in batch:
            yield Progress("Importing", done, len(frames))
            if not isinstance(frame.target, Input):
                _take(frame, frame.target, saver, summary)
            elif frame.target.path in places:
                number, start = places[frame.target.path]
                _take(frame._replace(frame=start + frame.frame), sources[number], saver, summary)
            else:
                summary.failed += 1
        saver.save()
    yield from saver.lesions.save()
    summary.failures = list(dict.fromkeys(summary.failures))
    return summary


def _find_frames(
    project: ProjectStore, path: Path, settings: ImportSettings, summary: Imported
) -> Job[list[IncomingFrame]]:
    files = find_coco(path)
    check_finished([file.parent for file in files] or [path])
    if files:
        if settings.background is not None:
            raise SettingsError(f"{path} is COCO, which has no background. Leave --background out.")
        return (yield from read_coco(project, files, settings, summary))
    if settings.categories:
        raise SettingsError(f"{path} holds no COCO file, so no categories. Leave --category out.")
    return (yield from read_dataset(project, path, settings, summary))


def _take(
    frame: IncomingFrame, source: SourceRecord, saver: ImportSaver, summary: Imported
) -> None:
    try:
        if not 0 <= frame.frame < source.frames:
            raise SourceError(
                f"{source.name} has no frame {frame.frame}. Give the video that was labelled "
                "with --images."
            )
        if frame.read:
            incoming = frame.read((source.height, source.width))
            saver.add(source, frame.frame, incoming)
            summary.drop(f"a part under {SPECK_PIXELS} pixels beside a larger one", incoming.specks)
            return
    except NoOutlineError as error:
        summary.failures.append(str(error))
        summary.drop("a frame on which a polyp has no outline")
    except SourceError as error:
        summary.fail(error)
        return
    summary.unlabelled += 1
    summary.unlabelled_frames.append(source.title(frame.frame))
