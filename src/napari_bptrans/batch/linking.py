"""Gives a polyp one label on all the predicted frames of its lesion.

It runs after inference and depends on the masks alone, so the labels are the same however a run
was split, ordered or interrupted.
"""

import itertools
from collections import Counter

from napari_bptrans.masks.codec import relabel_mask
from napari_bptrans.masks.polyps import MAX_LABEL
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.project.sighting_table import GONE, SightingRecord
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.lesion_linking import assign_lesions, update_lesions
from napari_bptrans.review.lesions import LesionRecord, stored_lesions

_PAGE = 256  # Frames for each transaction.
_LABELS = range(1, MAX_LABEL + 1)


def link_labels(project: ProjectStore, source: SourceRecord) -> Job[None]:
    yield from update_lesions(project, [source.id])
    labels = _lesion_labels(stored_lesions(project, source))
    wrong = sorted(
        {
            sighting.frame
            for sighting in project.sightings.of_source(source.id)
            if _is_predicted(sighting) and sighting.label != labels.get(sighting.lesion or 0)
        }
    )
    for frames in itertools.batched(wrong, _PAGE, strict=False):
        yield Progress(f"Matching labels in {source.name}", frames[0], source.frames)
        with project.transaction():
            if project.sightings.unlinked(source.id, 1):  # Another run is at work, and will do it.
                return
            project.sightings.set_stale(source.id, is_stale=True)
            for frame in frames:
                _relabel(project, FrameId(source.id, frame), labels)
    if wrong:
        assign_lesions(project, source)  # Rejected lesions are hidden by their labels.


def _is_predicted(sighting: SightingRecord) -> bool:
    return sighting.state == State.PREDICTED and sighting.label != GONE


def _lesion_labels(lesions: list[LesionRecord]) -> dict[int, int]:
    """The label that a person gave a lesion, or else the lowest that none beside it has."""
    labels: dict[int, int] = {}
    in_view: list[LesionRecord] = []
    for lesion in sorted(lesions, key=lambda each: (each.first, -len(each.frames))):
        in_view = [other for other in in_view if other.last >= lesion.first]
        taken = {labels[other.id] for other in in_view}
        drawn = Counter(s.label for s in lesion.sightings if s.state > State.PREDICTED and s.label)
        wishes = [*(label for label, _ in drawn.most_common()), *_LABELS]
        labels[lesion.id] = next((label for label in wishes if label not in taken), MAX_LABEL)
        in_view.append(lesion)
    return labels


def _relabel(project: ProjectStore, key: FrameId, labels: dict[int, int]) -> None:
    """Two parts of one merged lesion on a frame keep a label each."""
    renamed: dict[int, int] = {}
    for sighting in project.sightings.of_source(key.source, key.frame, key.frame + 1):
        if _is_predicted(sighting):
            wishes = [labels.get(sighting.lesion or 0, sighting.label), *_LABELS]
            renamed[sighting.label] = next(each for each in wishes if each not in renamed.values())
    prediction = project.frames.record(key).prediction
    if prediction and any(old != new for old, new in renamed.items()):
        project.sightings.save_relabelled(key, relabel_mask(prediction.mask, renamed), renamed)
