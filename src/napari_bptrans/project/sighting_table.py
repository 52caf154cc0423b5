"""Where each polyp is on each frame, and which lesion it belongs to."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from napari_bptrans.masks.box import Box
from napari_bptrans.masks.codec import has_polyp
from napari_bptrans.project.answers import ANSWERS
from napari_bptrans.project.database import Database
from napari_bptrans.project.records import FrameId, State

GONE = 0  # In place of a label: the frame's mask no longer has this polyp.
_END = 2**62


class SightingRecord(NamedTuple):
    """One polyp on one frame. It is remembered once it is gone, so that its lesion is found again.

    Attributes
    ----------
    is_pinned
        A person has said something of its lesion, so no tracking may move it to another.
    state
        Its frame's.
    """

    id: int | None
    frame: int
    label: int
    box: Box
    area: int
    lesion: int | None = None
    is_pinned: bool = False
    state: State = State.PREDICTED


class SightingTable:
    """Every change to a frame's mask leaves it *unlinked*, until its sightings are made again."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def stale_sources(self) -> list[int]:
        rows = self._database.query(
            """SELECT source FROM frames WHERE linked = 0
            UNION SELECT id FROM sources WHERE lesions_stale"""
        )
        return [row["source"] for row in rows]

    def is_stale(self, source: int) -> bool:
        sql = "SELECT lesions_stale FROM sources WHERE id = ?"
        return bool(self._database.value(sql, [source]) or self.unlinked(source, 1))

    def set_stale(self, source: int, *, is_stale: bool) -> None:
        with self._database.writing() as connection:
            sql = "UPDATE sources SET lesions_stale = ? WHERE id = ?"
            connection.execute(sql, [is_stale, source])

    def unlinked(self, source: int, limit: int) -> dict[int, bytes | None]:
        """Some unlinked frames' masks, rejected lesions included; None where there is no polyp."""
        rows = self._database.query(
            f"""SELECT frame, iif(
                state = {State.PREDICTED:d}, iif(detected, model_mask, NULL), iif(polyp, mask, NULL)
            ) AS mask FROM {ANSWERS} WHERE source = :source AND frame IN (
                SELECT frame FROM frames INDEXED BY frames_to_link
                WHERE source = :source AND linked = 0 ORDER BY frame LIMIT :limit
            ) ORDER BY frame""",
            {"source": source, "limit": limit},
        )
        return {row["frame"]: row["mask"] for row in rows}

    def set_linked(self, source: int, frames: Iterable[int]) -> None:
        with self._database.writing() as connection:
            connection.executemany(
                "UPDATE frames SET linked = 1 WHERE source = ? AND frame = ?",
                ((source, frame) for frame in frames),
            )

    def of_source(self, source: int, start: int = 0, stop: int = _END) -> list[SightingRecord]:
        """In order of frame."""
        rows = self._database.query(
            f"""SELECT sightings.*, state FROM sightings JOIN {ANSWERS} USING (source, frame)
            WHERE source = ? AND frame >= ? AND frame < ? ORDER BY frame, area DESC, y0, x0""",
            [source, start, stop],
        )
        return [
            SightingRecord(
                id=row["id"],
                frame=row["frame"],
                label=row["label"],
                box=Box(row["y0"], row["x0"], row["y1"], row["x1"]),
                area=row["area"],
                lesion=row["lesion"],
                is_pinned=bool(row["is_pinned"]),
                state=State(row["state"]),
            )
            for row in rows
        ]

    def save(self, source: int, sightings: Iterable[SightingRecord]) -> None:
        """Those with no id are added."""
        with self._database.writing() as connection:
            connection.executemany(
                """INSERT OR REPLACE INTO sightings
                (id, source, frame, label, lesion, is_pinned, y0, x0, y1, x1, area)
                VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
                (
                    (s.id, source, s.frame, s.label, s.lesion, s.is_pinned, *s.box, s.area)
                    for s in sightings
                ),
            )

    def move(self, ids: Sequence[int], old: int, new: int) -> int:
        """Pin these sightings to another lesion, if they still belong to ``old``."""
        with self._database.writing() as connection:
            self._database.next_stamp()
            return connection.execute(
                """UPDATE sightings SET lesion = ?, is_pinned = 1
                WHERE lesion = ? AND id IN (SELECT value FROM json_each(?))""",
                [new, old, json.dumps(ids)],
            ).rowcount

    def pin(self, lesion: int) -> None:
        with self._database.writing() as connection:
            connection.execute(
                f"UPDATE sightings SET is_pinned = 1 WHERE lesion = ? AND label != {GONE}", [lesion]
            )

    def hidden_labels(self, source: int) -> dict[int, bytes]:
        """For each frame whose prediction holds rejected lesions: their labels, a byte each."""
        sql = "SELECT frame, hidden_labels FROM frames WHERE source = ? AND hidden_labels NOT NULL"
        return {row["frame"]: row["hidden_labels"] for row in self._database.query(sql, [source])}

    def hide(self, kept: Mapping[FrameId, tuple[bytes, bytes] | None]) -> None:
        """Store each frame's hidden labels and the prediction without them. None hides nothing."""
        if not kept:
            return
        with self._database.writing() as connection:
            stamp = self._database.next_stamp()
            for key, hiding in kept.items():
                labels, mask = hiding or (None, None)
                connection.execute(
                    """UPDATE frames SET stamp = ?, hidden_labels = ?, kept_mask = ?, kept_polyp = ?
                    WHERE source = ? AND frame = ?""",
                    [stamp, labels, mask, mask and has_polyp(mask), *key],
                )

    def save_relabelled(self, key: FrameId, mask: bytes, labels: Mapping[int, int]) -> None:
        """Store a prediction whose polyps have only been given other labels."""
        with self._database.writing() as connection:
            connection.execute(
                """UPDATE frames SET
                    stamp = ?, model_mask = ?, hidden_labels = NULL, kept_mask = NULL,
                    kept_polyp = NULL
                WHERE source = ? AND frame = ?""",
                [self._database.next_stamp(), mask, *key],
            )
            sightings = self.of_source(key.source, key.frame, key.frame + 1)
            self.save(key.source, [s._replace(label=labels.get(s.label, GONE)) for s in sightings])
