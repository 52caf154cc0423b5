"""Existing masks into a project, as accepted work."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_bptrans.errors import SourceError
from napari_bptrans.exchange.formats.coco_reader import CocoFile, find_coco
from napari_bptrans.masks.codec import encode_mask
from napari_bptrans.masks.polyps import label_components
from napari_bptrans.progress import Job, Progress, count
from napari_bptrans.project.adding import add_inputs
from napari_bptrans.project.records import IMPORTED, FrameId, ReviewRecord, SourceRecord, State
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.sources.dataset import Pair, find_pairs
from napari_bptrans.sources.files import Input, folder_title

_BATCH = 128


@dataclass
class Imported:
    """``kept`` frames already had different human work, which an import never replaces."""

    accepted: int = 0
    kept: int = 0
    failures: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        parts = [f"{count(self.accepted, 'mask')} imported as accepted"]
        if self.kept:
            parts.append(f"{count(self.kept, 'frame')} kept the review that they had")
        if self.failures:
            parts.append(f"{len(self.failures):,} could not be imported")
        return "; ".join(parts) + "."


class _Entry(NamedTuple):
    """A frame of a file or of a known source, and how to read its labels at a given size."""

    target: Input | SourceRecord
    frame: int
    read: Callable[[tuple[int, int]], np.ndarray]


def import_masks(project: ProjectStore, path: Path, images: Path | None = None) -> Job[Imported]:
    """Import a dataset of ``images/`` and ``masks/``, or a COCO file or a folder with one."""
    yield Progress(f"Looking through {path.name}")
    result = Imported()
    if files := find_coco(path):
        entries: list[_Entry] = []
        for file in files:
            entries += _coco_entries(project, CocoFile(file, images), result.failures)
    else:
        entries = [_pair_entry(pair, folder_title(path)) for pair in find_pairs(path)]
    inputs = list(dict.fromkeys(e.target for e in entries if isinstance(e.target, Input)))
    added = yield from add_inputs(project, inputs)
    result.failures += added.failures
    for start in range(0, len(entries), _BATCH):
        reviews = {}
        for done, (target, frame, read) in enumerate(entries[start : start + _BATCH], start):
            yield Progress("Importing", done, len(entries))
            if isinstance(target, Input) and target.path not in added.ids:
                continue
            source = (
                project.sources[added.ids[target.path]] if isinstance(target, Input) else target
            )
            try:
                if not 0 <= frame < source.frames:
                    raise SourceError(f"{source.name} has no frame {frame}. Check the video.")
                mask = encode_mask(read((source.height, source.width)))
                reviews[FrameId(source.id, frame)] = ReviewRecord(State.ACCEPTED, IMPORTED, mask)
            except SourceError as error:
                result.failures.append(str(error))
        kept = len(project.frames.add_reviews(reviews))
        result.accepted += len(reviews) - kept
        result.kept += kept
    return result


def _pair_entry(pair: Pair, collection: str) -> _Entry:
    def read(shape: tuple[int, int]) -> np.ndarray:
        _, mask = pair.read()
        return label_components(mask) if mask.dtype == bool else mask

    return _Entry(Input(pair.image, pair.name.as_posix(), collection), 0, read)


def _coco_entries(project: ProjectStore, coco: CocoFile, failures: list[str]) -> Iterable[_Entry]:
    for image in coco.images:
        found: tuple[Input | SourceRecord, int] | None = coco.locate(image)
        # Our own exports name their source by content, so it is found wherever it lies.
        twins = project.sources.with_fingerprint(image.fingerprint)
        if twins:
            found = min(twins, key=lambda twin: twin.name != image.source), image.frame
        if found is None:
            failures.append(
                f"{coco.path} lists {image.file_name}, which was not found. "
                "Give the folder of the images with --images."
            )
        else:
            yield _Entry(*found, functools.partial(coco.labels, image))
