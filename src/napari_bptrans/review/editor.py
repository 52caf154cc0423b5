"""A person's edits to a project, with one undo history across all of its sources."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from napari_bptrans.progress import Job, finish
from napari_bptrans.project.records import (
    BY_HAND,
    Action,
    FrameId,
    FrameRecord,
    ReviewRecord,
    State,
)
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.lesion_edits import FieldEdit, FinishEdit, LesionEdit
from napari_bptrans.review.lesion_linking import update_lesions
from napari_bptrans.review.marks import (
    Mark,
    Marked,
    changes_nothing,
    is_acceptable,
    is_drawn,
    review_for,
    withdrawal,
)
from napari_bptrans.review.strokes import Masks, Stroke, StrokeRun

_UNDO_STEPS = 100


class Change(NamedTuple):
    """A frame's newest review before and after a step. There may have been none before."""

    before: ReviewRecord | None
    after: ReviewRecord


@dataclass
class Step:
    """What one Ctrl+Z takes back. ``stroke`` is the number of the stroke that made it, if any."""

    action: Action
    changes: dict[FrameId, Change] = field(default_factory=dict)
    lesion_edits: list[LesionEdit] = field(default_factory=list)
    finishing: FinishEdit | None = None
    stroke: int | None = None


class Undone(NamedTuple):
    """The frames that an undo or a redo changed, and how many it left to someone's newer work."""

    frames: list[FrameId]
    left_alone: int = 0
    lesions: tuple[int, ...] = ()
    finishing: FinishEdit | None = None


