"""Each frame's answer and prediction. Nothing here writes a review, so no model can."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from napari_bptrans.errors import ProjectError
from napari_bptrans.masks.appearance import DESCRIPTOR_BYTES
from napari_bptrans.masks.codec import has_polyp
from napari_bptrans.project.answers import ANSWERS
from napari_bptrans.project.database import Database
from napari_bptrans.project.records import (
    FrameId,
    FrameRecord,
    Prediction,
    Redecision,
    State,
)
from napari_bptrans.project.review_table import REVIEW_COLUMNS, review_from
from napari_bptrans.project.source_record import frame_title
from napari_bptrans.project.source_table import SourceTable

_PAGE = 256  # Rows a read, so that memory is flat and writers get their turn.
_END = 2**62
# With every change to a model's mask: its polyps have yet to be assigned to lesions.
_NEW_MASK = "linked = 0, kept_mask = NULL, kept_polyp = NULL, hidden_labels = NULL"

# What is known of a frame without its masks. ``detected`` is the model's answer, and ``polyp``
# the one in force.
FRAME_STATUS = np.dtype(
    [
        ("source", "i8"),
        ("frame", "i8"),
        ("state", "u1"),
        ("polyp", "?"),
        ("detected", "?"),
        ("to_correct", "?"),
        ("confidence", "f4"),
        ("expected_error", "f4"),
        ("sharpness", "f4"),
    ]
)

# What deciding needs of a frame. Its prediction ``is_own`` if the model made it at any
# sensitivity, and ``is_current`` if at this one.
EVIDENCE = np.dtype(
    [
        ("frame", "i8"),
        ("state", "u1"),
        ("polyp", "?"),
        ("detected", "?"),
        ("is_own", "?"),
        ("is_current", "?"),
        ("has_map", "?"),
        ("confidence", "f8"),
        ("guides", "i8"),
        ("descriptor", f"S{DESCRIPTOR_BYTES}"),
    ]
)
_DONE = np.dtype([("frame", "i8"), ("is_current", "?")])
_EVIDENCE_PAGE = _STATUS_PAGE = 4096
_IS_OWN = "coalesce(instr(model_origin || ' ', :identity || ' ') = 1, 0)"


class FrameTable:
    def __init__(self, database: Database, sources: SourceTable) -> None:
        self._database = database
        self._sources = sources

    def stamp(self) -> int:
        return self._database.stamp()

    def save_predictions(self, predictions: Mapping[FrameId, Prediction]) -> None:
        if not predictions:
            return
        with self._database.writing() as connection:
            stamp = self._database.next_stamp()
            connection.executemany(
                "INSERT OR IGNORE INTO frames (source, frame, stamp) VALUES (?, ?, 0)", predictions
            )
            connection.executemany(
                f"""UPDATE frames SET
                    stamp = :stamp, {_NEW_MASK}, model_origin = :origin, model_mask = :mask,
                    model_polyp = :polyp, confidence = :confidence, sharpness = :sharpness,
                    expected_error = :expected_error, descriptor = :descriptor,
                    logit_map = :logit_map, guides = 0
                WHERE source = :source AND frame = :frame""",
                (
                    key._asdict() | new._asdict() | {"stamp": stamp, "polyp": has_polyp(new.mask)}
                    for key, new in predictions.items()
                ),
            )

    def save_decisions(
        self, changes: Mapping[FrameId, Redecision], identity: str, origin: str
    ) -> None:
        """A frame that another model has predicted in the meantime is left alone."""
        if not changes:
            return
        update = "UPDATE frames SET stamp = :stamp, model_origin = :origin, guides = :guides"
        mask = "model_mask = :mask, model_polyp = :polyp, expected_error = :expected_error"
        where = f"WHERE source = :source AND frame = :frame AND {_IS_OWN}"
        with self._database.writing() as connection:
            shared = {"stamp": self._database.next_stamp(), "identity": identity, "origin": origin}
            for key, new in changes.items():
                values = shared | key._asdict() | new._asdict()
                if new.mask is None:
                    connection.execute(f"{update} {where}", values)
                else:
                    values["polyp"] = has_polyp(new.mask)
                    connection.execute(f"{update}, {_NEW_MASK}, {mask} {where}", values)

    def forget_predictions(self, source: int, frames: range, *, except_by: str = "") -> None:
        """Frames with no review become unseen. Those of the model ``except_by`` stay."""
        others = f"""{ANSWERS} WHERE source = :source AND frame >= :start AND frame < :stop
            AND model_origin != :kept AND state = {State.PREDICTED:d}"""
        values = {"source": source, "start": frames.start, "stop": frames.stop, "kept": except_by}
        if not self._database.value(f"SELECT 1 FROM {others} LIMIT 1", values):
            return
        with self._database.writing() as connection:
            connection.execute(
                f"""UPDATE frames SET
                    stamp = :stamp, {_NEW_MASK}, model_origin = NULL, model_mask = NULL,
                    model_polyp = NULL, confidence = NULL, sharpness = NULL,
                    expected_error = NULL, descriptor = NULL, logit_map = NULL, guides = 0
                WHERE source = :source AND frame IN (SELECT frame FROM {others})""",
                values | {"stamp": self._database.next_stamp()},
            )

    def record(self, key: FrameId) -> FrameRecord:
        return next(self.every_record(key.source, range(key.frame, key.frame + 1)))

    def records(self, source: int, start: int = 0, stop: int = _END) -> Iterator[FrameRecord]:
        """A source's stored frames in order, read a page at a time."""
        return self._records(self._source_row(source), start, stop)

    def every_record(self, source: int, frames: range) -> Iterator[FrameRecord]:
        """One for each of some consecutive frames, unseen ones too."""
        source_row = self._source_row(source)
        position = frames.start
        for record in self._records(source_row, frames.start, frames.stop):
            yield from (_unseen(source_row, frame) for frame in range(position, record.key.frame))
            yield record
            position = record.key.frame + 1
        yield from (_unseen(source_row, frame) for frame in range(position, frames.stop))

    def _source_row(self, source: int) -> sqlite3.Row:
        sql = "SELECT id, name, is_still, height, width FROM sources WHERE id = ?"
        if not (rows := self._database.query(sql, [source])):
            raise ProjectError("That source was removed from the project. Choose another.")
        return rows[0]

    def _records(self, source_row: sqlite3.Row, start: int, stop: int) -> Iterator[FrameRecord]:
        while start < stop:
            rows = self._database.query(
                f"""SELECT answers.*, {REVIEW_COLUMNS} FROM {ANSWERS} AS answers
                LEFT JOIN reviews ON reviews.id = review LEFT JOIN actions ON actions.id = action
                WHERE answers.source = ? AND answers.frame >= ? AND answers.frame < ?
                ORDER BY answers.frame LIMIT {_PAGE}""",
                [source_row["id"], start, stop],
            )
            yield from (_record(source_row, row) for row in rows)
            start = rows[-1]["frame"] + 1 if len(rows) == _PAGE else stop

    def frame_status(self, source: int) -> np.ndarray:
        """A source's stored frames in order, as `FRAME_STATUS` rows."""
        tables = f"{ANSWERS} WHERE source = ? AND frame >= ? AND frame < ?"
        last = self._database.value("SELECT max(frame) FROM frames WHERE source = ?", [source])
        pages = [
            self._database.numbers(FRAME_STATUS, tables, [source, start, start + _STATUS_PAGE])
            for start in range(0, (last or 0) + 1, _STATUS_PAGE)
        ]
        status = np.concatenate(pages)
        return status[np.argsort(status["frame"], kind="stable")]

    def collection_status(self, collection: str) -> np.ndarray:
        """The same for all stills of a collection, in any order."""
        stills = "SELECT id FROM sources WHERE is_still AND collection = ?"
        tables = f"{ANSWERS} WHERE source IN ({stills})"
        return self._database.numbers(FRAME_STATUS, tables, [collection])

    def changed_since(self, stamp: int) -> np.ndarray:
        return self._database.numbers(FRAME_STATUS, f"{ANSWERS} WHERE stamp > ?", [stamp])

    def evidence(self, source: int, identity: str, origin: str) -> np.ndarray:
        """The frames that this model or a person has seen, in order, as `EVIDENCE` rows."""
        tables = f"""(
            SELECT
                frame, state, polyp, detected, confidence, guides, {_IS_OWN} AS is_own,
                model_origin IS :origin AS is_current, logit_map NOT NULL AS has_map,
                coalesce(descriptor, x'') AS descriptor
            FROM {ANSWERS} WHERE source = :source AND frame > :last
        ) WHERE is_own OR state >= {State.CORRECTED:d} ORDER BY frame LIMIT {_EVIDENCE_PAGE}"""
        values = {"source": source, "identity": identity, "origin": origin, "last": -1}
        pages = [self._database.array(EVIDENCE, tables, values)]
        while len(pages[-1]) == _EVIDENCE_PAGE:
            values["last"] = int(pages[-1]["frame"][-1])
            pages.append(self._database.array(EVIDENCE, tables, values))
        return np.concatenate(pages)

    def logit_map(self, key: FrameId) -> bytes | None:
        sql = "SELECT logit_map FROM frames WHERE source = ? AND frame = ?"
        return self._database.value(sql, key)

    def done(self, source: int, identity: str, origin: str) -> np.ndarray:
        """Each ``frame`` that needs no network: human work, and this model's own.

        It ``is_current`` unless its evidence has yet to be decided at this sensitivity.
        """
        tables = f"""(
            SELECT frame, state >= {State.CORRECTED:d} OR model_origin IS :origin AS is_current,
                {_IS_OWN} AND logit_map NOT NULL AS has_evidence
            FROM {ANSWERS} WHERE source = :source
        ) WHERE is_current OR has_evidence"""
        values = {"source": source, "identity": identity, "origin": origin}
        done = self._database.numbers(_DONE, tables, values)
        return done[np.argsort(done["frame"])]

    def counts(
        self, states: Sequence[State], *, polyps_only: bool = False, every: int = 1
    ) -> np.ndarray:
        """For each ``source`` with ``frames`` in these states: how many, and its ``content``.

        Frames that are marked to correct do not count.
        """
        tables = f"""(
            SELECT source, count(*) AS frames, substr(fingerprint, 1, 16) AS content
            FROM {ANSWERS} JOIN sources ON id = source
            WHERE state IN ({", ".join("?" * len(states))}) AND NOT to_correct
            AND polyp >= ? AND frame % ? = 0 GROUP BY source
        )"""
        fields = np.dtype([("source", "i8"), ("frames", "i8"), ("content", "S16")])
        return self._database.array(fields, tables, [*states, polyps_only, int(every)])

    def descriptors(self, keys: Iterable[FrameId]) -> list[bytes]:
        """A frame that was propagated to and never segmented has a blank one."""
        sql = "SELECT descriptor FROM frames WHERE source = ? AND frame = ?"
        return [self._database.value(sql, key) or bytes(DESCRIPTOR_BYTES) for key in keys]

    def predicted_masks(self, source: int) -> Iterator[tuple[int, bytes]]:
        """Each frame whose answer is a model's polyp, with that mask."""
        last = -1
        while rows := self._database.query(
            f"""SELECT frame, mask FROM {ANSWERS} WHERE source = ? AND frame > ?
            AND state = {State.PREDICTED:d} AND polyp ORDER BY frame LIMIT {_PAGE}""",
            [source, last],
        ):
            yield from ((row["frame"], row["mask"]) for row in rows)
            last = rows[-1]["frame"]


def _frame_of(source_row: sqlite3.Row, frame: int) -> tuple[FrameId, str, tuple[int, int]]:
    """A frame's id, title and shape."""
    title = frame_title(source_row["name"], frame, is_still=source_row["is_still"])
    return FrameId(source_row["id"], frame), title, (source_row["height"], source_row["width"])


def _unseen(source_row: sqlite3.Row, frame: int) -> FrameRecord:
    return FrameRecord(*_frame_of(source_row, frame))


def _record(source_row: sqlite3.Row, row: sqlite3.Row) -> FrameRecord:
    prediction = None
    if row["model_origin"] is not None:
        prediction = Prediction(
            origin=row["model_origin"],
            mask=row["model_mask"],
            confidence=row["confidence"],
            expected_error=row["expected_error"],
            sharpness=row["sharpness"],
            descriptor=row["descriptor"],
            logit_map=row["logit_map"],
        )
    return FrameRecord(
        *_frame_of(source_row, row["frame"]),
        state=State(row["state"]),
        origin=row["origin"],
        has_polyp=bool(row["polyp"]),
        stored_mask=row["mask"],
        prediction=prediction,
        review=None if row["review"] is None else review_from(row),
    )
