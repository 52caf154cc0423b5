"""What a project knows of a frame. All of it is immutable."""

import uuid
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Self

from napari_bptrans.errors import DamagedMaskError
from napari_bptrans.masks.codec import check_mask, empty_mask

BY_HAND = "hand"
IMPORTED = "import"
TO_CORRECT = "to correct"  # The origin of a review that calls a model's answer wrong.


class State(IntEnum):
    """The numbers are part of the project format. From CORRECTED up, it is human work."""

    UNSEEN = 0
    PREDICTED = 1
    PROPAGATED = 2
    CORRECTED = 3
    ACCEPTED = 4
    UNUSABLE = 5

    def __str__(self) -> str:
        return self.name.lower()


CONFIRMED = (State.CORRECTED, State.ACCEPTED)  # The only frames that training reads.


class FrameId(NamedTuple):
    """A frame of a project: its source's id, and its index in that source."""

    source: int
    frame: int


class Prediction(NamedTuple):
    """A model's answer for a frame. The mask and the logit map are encoded.

    ``expected_error`` is the 1 - Dice that the model itself expects; ``sharpness`` and
    ``descriptor`` are `masks.appearance`'s.
    """

    origin: str
    mask: bytes
    confidence: float
    expected_error: float
    sharpness: float
    descriptor: bytes
    logit_map: bytes | None


class Redecision(NamedTuple):
    """What deciding again changes in a prediction. With no ``mask``, the stored one stays.

    ``guides`` says which frames steadied the outline, and is 0 if none did.
    """

    guides: int
    mask: bytes | None = None
    expected_error: float | None = None


class Action(NamedTuple):
    """One thing that a person did, to any number of frames. ``time`` is ISO 8601, or empty."""

    uid: str
    time: str
    kind: str

    @classmethod
    def new(cls, kind: str, *, time: str | None = None) -> Self:
        if time is None:
            time = datetime.now().astimezone().isoformat(timespec="milliseconds")
        return cls(uuid.uuid4().hex, time, kind)


class ReviewRecord(NamedTuple):
    """One entry of a frame's history.

    Attributes
    ----------
    state
        PREDICTED withdraws the reviews before it, so that the model's answer is in force again.
    origin
        What made the mask. An accepted prediction keeps its model.
    restores
        For an undo or a redo: the `identity` of the review that it brings back.
    made_from
        The origin of the mask that was in force before. The store fills it in.
    """

    state: State
    origin: str
    mask: bytes
    reviewer: str
    action: Action
    restores: str | None = None
    made_from: str | None = None

    @property
    def identity(self) -> str:
        """Among one frame's reviews, it is shared only by a review and its restored copies."""
        return self.action.uid if self.restores is None else self.restores


@dataclass(frozen=True)
class FrameRecord:
    """A frame's answer in force, with the prediction and the newest review that it comes from."""

    key: FrameId
    title: str
    shape: tuple[int, int]
    state: State = State.UNSEEN
    origin: str = ""
    has_polyp: bool = False
    stored_mask: bytes | None = None
    prediction: Prediction | None = None
    review: ReviewRecord | None = None

    @property
    def is_human(self) -> bool:
        return self.state >= State.CORRECTED

    @property
    def is_to_correct(self) -> bool:
        """A person has called the model's answer wrong, and has not yet mended it."""
        return self.review is not None and self.review.origin == TO_CORRECT

    @property
    def reviewer(self) -> str | None:
        """Who confirmed the answer. None for a model's, and where the name was not recorded."""
        if self.review is None or not self.is_human:
            return None
        return self.review.reviewer or None

    @cached_property
    def mask(self) -> bytes:
        """The encoded mask, which is empty for an unseen frame."""
        return (
            empty_mask(*self.shape) if self.stored_mask is None else self.checked(self.stored_mask)
        )

    def checked(self, mask: bytes) -> bytes:
        """One of this frame's stored masks, unless its bytes are damaged."""
        if not check_mask(mask, self.shape):
            raise DamagedMaskError(
                f"The stored mask of {self.title} is damaged. Draw it again, restore another from "
                "that frame's history, or restore the project from a backup."
            )
        return mask
