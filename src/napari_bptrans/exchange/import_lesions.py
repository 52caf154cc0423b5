"""Gives imported polyps the lesions, states and facts that they had in one of our exports."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from napari_bptrans.errors import SettingsError
from napari_bptrans.progress import Job, finish
from napari_bptrans.project.lesion_table import ACCEPTED, STATE, Value
from napari_bptrans.project.records import Action, FrameId
from napari_bptrans.project.sighting_table import SightingRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.facts import FACTS, checked_fact
from napari_bptrans.review.lesion_linking import update_lesions


class IncomingLesion(NamedTuple):
    """``id`` is the exporting project's. ``fields`` are its facts, and its state if judged."""

    id: str
    fields: dict[str, Value]
    reviewer: str

    @classmethod
    def from_annotation(cls, annotation: Mapping[str, Any]) -> IncomingLesion:
        """Raises ValueError for a faulty fact."""
        try:
            fields = {name: checked_fact(name, annotation.get(name)) for name in FACTS}
        except SettingsError as error:
            raise ValueError(str(error).rstrip(".")) from error
        # With no reviewer, the state only follows from the frames, and will do so again.
        reviewer = str(annotation.get("lesion_reviewer") or "")
        if reviewer and annotation.get("lesion_state") == ACCEPTED:
            fields[STATE] = ACCEPTED
        known: dict[str, Value] = {
            name: value for name, value in fields.items() if value is not None
        }
        return cls(str(annotation["lesion_id"]), known, reviewer)


class LesionImport:
    """`add` each frame whose mask was taken, and `save` once all masks are stored."""

    def __init__(self, project: ProjectStore, *, replace: bool) -> None:
        self._project = project
        self._replace = replace
        self._ids: dict[int, dict[tuple[int, int], str]] = defaultdict(dict)
        self._lesions: dict[tuple[int, str], IncomingLesion] = {}

    def add(self, key: FrameId, lesions: Mapping[int, IncomingLesion]) -> None:
        for label, lesion in lesions.items():
            self._ids[key.source][key.frame, label] = lesion.id
            self._lesions.setdefault((key.source, lesion.id), lesion)

    def save(self) -> Job[None]:
        action = Action.new("import")
        for source, ids in self._ids.items():
            yield from update_lesions(self._project, [source])
            with self._project.transaction():
                groups = defaultdict(list)
                for sighting in self._project.sightings.of_source(source):
                    if incoming := ids.get((sighting.frame, sighting.label)):
                        groups[incoming].append(sighting)
                taken: set[int] = set()
                for incoming, sightings in groups.items():
                    lesion = self._gather(source, sightings, taken)
                    self._describe(lesion, self._lesions[source, incoming], action)
                self._project.sightings.set_stale(source, is_stale=True)
                finish(update_lesions(self._project, [source]))

    def _gather(self, source: int, sightings: list[SightingRecord], taken: set[int]) -> int:
        """Make the sightings one lesion. What a person has pinned here stays, unless replaced."""
        pinned = [each for each in sightings if each.is_pinned]
        votes = Counter(each.lesion for each in pinned or sightings if each.lesion)
        free = (lesion for lesion, _ in votes.most_common() if lesion not in taken)
        lesion = next(free, None) or self._project.lesions.add(source)
        taken.add(lesion)
        moved = [each for each in sightings if self._replace or not each.is_pinned]
        self._project.sightings.save(
            source, [s._replace(lesion=lesion, is_pinned=True) for s in moved]
        )
        return lesion

    def _describe(self, lesion: int, incoming: IncomingLesion, action: Action) -> None:
        for field, value in incoming.fields.items():
            present = self._project.lesions.value(lesion, field)
            if present is None or (self._replace and present != value):
                self._project.lesions.set(lesion, field, value, incoming.reviewer, action)
