"""The frames of a dataset of ``images/`` and ``masks/``."""

import functools
from pathlib import Path

import numpy as np
import tifffile

from napari_bptrans.errors import SourceError
from napari_bptrans.exchange.destination.manifest import check_finished
from napari_bptrans.exchange.formats.mask_note import MaskNote, mask_digest
from napari_bptrans.exchange.import_summary import Imported
from napari_bptrans.exchange.incoming_frame import IncomingFrame, IncomingMask
from napari_bptrans.exchange.settings import ImportSettings
from napari_bptrans.masks.polyps import label_components
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.sources.dataset import Pair, find_pairs
from napari_bptrans.sources.files import TIFF_SUFFIXES, Input, folder_title
from napari_bptrans.sources.fingerprint import fingerprint
from napari_bptrans.sources.stills import decoding, read_still


def read_dataset(
    project: ProjectStore, folder: Path, settings: ImportSettings, summary: Imported
) -> Job[list[IncomingFrame]]:
    """What cannot be read goes into the summary."""
    pairs = find_pairs(folder, background=settings.background)
    check_finished(pair.mask.parent for pair in pairs)
    frames, collection = [], folder_title(folder)
    for done, pair in enumerate(pairs):
        yield Progress("Finding the masks", done, len(pairs))
        try:
            frames.append(_incoming(project, pair, collection))
        except SourceError as error:
            summary.fail(error)
    return frames


def _incoming(project: ProjectStore, pair: Pair, collection: str) -> IncomingFrame:
    """A frame that we exported goes back to its source, if the project has that."""
    note = MaskNote.read(pair.mask)
    read = functools.partial(_read_mask, pair, note)
    if note and fingerprint(pair.image) == note.file_fingerprint:
        twins = project.sources.with_fingerprint(note.source_fingerprint)
        if twins:
            stem = pair.name.with_suffix("") if twins[0].is_still else pair.name.parent
            source = min(twins, key=lambda twin: not stem.as_posix().endswith(twin.stem))
            return IncomingFrame(source, note.frame, read)
    return IncomingFrame(Input(pair.image, pair.name.as_posix(), collection), 0, read)


def _read_mask(pair: Pair, note: MaskNote | None, shape: tuple[int, int]) -> IncomingMask:
    """A mask of ours is a person's only if it was when it left, or if it has been edited since."""
    if note:
        values = _grey_values(pair.mask)
        if values.shape == shape and mask_digest(values) == note.mask_digest:
            labels = values if note.label_values else label_components(values > 0)
            return IncomingMask(labels, note.authorship)
    labels, specks = pair.read_labels()
    return IncomingMask(labels, specks=specks)


def _grey_values(path: Path) -> np.ndarray:
    """We write grey on black. An editor may have saved that as RGB."""
    with decoding(path):
        values = tifffile.imread(path) if path.suffix.lower() in TIFF_SUFFIXES else read_still(path)
    return np.atleast_3d(values)[..., 0]
