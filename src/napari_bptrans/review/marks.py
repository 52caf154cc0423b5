"""What Accept, No polyp and the other marks make of a frame."""

from dataclasses import dataclass, field
from enum import Enum

from napari_bptrans.masks.codec import empty_mask, has_polyp
from napari_bptrans.progress import count
from napari_bptrans.project.records import (
    BY_HAND,
    IMPORTED,
    TO_CORRECT,
    Action,
    FrameId,
    FrameRecord,
    ReviewRecord,
    State,
)


class Mark(Enum):
    """A person's word on a frame or a range."""

    ACCEPT = "Accept"
    NO_POLYP = "No polyp"
    UNUSABLE = "Unusable"
    PREDICTION = "Back to prediction"
    TO_CORRECT = "To correct"


@dataclass
class Marked:
    """What a mark did.

    Attributes
    ----------
    changed
        The frames that got a new review.
    spared
        How many frames kept a mask that a person drew or imported.
    passed_over
        How many frames were not accepted: unseen and unusable ones, and those to correct.
    """

    mark: Mark
    changed: list[FrameId] = field(default_factory=list, repr=False)
    spared: int = 0
    passed_over: int = 0

    def __str__(self) -> str:
        parts = [f"{self.mark.value}: {count(len(self.changed), 'frame')} changed"]
        if self.spared:
            parts.append(f"{count(self.spared, 'corrected frame')} spared")
        if self.passed_over:
            parts.append(f"{self.passed_over:,} unseen, unusable or to correct passed over")
        return "; ".join(parts) + "."

    def __repr__(self) -> str:
        return f"<{self}>"


def is_drawn(record: FrameRecord) -> bool:
    """Whether a person made the mask, which only a mark on that one frame may replace."""
    if record.state == State.CORRECTED:
        return True
    is_a_person_s = record.is_human and record.origin in (BY_HAND, IMPORTED)
    return is_a_person_s and has_polyp(record.stored_mask or b"")


def is_acceptable(record: FrameRecord) -> bool:
    """Whether accepting a range or a page may take a frame along."""
    return record.state not in (State.UNSEEN, State.UNUSABLE) and not record.is_to_correct


def withdrawal(record: FrameRecord, reviewer: str, action: Action) -> ReviewRecord:
    """The review that puts the model's answer back in force."""
    return ReviewRecord(State.PREDICTED, "", empty_mask(*record.shape), reviewer, action)


def review_for(mark: Mark, record: FrameRecord, reviewer: str, action: Action) -> ReviewRecord:
    if mark is Mark.PREDICTION:
        return withdrawal(record, reviewer, action)
    if mark is Mark.TO_CORRECT:
        return withdrawal(record, reviewer, action)._replace(origin=TO_CORRECT)
    state = State.UNUSABLE if mark is Mark.UNUSABLE else State.ACCEPTED
    if mark is Mark.NO_POLYP or record.state == State.UNSEEN:
        return ReviewRecord(state, BY_HAND, empty_mask(*record.shape), reviewer, action)
    return ReviewRecord(state, record.origin, record.mask, reviewer, action)


def changes_nothing(review: ReviewRecord, record: FrameRecord) -> bool:
    """Whether the frame already stands so, by the same person's word."""
    if review.state == State.PREDICTED:
        is_marked = review.origin == TO_CORRECT
        return record.state <= State.PREDICTED and record.is_to_correct == is_marked
    return (
        record.review is not None
        and (review.state, review.mask) == (record.state, record.stored_mask)
        and review.reviewer == record.review.reviewer
    )
