"""Decides for each imported mask whether it goes into the project, and stores it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from napari_bptrans.errors import SourceError
from napari_bptrans.exchange.authorship import Authorship
from napari_bptrans.exchange.import_lesions import IncomingLesion, LesionImport
from napari_bptrans.exchange.import_summary import Imported
from napari_bptrans.exchange.incoming_frame import IncomingMask
from napari_bptrans.masks.appearance import DESCRIPTOR_BYTES
from napari_bptrans.masks.codec import check_mask, decode_mask, encode_mask, has_polyp
from napari_bptrans.project.records import (
    CONFIRMED,
    Action,
    FrameId,
    FrameRecord,
    Prediction,
    ReviewRecord,
    State,
)
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore


class _Waiting(NamedTuple):
    mask: bytes
    authorship: Authorship
    lesions: Mapping[int, IncomingLesion]


class ImportSaver:
    """`add` some masks, then `save` them in one transaction. Each is counted in the summary."""

    def __init__(self, project: ProjectStore, summary: Imported, *, replace: bool) -> None:
        self._project = project
        self._summary = summary
        self._replace = replace
        self.lesions = LesionImport(project, replace=replace)
        self._actions: dict[str | None, Action] = {}
        self._seen: dict[FrameId, int] = {}
        self._waiting: dict[FrameId, _Waiting] = {}

    def add(self, source: SourceRecord, frame: int, incoming: IncomingMask) -> None:
        key, mask = FrameId(source.id, frame), encode_mask(incoming.labels)
        if key not in self._seen:
            self._seen[key] = hash(mask)
            self._waiting[key] = _Waiting(mask, incoming.authorship, incoming.lesions or {})
        elif self._seen[key] == hash(mask):
            self._summary.drop("a second copy of a frame's mask")
        else:
            raise SourceError(
                f"{source.title(frame)} is in the import twice, with different masks, and only "
                "the first is taken. Remove the wrong one, and import with --replace."
            )

    def save(self) -> None:
        predictions, reviews = {}, {}
        with self._project.transaction():
            for key, new in self._waiting.items():
                present = self._project.frames.record(key)
                if _is_same(present, new):
                    self._summary.unchanged += 1
                elif not self._gives_way(present, new.authorship.state):
                    self._summary.kept += 1
                    self._summary.kept_frames.append(present.title)
                    continue
                elif new.authorship.state == State.PREDICTED:
                    predictions[key] = _prediction(new)
                else:
                    reviews[key] = self._review(new)
                    # An accepted prediction has its confidence from the prediction under it.
                    if new.authorship.confidence is not None and present.prediction is None:
                        predictions[key] = _prediction(new)
                self._count(new)
                self.lesions.add(key, new.lesions)
            self._project.frames.save_predictions(predictions)
            self._project.reviews.add(reviews)
        self._waiting.clear()

    def _gives_way(self, present: FrameRecord, state: State) -> bool:
        """A person's word outranks a propagated mask, and that outranks a prediction."""
        old, new = (min(each, State.CORRECTED) for each in (present.state, state))
        return old < new or (old == new and self._replace)

    def _review(self, new: _Waiting) -> ReviewRecord:
        authorship = new.authorship
        if (time := authorship.review_time) not in self._actions:
            self._actions[time] = Action.new("import", time=time)
        reviewer = self._project.reviewer if authorship.reviewer is None else authorship.reviewer
        action = self._actions[time]
        return ReviewRecord(authorship.state, authorship.origin, new.mask, reviewer, action)

    def _count(self, new: _Waiting) -> None:
        if new.authorship.state == State.PREDICTED:
            self._summary.predicted += 1
        elif new.authorship.state == State.PROPAGATED:
            self._summary.propagated += 1
        else:
            self._summary.accepted += 1
            if has_polyp(new.mask):
                self._summary.polyp += 1
            else:
                self._summary.clear += 1


def _is_same(present: FrameRecord, new: _Waiting) -> bool:
    """The frame has this mask, and it is confirmed at least as far."""
    if present.stored_mask != new.mask and not _lost_only_labels(present, new):
        return False
    if present.is_human:
        return present.state in CONFIRMED
    return present.state >= new.authorship.state


def _lost_only_labels(present: FrameRecord, new: _Waiting) -> bool:
    """Our own 0 and 255 mask of this frame's answer has numbered its polyps anew."""
    if new.authorship.reviewer is None or new.authorship.origin != present.origin:
        return False
    if not (present.stored_mask and check_mask(present.stored_mask, present.shape)):
        return False
    return not new.lesions and np.array_equal(
        decode_mask(present.mask) > 0, decode_mask(new.mask) > 0
    )


def _prediction(new: _Waiting) -> Prediction:
    """Exports hold no error estimate or appearance, so the review queue goes by confidence."""
    confidence = new.authorship.confidence or 0.0
    return Prediction(
        origin=new.authorship.origin,
        mask=new.mask,
        confidence=confidence,
        expected_error=min(confidence, 1 - confidence),
        sharpness=1.0,
        descriptor=bytes(DESCRIPTOR_BYTES),
        logit_map=None,
    )
