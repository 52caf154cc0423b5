"""A source's lesions as they stand, and which of them may be one polyp seen twice."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from napari_bptrans.masks.appearance import near_copies, unit_vectors
from napari_bptrans.progress import Job
from napari_bptrans.project.lesion_table import ACCEPTED, REJECTED, REVIEWER, STATE, Value
from napari_bptrans.project.records import CONFIRMED, FrameId
from napari_bptrans.project.sighting_table import GONE, SightingRecord
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.facts import FACTS
from napari_bptrans.review.lesion_linking import update_lesions

PREDICTED = "predicted"
# A scope that loses a polyp turns back for it at once, and moves on within about a minute.
_REVISIT_SECONDS = 30
_COMPARED_FRAMES = 16  # Of each lesion, to find a picture that another lesion shows too.


@dataclass(frozen=True, kw_only=True)
class LesionRecord:
    """One polyp: its masks on the frames of one video, or its mask on one still.

    Attributes
    ----------
    state
        What a person said of it. With no word, it is accepted if a person has confirmed every
        one of its outlines, and else predicted.
    frames
        Those with a mask of it. A lesion that a person judged is kept even with none.
    best
        The frame on which it is largest.
    same_as
        An earlier lesion of which this is probably a second visit.
    """

    id: int
    source: SourceRecord
    state: str
    reviewer: str | None
    facts: dict[str, Value]
    frames: list[int]
    first: int
    last: int
    best: int
    sightings: list[SightingRecord]
    same_as: int | None = None

    def summary(self) -> dict[str, object]:
        """As ``bptrans lesions --json`` prints it."""
        return {
            "id": self.id,
            "source": self.source.unique_name,
            "first": self.first,
            "last": self.last,
            "frames": len(self.frames),
            "state": self.state,
            "reviewer": self.reviewer,
            "facts": self.facts,
            "same_as": self.same_as,
        }


def stored_lesions(project: ProjectStore, source: SourceRecord) -> list[LesionRecord]:
    """In order of their first frames. Run `update_lesions` first."""
    grouped = defaultdict(list)
    for sighting in project.sightings.of_source(source.id):
        if sighting.lesion and (sighting.label != GONE or sighting.is_pinned):
            grouped[sighting.lesion].append(sighting)
    all_fields = project.lesions.fields(source.id) if grouped else {}
    lesions = []
    for number, sightings in grouped.items():
        fields = all_fields.get(number, {})
        present = [sighting for sighting in sightings if sighting.label != GONE]
        if not (present or fields):
            continue
        is_outlined = bool(present) and all(each.state in CONFIRMED for each in present)
        placed = present or sightings
        lesions.append(
            LesionRecord(
                id=number,
                source=source,
                state=str(fields.get(STATE, ACCEPTED if is_outlined else PREDICTED)),
                reviewer=str(fields[REVIEWER]) if REVIEWER in fields else None,
                facts={name: fields[name] for name in FACTS if name in fields},
                frames=sorted({sighting.frame for sighting in present}),
                first=placed[0].frame,
                last=placed[-1].frame,
                best=max(placed, key=lambda sighting: sighting.area).frame,
                sightings=sightings,
            )
        )
    return sorted(lesions, key=lambda lesion: (lesion.first, lesion.id))


def list_lesions(
    project: ProjectStore, sources: list[int] | None = None
) -> Job[list[LesionRecord]]:
    """The lesions of some sources or of all, up to date, and with likely second visits marked."""
    yield from update_lesions(project, sources)
    lesions: list[LesionRecord] = []
    if sources is None:
        sources = project.lesions.sources()
    for number in sources:
        lesions += _with_second_visits(project, stored_lesions(project, project.sources[number]))
    return lesions


def _with_second_visits(
    project: ProjectStore, lesions: list[LesionRecord]
) -> Iterator[LesionRecord]:
    """A lesion may be an earlier one again if it soon follows it, or shows the same picture."""
    if len(lesions) < 2 or lesions[0].source.is_still:
        yield from lesions
        return
    times = project.sources.times(lesions[0].source)
    earlier: list[tuple[LesionRecord, np.ndarray]] = []
    for lesion in lesions:
        if lesion.state == REJECTED or not lesion.frames:
            yield lesion
            continue
        looks = _looks(project, lesion)
        apart = [(other, seen) for other, seen in earlier if other.last < lesion.first]
        likely = [other for other, seen in apart if near_copies(looks, seen).any()]
        likely = likely or [
            o for o, _ in apart if times[lesion.first] - times[o.last] <= _REVISIT_SECONDS
        ]
        nearest = max(likely, key=lambda other: other.last, default=None)
        yield replace(lesion, same_as=nearest.id if nearest else None)
        earlier.append((lesion, looks))


def _looks(project: ProjectStore, lesion: LesionRecord) -> np.ndarray:
    frames = lesion.frames[:: len(lesion.frames) // _COMPARED_FRAMES + 1]
    return unit_vectors(project.frames.descriptors(FrameId(lesion.source.id, f) for f in frames))
