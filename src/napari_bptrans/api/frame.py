"""A frame of a project, and the entries of its history."""

from __future__ import annotations

from datetime import datetime

import numpy as np

from napari_bptrans.api.context import Context
from napari_bptrans.masks.codec import decode_mask, empty_mask
from napari_bptrans.project.records import FrameId, FrameRecord, ReviewRecord, State


class Frame:
    """A frame as it stands now: each attribute is read from the project when it is asked for."""

    def __init__(self, context: Context, key: FrameId) -> None:
        self._context = context
        self._key = key

    @property
    def _record(self) -> FrameRecord:
        return self._context.store.frames.record(self._key)

    @property
    def source(self) -> str:
        """The name of its video or still, as `Project.sources` takes it."""
        return self._context.store.sources[self._key.source].unique_name

    @property
    def index(self) -> int:
        """Its place in that video; 0 for a still."""
        return self._key.frame

    @property
    def image(self) -> np.ndarray:
        """H x W x 3 uint8 RGB."""
        return self._context.image(self._key)

    @property
    def labels(self) -> np.ndarray:
        """H x W uint8: 0 is background, and each polyp has a label. The array is a copy."""
        return decode_mask(self._record.mask)

    @property
    def state(self) -> State:
        """It prints as unseen, predicted, propagated, corrected, accepted or unusable."""
        return self._record.state

    @property
    def origin(self) -> str | None:
        """What made the mask: a model, ``propagated with`` one, ``hand`` or ``import``."""
        return self._record.origin or None

    @property
    def confidence(self) -> float | None:
        """The model's, from 0 to 1, that the frame holds a polyp."""
        prediction = self._record.prediction
        return prediction.confidence if prediction else None

    @property
    def reviewer(self) -> str | None:
        """Who corrected, accepted or left out the frame; None while the answer is a model's."""
        return self._record.reviewer

    @property
    def history(self) -> list[Review]:
        """Every review of the frame, oldest first. The last is in force."""
        reviews = self._context.store.reviews.history(self._key)
        return [Review(self._context, self._key, review) for review in reviews]

    def __repr__(self) -> str:
        if self._context.is_closed:
            return "<Frame of a closed project>"
        record = self._record
        by = f" by {record.reviewer}" if record.reviewer else ""
        return f"<Frame {record.title}: {record.state}{by}>"


class Review:
    """One entry of a frame's history.

    Attributes
    ----------
    state
        ``predicted`` marks a return to the model's answer.
    reviewer, time
        None where they are unknown, as for a review from project format 1.
    action
        What added it, such as ``draw``, ``accept``, ``import`` or ``undo``.
    origin, made_from
        What made its mask, and what had made the mask that it replaced.
    """

    def __init__(self, context: Context, key: FrameId, record: ReviewRecord) -> None:
        self._context, self._key, self._record = context, key, record
        self.state = record.state
        self.reviewer = record.reviewer or None
        self.time = datetime.fromisoformat(record.action.time) if record.action.time else None
        self.action = record.action.kind
        self.origin = record.origin or None
        self.made_from = record.made_from

    @property
    def labels(self) -> np.ndarray:
        """The mask that `restore` would show."""
        frame = self._context.store.frames.record(self._key)
        mask = self._record.mask
        if self.state == State.PREDICTED:
            mask = frame.prediction.mask if frame.prediction else empty_mask(*frame.shape)
        return decode_mask(frame.checked(mask))

    def restore(self) -> None:
        """Put it in force again, as a new review by the current reviewer."""
        self._context.editor.restore(self._key, self._record)

    def __repr__(self) -> str:
        by = f" by {self.reviewer}" if self.reviewer else ""
        at = f" at {self.time:%Y-%m-%d %H:%M:%S}" if self.time else ""
        return f"<Review: {self.state}{by}{at}>"
