"""Predictions and reviews. No statement here writes both, so a model cannot touch human work."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from napari_bptrans.masks.appearance import DESCRIPTOR_BYTES
from napari_bptrans.masks.codec import has_polyp
from napari_bptrans.project.database import Database
from napari_bptrans.project.records import (
    CONFIRMED,
    FrameId,
    FrameRecord,
    Prediction,
    ReviewRecord,
    State,
)

_PAGE = 256
_END = 2**62
_PREDICTION = "model_origin, model_mask, confidence, doubt, clarity, sketch, heat"
_REVIEW = "review_state, review_origin, review_mask"
_STATE = "coalesce(review_state, model_origin IS NOT NULL)"
_POLYP = f"({_STATE} != {State.UNUSABLE:d} AND coalesce(review_polyp, model_polyp, 0))"

# What is known of a frame without its masks. ``detected`` is the model's answer, and ``polyp``
# the one in force. ``linked`` is false until its labels have been matched to the frames before.
FRAME_STATUS = np.dtype(
    [
        *((name, "i8") for name in ("source", "frame")),
        ("state", "u1"),
        *((name, "?") for name in ("polyp", "detected", "linked")),
        *((name, "f4") for name in ("confidence", "expected_error", "sharpness")),
    ]
)
_FRAME_STATUS = f"""source, frame, {_STATE}, {_POLYP}, coalesce(model_polyp, 0), coalesce(linked, 1),
    coalesce(confidence, 0), coalesce(doubt, 0), coalesce(clarity, 0)"""


class SourceCounts(NamedTuple):
    """A clip, or a collection of stills, with its frames counted by state."""

    name: str
    first_source: int
    is_still: bool
    frames: int
    with_polyp: int
    states: dict[State, int]

    @property
    def reviewed(self) -> int:
        return sum(count for state, count in self.states.items() if state >= State.CORRECTED)


def _upsert(columns: str) -> str:
    count = columns.count(",") + 1
    excluded = ", ".join(f"excluded.{name.strip()}" for name in columns.split(","))
    return f"""INSERT INTO frames (source, frame, {columns}) VALUES (?, ?{", ?" * count})
        ON CONFLICT (source, frame) DO UPDATE SET ({columns}) = ({excluded})"""


def _record(row: Any) -> FrameRecord:
    prediction = None if row[2] is None else Prediction(*row[2:9])
    return FrameRecord(
        FrameId(*row[:2]), prediction, ReviewRecord(State(row[9]), *row[10:]) if row[9] else None
    )


class FrameTable:
    """Each write gives its rows a new, higher *stamp*, so that viewers can ask what has changed."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def stamp(self) -> int:
        return self._database.value("SELECT max(stamp) FROM frames") or 0

    def save_predictions(self, predictions: Mapping[FrameId, Prediction]) -> None:
        with self._database.writing() as connection:
            stamp = self.stamp() + 1
            connection.executemany(
                _upsert(f"stamp, linked, model_polyp, {_PREDICTION}"),
                ((*key, stamp, False, has_polyp(p.mask), *p) for key, p in predictions.items()),
            )

    def save_linked(self, masks: Mapping[FrameId, tuple[bytes, bytes]]) -> None:
        """Swap each predicted mask for its relabelled form, unless another run has replaced it."""
        with self._database.writing() as connection:
            stamp = self.stamp() + 1
            connection.executemany(
                """UPDATE frames SET stamp = ?, linked = 1, model_mask = ?
                WHERE source = ? AND frame = ? AND model_mask = ?""",
                ((stamp, new, *key, old) for key, (old, new) in masks.items()),
            )

    def save_reviews(self, reviews: Mapping[FrameId, ReviewRecord | None]) -> None:
        """None takes a review away, which shows the prediction again."""
        with self._database.writing() as connection:
            stamp = self.stamp() + 1
            connection.executemany(
                _upsert(f"stamp, review_polyp, {_REVIEW}"),
                (
                    (*key, stamp, *((has_polyp(review.mask), *review) if review else [None] * 4))
                    for key, review in reviews.items()
                ),
            )

    def add_reviews(self, reviews: Mapping[FrameId, ReviewRecord]) -> list[FrameId]:
        """Save reviews for frames with no human work. Returns those that kept a different one."""
        with self._database.writing():
            records = map(self.record, reviews)
            present = {old.key: old.review for old in records if old.review and old.is_human}
            self.save_reviews({key: new for key, new in reviews.items() if key not in present})
        return [key for key, old in present.items() if old.mask != reviews[key].mask]

    def record(self, key: FrameId) -> FrameRecord:
        return next(self.records(key.source, key.frame, key.frame + 1), FrameRecord(key))

    def records(self, source: int, start: int = 0, stop: int = _END) -> Iterator[FrameRecord]:
        """A source's stored frames in order, read a page at a time."""
        while start < stop:
            rows = self._database.query(
                f"""SELECT source, frame, {_PREDICTION}, {_REVIEW} FROM frames
                WHERE source = ? AND frame >= ? AND frame < ? ORDER BY frame LIMIT {_PAGE}""",
                [source, start, stop],
            )
            yield from map(_record, rows)
            start = rows[-1][1] + 1 if len(rows) == _PAGE else stop

    def frame_status(self, source: int) -> np.ndarray:
        """A source's stored frames in order, as `FRAME_STATUS` rows."""
        sql = f"SELECT {_FRAME_STATUS} FROM frames WHERE source = ? ORDER BY frame"
        return np.array(self._database.query(sql, [source]), FRAME_STATUS)

    def changed_since(self, stamp: int) -> np.ndarray:
        sql = f"SELECT {_FRAME_STATUS} FROM frames WHERE stamp > ?"
        return np.array(self._database.query(sql, [stamp]), FRAME_STATUS)

    def done(self, source: int, origin: str) -> list[int]:
        """Frames that a run need not do: this model's own, and human work."""
        rows = self._database.query(
            f"""SELECT frame FROM frames
            WHERE source = ? AND ({_STATE} >= {State.CORRECTED:d} OR model_origin = ?)""",
            [source, origin],
        )
        return [frame for (frame,) in rows]

    def counts(self, states: Sequence[State]) -> np.ndarray:
        """For each ``source`` with ``frames`` in these states: how many, and its ``content``."""
        rows = self._database.query(
            f"""SELECT source, count(*), substr(fingerprint, 1, 16)
            FROM frames JOIN sources ON id = source
            WHERE {_STATE} IN ({", ".join("?" * len(states))}) GROUP BY source""",
            states,
        )
        return np.array(rows, [("source", "i8"), ("frames", "i8"), ("content", "S16")])

    def descriptors(self, keys: Iterable[FrameId]) -> list[bytes]:
        """A frame that was propagated to and never segmented has a blank one."""
        sql = "SELECT sketch FROM frames WHERE source = ? AND frame = ?"
        return [self._database.value(sql, key) or bytes(DESCRIPTOR_BYTES) for key in keys]

    def confirmed(self) -> list[tuple[FrameId, bool]]:
        """The corrected and accepted frames, each with whether it holds a polyp."""
        rows = self._database.query(
            """SELECT source, frame, review_polyp FROM frames
            WHERE review_state IN (?, ?) ORDER BY source, frame""",
            CONFIRMED,
        )
        return [(FrameId(source, frame), bool(polyp)) for source, frame, polyp in rows]

    def source_counts(self) -> list[SourceCounts]:
        seen = [state for state in State if state != State.UNSEEN]
        rows = self._database.query(
            f"""SELECT CASE WHEN is_still THEN collection ELSE name END,
                min(id), is_still, sum(sources.frames),
                total(polyps), {", ".join(f"total({state})" for state in seen)}
            FROM sources LEFT JOIN (
                SELECT source, sum({_POLYP}) AS polyps,
                    {", ".join(f"sum({_STATE} = {state:d}) AS {state}" for state in seen)}
                FROM frames GROUP BY source
            ) ON source = id
            GROUP BY CASE WHEN is_still AND absolute NOT NULL THEN collection ELSE id END
            ORDER BY min(id)"""
        )
        return [
            SourceCounts(
                name,
                first,
                bool(is_still),
                frames,
                int(polyps),
                dict(zip(State, map(int, [frames - sum(counts), *counts]), strict=True)),
            )
            for name, first, is_still, frames, polyps, *counts in rows
        ]
