"""What or who made a mask, as exports write it and imports read it back."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from napari_bptrans.project.records import BY_HAND, CONFIRMED, IMPORTED, FrameRecord, State

_EXPORTED_STATES = {str(state): state for state in (State.PREDICTED, State.PROPAGATED, *CONFIRMED)}


@dataclass(frozen=True, kw_only=True)
class Authorship:
    """The defaults are those of a person's mask from another tool.

    Attributes
    ----------
    reviewer
        None for whoever imports the mask, and empty if nobody or somebody unknown reviewed it.
    review_time
        In ISO 8601. None for the time of the import, and empty if it is not known.
    """

    state: State = State.ACCEPTED
    origin: str = IMPORTED
    confidence: float | None = None
    reviewer: str | None = None
    review_time: str | None = None

    @classmethod
    def of(cls, record: FrameRecord) -> Self:
        confidence = None
        # A prediction that lies hidden under another mask says nothing of that mask.
        if record.prediction and record.prediction.origin == record.origin != IMPORTED:
            confidence = round(record.prediction.confidence, 4)
        review = record.review if record.state > State.PREDICTED else None
        return cls(
            state=record.state,
            origin=record.origin,
            confidence=confidence,
            reviewer=record.reviewer or "",
            review_time=review.action.time if review else "",
        )

    def fields(self) -> dict[str, object]:
        return {
            "state": str(self.state),
            "model": self.origin,
            "confidence": self.confidence,
            "reviewer": self.reviewer or None,
            "review_time": self.review_time or None,
        }

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        """Version 0.1 wrote no reviewer and no time. Raises ValueError for a faulty field."""
        state = _EXPORTED_STATES.get(str(fields.get("state")))
        if state is None:
            raise ValueError(f"its state is {fields.get('state')!r}, which no export has")
        origin = str(fields.get("model") or IMPORTED)
        confidence = fields.get("confidence")
        if confidence is not None and not 0 <= float(confidence) <= 1:
            raise ValueError(f"its confidence is {confidence}, and not from 0 to 1")
        if time := fields.get("review_time"):
            datetime.fromisoformat(time)
        # Version 0.1 gave every mask the confidence of the prediction under it.
        is_predicted = origin not in (BY_HAND, IMPORTED) and not origin.startswith("propagated")
        return cls(
            state=state,
            origin=origin,
            confidence=float(confidence) if is_predicted and confidence is not None else None,
            reviewer=str(fields.get("reviewer") or "") if state in CONFIRMED else "",
            review_time=time or "",
        )
