"""Labels a project's unreviewed frames again, and says what changed."""

import heapq
from dataclasses import dataclass, field

import numpy as np

from napari_bptrans.batch.labelling import label_paths
from napari_bptrans.batch.settings import BatchSettings
from napari_bptrans.masks.box import Box
from napari_bptrans.masks.codec import decode_crop
from napari_bptrans.progress import Job, Progress, count
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.project.store import ProjectStore

_OUTLINE: np.dtype = np.dtype([("frame", "i4"), ("box", "i4", 4), ("area", "i4")])
_NOTICEABLE = 0.15  # A change of an outline's area or box by this share.
_LISTED, _LISTED_OF_A_SOURCE = 50, 10


@dataclass
class Relabelled:
    """Frames that gained a mask, lost theirs, or got a clearly different one.

    ``largest`` names some of them, the greatest change first.
    """

    labelled: int
    failures: list[str]
    gained: int = 0
    lost: int = 0
    redrawn: int = 0
    largest: list[tuple[FrameId, str]] = field(default_factory=list, repr=False)

    def __str__(self) -> str:
        if not self.labelled:
            return "Nothing changed: the active model has labelled every unreviewed frame already."
        return (
            f"{count(self.labelled, 'frame')} labelled again: {self.gained:,} gained a mask, "
            f"{self.lost:,} lost theirs, and {self.redrawn:,} have a clearly different outline."
        )


def relabel(project: ProjectStore, settings: BatchSettings) -> Job[Relabelled]:
    before = {}
    for source in project.sources:
        yield Progress("Noting the masks as they are")
        before[source.id] = _outlines(project, source.id)
    summary = yield from label_paths(project, [], settings)
    result = Relabelled(summary.labelled, summary.failures)
    largest: list[tuple[float, FrameId, str]] = []
    for source in project.sources:
        yield Progress("Comparing the masks")
        if source.path and not project.sources.is_available(source):
            result.failures.append(str(source.missing()))
        if source.id not in before:
            continue
        old, new = before[source.id], _outlines(project, source.id)
        waiting = project.frames.frame_status(source.id)
        waiting = waiting["frame"][waiting["state"] == State.PREDICTED]  # Reviewing goes on.
        changes = _changes(old[np.isin(old["frame"], waiting)], new)
        result.gained += sum(kind == "gained" for _, _, kind in changes)
        result.lost += sum(kind == "lost" for _, _, kind in changes)
        result.redrawn += sum(kind == "redrawn" for _, _, kind in changes)
        for size, frame, kind in heapq.nlargest(_LISTED_OF_A_SOURCE, changes):
            largest.append((size, FrameId(source.id, frame), f"{source.title(frame)}: {kind}"))
        largest = heapq.nlargest(_LISTED, largest)
    result.largest = [(key, title) for _, key, title in largest]
    return result


def _outlines(project: ProjectStore, source: int) -> np.ndarray:
    """The box and the area of each predicted mask in force: 24 bytes, where a mask has hundreds."""
    rows = []
    for frame, mask in project.frames.predicted_masks(source):
        _, box, crop = decode_crop(mask)
        rows.append((frame, box, np.count_nonzero(crop)))
    return np.array(rows, _OUTLINE)


def _changes(old: np.ndarray, new: np.ndarray) -> list[tuple[float, int, str]]:
    """For each frame that changed: by how much, its index, and in what way."""
    before, after = ({int(row["frame"]): row for row in side} for side in (old, new))
    changes = [(1.0, frame, "lost") for frame in before.keys() - after.keys()]
    changes += [(1.0, frame, "gained") for frame in after.keys() - before.keys()]
    for frame in before.keys() & after.keys():
        if (size := _difference(before[frame], after[frame])) > _NOTICEABLE:
            changes.append((size, frame, "redrawn"))
    return changes


def _difference(old: np.void, new: np.void) -> float:
    """From 0 to 1: how far an outline's area changed, or a side of its box moved."""
    first, second = Box(*old["box"].tolist()), Box(*new["box"].tolist())
    moved = max(abs(a - b) for a, b in zip(first, second, strict=True)) / max(first.shape)
    smaller, larger = sorted([int(old["area"]), int(new["area"])])
    return min(max(moved, 1 - smaller / larger), 1.0)
