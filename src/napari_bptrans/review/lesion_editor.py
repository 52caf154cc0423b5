"""Accepts, rejects, describes, merges and splits whole lesions. Each is one undo."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from napari_bptrans.errors import ProjectError
from napari_bptrans.masks.codec import decode_mask, encode_mask, relabel_mask
from napari_bptrans.masks.polyps import each_polyp
from napari_bptrans.progress import count, finish
from napari_bptrans.project.lesion_table import ACCEPTED, REJECTED, STATE, Value
from napari_bptrans.project.records import FrameId, FrameRecord, State
from napari_bptrans.project.sighting_table import GONE, SightingRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.editor import Change, Editor, Step
from napari_bptrans.review.facts import checked_fact
from napari_bptrans.review.lesion_edits import FieldEdit, MoveEdit
from napari_bptrans.review.lesion_linking import update_lesions
from napari_bptrans.review.lesions import LesionRecord, stored_lesions
from napari_bptrans.review.marks import is_drawn

_ACCEPT, _REJECT = "accept lesion", "reject lesion"


def find_lesion(project: ProjectStore, number: int) -> LesionRecord:
    source = project.sources[project.lesions.source_of(number)]
    finish(update_lesions(project, [source.id]))
    for lesion in stored_lesions(project, source):
        if lesion.id == number:
            return lesion
    raise ProjectError(
        f"Lesion {number} is gone: it was merged into another, or has no masks any more. "
        f"List the lesions of {source.unique_name} again."
    )


class LesionEditor:
    """Each method but `split` returns what it did, in words."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._project = editor.project

    @contextmanager
    def _editing(self, number: int, kind: str) -> Iterator[tuple[LesionRecord, Step]]:
        finish(update_lesions(self._project, [self._project.lesions.source_of(number)]))
        with self._editor.step(kind) as step:
            lesion = find_lesion(self._project, number)
            self._project.sightings.pin(number)
            yield lesion, step

    def _set(self, step: Step, lesion: LesionRecord, field: str, value: Value) -> None:
        self._set_on(step, lesion.source.id, lesion.id, field, value)

    def _set_on(self, step: Step, source: int, number: int, field: str, value: Value) -> None:
        if (before := self._project.lesions.value(number, field)) != value:
            step.lesion_edits.append(FieldEdit(source, number, field, before, value))

    def accept(self, number: int) -> str:
        """It is a real polyp. That says nothing of its outlines, so its frames stay as they are."""
        with self._editing(number, _ACCEPT) as (lesion, step):
            self._set(step, lesion, STATE, ACCEPTED)
            if lesion.state == REJECTED:
                for sighting in lesion.sightings:
                    if sighting.label == GONE and sighting.state > State.PREDICTED:
                        self._put_back(step, FrameId(lesion.source.id, sighting.frame), sighting)
        return f"Lesion {number} is accepted as a real polyp."

    def _put_back(self, step: Step, key: FrameId, sighting: SightingRecord) -> None:
        """Return a polyp that its rejection took out of a review, unless a person has marked or
        drawn on that frame since."""
        record, history = self._project.frames.record(key), self._project.reviews.history(key)
        newest = step.changes[key].after if key in step.changes else history[-1]
        kinds = {each.action.kind for each in history if each.identity == history[-1].identity}
        if not kinds & {_ACCEPT, _REJECT}:
            return
        for review in reversed(history):
            for label, box, polyp in each_polyp(decode_mask(record.checked(review.mask))):
                if box == sighting.box:
                    labels = decode_mask(newest.mask)
                    labels[box.slices][polyp] = label
                    self._replace_mask(step, record, encode_mask(labels))
                    return

    def _replace_mask(self, step: Step, record: FrameRecord, mask: bytes) -> None:
        assert record.review is not None
        review = record.review._replace(mask=mask, action=step.action, restores=None)
        if record.is_human:
            review = review._replace(reviewer=self._project.reviewer)
        step.changes[record.key] = Change(record.review, review)

    def reject(self, number: int) -> str:
        """It is no polyp. Masks of it that a person drew stay, as a lesion of their own."""
        with self._editing(number, _REJECT) as (lesion, step):
            self._set(step, lesion, STATE, REJECTED)
            reviewed, spared = defaultdict(list), []
            for sighting in lesion.sightings:
                if sighting.label != GONE and sighting.state > State.PREDICTED:
                    reviewed[FrameId(lesion.source.id, sighting.frame)].append(sighting)
            for key, sightings in reviewed.items():
                record = self._project.frames.record(key)
                if is_drawn(record):
                    spared += sightings
                    continue
                mask = relabel_mask(record.mask, {sighting.label: 0 for sighting in sightings})
                self._replace_mask(step, record, mask)
            if spared:
                self._move(step, lesion, spared, self._project.lesions.add(lesion.source.id))
        said = f"Lesion {number} is rejected."
        if spared:
            said += f" {count(len(spared), 'corrected outline')} spared, as a lesion of their own."
        return said

    def describe(self, number: int, facts: Mapping[str, object]) -> str:
        values = {name: checked_fact(name, value) for name, value in facts.items()}
        with self._editing(number, "describe lesion") as (lesion, step):
            for name, value in values.items():
                self._set(step, lesion, name, value)
        return f"Lesion {number}: {count(len(step.lesion_edits), 'fact')} changed."

    def merge(self, number: int, other_number: int) -> str:
        """The other lesion's masks join this one, which also takes the facts that it lacks."""
        with self._editing(number, "merge lesions") as (lesion, step):
            other = find_lesion(self._project, other_number)
            _check_mergeable(lesion, other)
            self._move(step, other, other.sightings, number)
            if self._project.lesions.value(other_number, STATE) == ACCEPTED:
                self._set(step, lesion, STATE, ACCEPTED)
            for name in other.facts.keys() - lesion.facts.keys():
                self._set(step, lesion, name, other.facts[name])
        said = f"Lesion {other_number} is now part of lesion {number}."
        for name, value in lesion.facts.items():
            if other.facts.get(name, value) != value:
                said += f" Its {name} stays {value}, and not {other.facts[name]}."
        return said

    def split(self, number: int, frame: int) -> int:
        """Returns the id of the lesion from ``frame`` on, which has the same state and no facts."""
        with self._editing(number, "split lesion") as (lesion, step):
            if not (lesion.frames and lesion.first < frame <= lesion.last):
                raise ProjectError(
                    f"Lesion {number} runs from frame {lesion.first:,} to {lesion.last:,}, so it "
                    f"cannot be split at {frame:,}. Choose the first frame of the second polyp."
                )
            new = self._project.lesions.add(lesion.source.id)
            self._move(
                step, lesion, [each for each in lesion.sightings if each.frame >= frame], new
            )
            self._set_on(
                step, lesion.source.id, new, STATE, self._project.lesions.value(number, STATE)
            )
        return new

    def _move(
        self, step: Step, lesion: LesionRecord, sightings: list[SightingRecord], target: int
    ) -> None:
        ids = [sighting.id for sighting in sightings if sighting.id is not None]
        step.lesion_edits.append(MoveEdit(lesion.source.id, ids, lesion.id, target))


def _check_mergeable(lesion: LesionRecord, other: LesionRecord) -> None:
    if lesion.id == other.id:
        raise ProjectError(f"Lesion {lesion.id} cannot be merged with itself. Choose another.")
    if lesion.source.id != other.source.id:
        raise ProjectError(
            f"Lesion {lesion.id} is in {lesion.source.unique_name}, and lesion {other.id} in "
            f"{other.source.unique_name}. Only lesions of one video or still can be merged."
        )
    if (lesion.state == REJECTED) != (other.state == REJECTED):
        raise ProjectError(
            f"Only one of lesions {lesion.id} and {other.id} is rejected. Accept that one first, "
            "or reject the other."
        )
