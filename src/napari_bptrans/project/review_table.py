"""Reviews, which are only ever added. The newest of a frame is in force."""

import sqlite3
from collections.abc import Mapping

from napari_bptrans.masks.codec import has_polyp
from napari_bptrans.project.answers import ANSWERS
from napari_bptrans.project.database import Database
from napari_bptrans.project.records import Action, FrameId, ReviewRecord, State

REVIEW_COLUMNS = """reviews.state AS review_state, reviews.origin AS review_origin,
    reviews.mask AS review_mask, reviewer, restores, made_from, uid, time, kind"""


def review_from(row: sqlite3.Row) -> ReviewRecord:
    return ReviewRecord(
        state=State(row["review_state"]),
        origin=row["review_origin"],
        mask=row["review_mask"],
        reviewer=row["reviewer"],
        action=Action(row["uid"], row["time"], row["kind"]),
        restores=row["restores"],
        made_from=row["made_from"],
    )


def action_id(database: Database, action: Action) -> int:
    """The action's row, which is added if it is new."""
    with database.writing() as connection:
        connection.execute(
            "INSERT OR IGNORE INTO actions (uid, time, kind) VALUES (?, ?, ?)", action
        )
        return database.value("SELECT id FROM actions WHERE uid = ?", [action.uid])


class ReviewTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, reviews: Mapping[FrameId, ReviewRecord]) -> None:
        if not reviews:
            return
        with self._database.writing() as connection:
            actions = dict.fromkeys(review.action for review in reviews.values())
            ids = {action: action_id(self._database, action) for action in actions}
            last = self._database.value("SELECT coalesce(max(id), 0) FROM reviews")
            connection.executemany(
                f"""INSERT INTO reviews (
                    source, frame, action, reviewer, state, polyp, origin, restores, mask,
                    parent, made_from
                ) SELECT
                    :source, :frame, :action, :reviewer, :state, :polyp, :origin, :restores, :mask,
                    review, nullif(origin, '')
                FROM (SELECT 1) LEFT JOIN {ANSWERS} ON source = :source AND frame = :frame""",
                (
                    key._asdict()
                    | review._asdict()
                    | {"action": ids[review.action], "polyp": has_polyp(review.mask)}
                    for key, review in reviews.items()
                ),
            )
            connection.execute(
                """INSERT INTO frames (source, frame, stamp, review)
                SELECT source, frame, ?, id FROM reviews WHERE id > ?
                ON CONFLICT DO UPDATE SET
                    stamp = excluded.stamp, review = excluded.review, linked = 0""",
                [self._database.next_stamp(), last],
            )

    def amend(self, key: FrameId, action: Action, mask: bytes) -> bool:
        """Bring a run of strokes up to date in its one review, unless a newer one is in force."""
        with self._database.writing() as connection:
            amended = connection.execute(
                """UPDATE reviews SET mask = ?, polyp = ?
                WHERE id = (SELECT review FROM frames WHERE source = ? AND frame = ?)
                AND action = (SELECT id FROM actions WHERE uid = ?)""",
                [mask, has_polyp(mask), *key, action.uid],
            )
            if amended.rowcount:
                connection.execute(
                    "UPDATE frames SET stamp = ?, linked = 0 WHERE source = ? AND frame = ?",
                    [self._database.next_stamp(), *key],
                )
        return amended.rowcount > 0

    def history(self, key: FrameId) -> list[ReviewRecord]:
        """A frame's reviews, oldest first."""
        rows = self._database.query(
            f"""SELECT {REVIEW_COLUMNS} FROM reviews JOIN actions ON actions.id = action
            WHERE source = :source AND frame = :frame
            ORDER BY reviews.id = (
                SELECT review FROM frames WHERE source = :source AND frame = :frame
            ), reviews.id""",
            key._asdict(),
        )
        return [review_from(row) for row in rows]

    def add_action(self, action: Action) -> None:
        """For one that leaves no review."""
        action_id(self._database, action)

    def last_action(self) -> int:
        """It rises with each thing that a person does."""
        return self._database.value("SELECT coalesce(max(id), 0) FROM actions")

    def mask(self, review: int) -> bytes:
        return self._database.value("SELECT mask FROM reviews WHERE id = ?", [review])

    def reviewed_frames(self, source: int) -> int:
        """How many of a source's frames have a person's work in their history."""
        return self._database.value(
            "SELECT count(DISTINCT frame) FROM reviews WHERE source = ? AND state >= ?",
            [source, State.CORRECTED],
        )

    def last_reviewed_frame(self, source: int) -> int | None:
        return self._database.value("SELECT max(frame) FROM reviews WHERE source = ?", [source])

    def move(self, old: int, new: int) -> None:
        """Give one source's histories to another of the same content, whose own stay in force."""
        with self._database.writing() as connection:
            connection.execute("UPDATE reviews SET source = ? WHERE source = ?", [new, old])
            connection.execute(
                f"""INSERT INTO frames (source, frame, stamp, review)
                SELECT :new, frame, :stamp, review FROM {ANSWERS} AS theirs
                WHERE source = :old AND review NOT NULL AND NOT EXISTS (
                    SELECT 1 FROM {ANSWERS} AS own
                    WHERE own.source = :new AND own.frame = theirs.frame AND own.state >= :human
                ) ON CONFLICT DO UPDATE SET
                    stamp = excluded.stamp, review = excluded.review, linked = 0""",
                {
                    "old": old,
                    "new": new,
                    "stamp": self._database.next_stamp(),
                    "human": State.CORRECTED,
                },
            )
