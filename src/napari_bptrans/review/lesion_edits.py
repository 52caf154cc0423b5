"""The changes to lesions and sources that an undo takes back."""

from typing import NamedTuple

from napari_bptrans.project.lesion_table import REJECTED, STATE, Value
from napari_bptrans.project.records import Action
from napari_bptrans.project.store import ProjectStore


class FieldEdit(NamedTuple):
    """A lesion's state or one of its facts."""

    source: int
    lesion: int
    field: str
    before: Value
    after: Value

    @property
    def moves_masks(self) -> bool:
        return self.field == STATE and REJECTED in (self.before, self.after)

    def reversed(self) -> FieldEdit:
        return self._replace(before=self.after, after=self.before)

    def apply(self, project: ProjectStore, action: Action) -> bool:
        """False if someone has changed the field since."""
        if project.lesions.value(self.lesion, self.field) != self.before:
            return False
        project.lesions.set(self.lesion, self.field, self.after, project.reviewer, action)
        return True


class MoveEdit(NamedTuple):
    """Sightings that go from one lesion to another."""

    source: int
    sightings: list[int]
    before: int
    after: int

    @property
    def moves_masks(self) -> bool:
        return True

    def reversed(self) -> MoveEdit:
        return self._replace(before=self.after, after=self.before)

    def apply(self, project: ProjectStore, action: Action) -> bool:
        project.reviews.add_action(action)
        return project.sightings.move(self.sightings, self.before, self.after) > 0


class FinishEdit(NamedTuple):
    """Sources that become finished, or are reopened."""

    sources: list[int]
    finished: bool

    def reversed(self) -> FinishEdit:
        return self._replace(finished=not self.finished)

    def apply(self, project: ProjectStore, action: Action) -> None:
        project.finishes.set(self.sources, project.reviewer, action, finished=self.finished)


type LesionEdit = FieldEdit | MoveEdit