class Editor:
    """Every edit adds a review, an undo too. Each reads and writes in one transaction.

    `paint` and `end_run` never wait for the store: strokes queue up until `save`. All else saves
    the queue first, and may wait.
    """

    def __init__(self, project: ProjectStore, clock: Callable[[], float] = time.monotonic) -> None:
        self.project = project
        self._clock = clock
        self._run = StrokeRun()
        self._unsaved: deque[Stroke] = deque()
        self._queue_lock, self._store_lock = threading.Lock(), threading.RLock()
        self._past: deque[Step] = deque(maxlen=_UNDO_STEPS)
        self._future: list[Step] = []

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def unsaved_mask(self, key: FrameId) -> bytes | None:
        with self._queue_lock:
            masks = [stroke.masks[key] for stroke in self._unsaved if key in stroke.masks]
        return masks[-1] if masks else None

    def paint(self, stroke: int, before: Masks, masks: Masks) -> None:
        """Queue what a stroke has made so far. With no masks, it has been taken back."""
        with self._queue_lock:
            self._unsaved.append(self._run.take(stroke, before, masks, self._clock()))

    def end_run(self) -> None:
        """The next stroke starts a new review."""
        with self._queue_lock:
            self._run.end()

    def save(self) -> None:
        """Write the queued strokes in order. If that fails, they stay for another try."""
        with self._store_lock:
            while self._unsaved:
                self._save_stroke(self._unsaved[0])
                with self._queue_lock:
                    self._unsaved.popleft()

    def after_saving[T](self, job: Job[T]) -> Job[T]:
        """The job, which starts only once the project is free and every stroke is saved."""
        yield from self.project.wait_until_free()
        self.save()
        return (yield from job)

    def discard_unsaved(self) -> None:
        with self._store_lock, self._queue_lock:
            self._unsaved.clear()

    def _save_stroke(self, stroke: Stroke) -> None:
        goes_on = bool(self._past) and self._past[-1].stroke == stroke.number
        if not stroke.masks:
            if goes_on:
                self._replay(self._past[-1], backwards=True)
                self._past.pop()
            return
        changes, reviews = {}, self.project.reviews
        with self.project.transaction():
            for key, mask in stroke.masks.items():
                if key.source not in self.project.sources:  # Someone has removed it on purpose.
                    continue
                before = self.project.frames.record(key).review
                after = ReviewRecord(
                    State.CORRECTED, BY_HAND, mask, self.project.reviewer, stroke.action
                )
                if stroke.closes:
                    action, drawn = stroke.closes
                    reviews.amend(key, action, drawn[key])
                if not reviews.amend(key, stroke.action, mask):
                    reviews.add({key: after})
                changes[key] = Change(before, after)
        if not goes_on:
            self._remember(Step(stroke.action, changes, stroke=stroke.number))
            return
        step = self._past[-1].changes
        for key, change in changes.items():
            # If another program wrote in the middle of the stroke, an undo goes back to that.
            if key in step and change.before and change.before.action == step[key].after.action:
                change = Change(step[key].before, change.after)
            step[key] = change

    def _remember(self, step: Step) -> None:
        if step.changes or step.lesion_edits or step.finishing:
            self._past.append(step)
            self._future.clear()

    @contextmanager
    def step(self, kind: str) -> Iterator[Step]:
        """One transaction and one undo, for the changes that the block collects."""
        with self._store_lock:
            self.save()
            self.end_run()
            step = Step(Action.new(kind))
            with self.project.transaction():
                yield step
                self.project.reviews.add({key: each.after for key, each in step.changes.items()})
                self._edit_lesions(step.lesion_edits, step.action)
                if step.finishing:
                    step.finishing.apply(self.project, step.action)
            self._remember(step)

    def _edit_lesions(self, edits: list[LesionEdit], action: Action) -> int:
        """Returns how many could not be made, since someone else has changed the same thing."""
        edits = [edit for edit in edits if edit.source in self.project.sources]
        left_alone = sum(not edit.apply(self.project, action) for edit in edits)
        for source in {edit.source for edit in edits if edit.moves_masks}:
            self.project.sightings.set_stale(source, is_stale=True)
            finish(update_lesions(self.project, [source]))
        return left_alone

    def correct(self, key: FrameId, mask: bytes) -> None:
        """A whole new mask, as a review of its own."""
        with self.step("draw") as step:
            review = ReviewRecord(
                State.CORRECTED, BY_HAND, mask, self.project.reviewer, step.action
            )
            step.changes[key] = Change(self.project.frames.record(key).review, review)

    def mark_frame(self, mark: Mark, seen: FrameRecord) -> Marked:
        """What was seen is what is accepted, even if a run has just replaced it."""
        with self.step(mark.value.lower()) as step:
            review = review_for(mark, seen, self.project.reviewer, step.action)
            stored = self.project.frames.record(seen.key)
            if not changes_nothing(review, stored):
                step.changes[seen.key] = Change(stored.review, review)
        return Marked(mark, list(step.changes))

    def accept_seen(self, seen: Iterable[FrameRecord]) -> Marked:
        """Accept a page as it was shown. Frames that have a newer review keep it."""
        marked = Marked(Mark.ACCEPT)
        with self.step("accept") as step:
            for record in seen:
                stored = self.project.frames.record(record.key)
                if not is_acceptable(stored) or stored.review != record.review:
                    marked.passed_over += 1
                elif not stored.is_human:
                    review = review_for(Mark.ACCEPT, record, self.project.reviewer, step.action)
                    step.changes[record.key] = Change(stored.review, review)
        marked.changed = list(step.changes)
        return marked

    def mark_frames(
        self, mark: Mark, spans: Iterable[tuple[int, range]], *, detections_only: bool = False
    ) -> Marked:
        """Mark ranges of frames, each given with its source's id.

        Masks that a person drew are spared, and frames that nobody has seen are not accepted.
        With ``detections_only``, as for an episode, only a model's polyp frames are marked.
        """
        marked = Marked(mark)
        with self.step(mark.value.lower()) as step:
            for source, frames in spans:
                for record in self.project.frames.every_record(source, frames):
                    if is_drawn(record):
                        marked.spared += 1
                    elif detections_only and (record.is_human or not record.has_polyp):
                        continue
                    elif mark is Mark.ACCEPT and not is_acceptable(record):
                        marked.passed_over += 1
                    else:
                        review = review_for(mark, record, self.project.reviewer, step.action)
                        if not changes_nothing(review, record):
                            step.changes[record.key] = Change(record.review, review)
        marked.changed = list(step.changes)
        return marked

    def put_propagated(self, masks: Mapping[FrameId, bytes], origin: str) -> Step:
        """Lay masks over all but human work."""
        with self.step("propagate") as step:
            step.changes = self._propagated(masks, origin, step.action)
        return step

    def add_propagated(self, step: Step, masks: Mapping[FrameId, bytes], origin: str) -> bool:
        """More masks, or better ones, in the same undo. False, and no change, once it is undone."""
        with self._store_lock:
            self.save()
            if not any(earlier is step for earlier in self._past):
                return False
            reviews = self.project.reviews
            with self.project.transaction():
                changes = self._propagated(masks, origin, step.action)
                amended = {key for key in changes if reviews.amend(key, step.action, masks[key])}
                reviews.add({key: changes[key].after for key in changes if key not in amended})
            for key in amended:
                changes[key] = changes[key]._replace(before=step.changes[key].before)
            step.changes |= changes
        return True

    def _propagated(
        self, masks: Mapping[FrameId, bytes], origin: str, action: Action
    ) -> dict[FrameId, Change]:
        changes = {}
        for key, mask in masks.items():
            record = self.project.frames.record(key)
            if not record.is_human:
                review = ReviewRecord(State.PROPAGATED, origin, mask, "", action)
                changes[key] = Change(record.review, review)
        return changes

    def restore(self, key: FrameId, review: ReviewRecord) -> None:
        """Put an entry of a frame's history in force again, on this person's word."""
        with self.step("restore") as step:
            record = self.project.frames.record(key)
            reviewer = "" if review.state == State.PROPAGATED else self.project.reviewer
            mask = record.checked(review.mask)
            restored = ReviewRecord(review.state, review.origin, mask, reviewer, step.action)
            step.changes[key] = Change(record.review, restored)

    def undo(self) -> Undone:
        with self._store_lock:
            self.save()
            if not self._past:
                return Undone([])
            undone = self._replay(self._past[-1], backwards=True)
            self._future.append(self._past.pop())
            return undone

    def redo(self) -> Undone:
        with self._store_lock:
            self.save()
            if not self._future:
                return Undone([])
            redone = self._replay(self._future[-1], backwards=False)
            self._past.append(self._future.pop())
            return redone

    def _replay(self, step: Step, *, backwards: bool) -> Undone:
        """Bring back one side of a step, on the frames where the other side is still in force."""
        self.end_run()
        action, reviews = Action.new("undo" if backwards else "redo"), {}
        with self.project.transaction():
            for record in self._records_of(step):
                before, after = step.changes[record.key]
                expected, wanted = (after, before) if backwards else (before, after)
                if _identity(record.review) == _identity(expected):
                    review = wanted or withdrawal(record, self.project.reviewer, action)
                    reviews[record.key] = review._replace(action=action, restores=_identity(wanted))
            self.project.reviews.add(reviews)
            edits, finishing = step.lesion_edits, step.finishing
            if backwards:
                edits = [edit.reversed() for edit in reversed(edits)]
                finishing = finishing and finishing.reversed()
            if finishing:
                finishing.apply(self.project, action)
            left_alone = self._edit_lesions(edits, action) + len(step.changes) - len(reviews)
        lesions = (edit.lesion if isinstance(edit, FieldEdit) else edit.after for edit in edits)
        return Undone(list(reviews), left_alone, tuple(dict.fromkeys(lesions)), finishing)

    def _records_of(self, step: Step) -> Iterator[FrameRecord]:
        """A page at a time, since a step may cover a whole video."""
        frames: dict[int, list[int]] = {}
        for key in step.changes:
            frames.setdefault(key.source, []).append(key.frame)
        for source, indices in frames.items():
            if source in self.project.sources:
                records = self.project.frames.records(source, min(indices), max(indices) + 1)
                yield from (record for record in records if record.key in step.changes)


def _identity(review: ReviewRecord | None) -> str:
    return review.identity if review else ""
