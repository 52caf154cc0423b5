"""Lesions, and what people have said of them. A new word is added to the old, and is in force."""

import uuid

from napari_bptrans.errors import ProjectError
from napari_bptrans.project.database import Database
from napari_bptrans.project.records import Action
from napari_bptrans.project.review_table import action_id

STATE = "state"  # The one field that is not a fact.
REVIEWER = "reviewer"  # Not stored as a field: it is whoever set the state.
ACCEPTED, REJECTED = "accepted", "rejected"  # The values of the state.

type Value = str | float | None


class LesionTable:
    """An id is never used twice."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, source: int) -> int:
        with self._database.writing() as connection:
            sql = "INSERT INTO lesions (uid, source) VALUES (?, ?)"
            number = connection.execute(sql, [uuid.uuid4().hex, source]).lastrowid
        assert number is not None
        return number

    def source_of(self, lesion: int) -> int:
        source = self._database.value("SELECT source FROM lesions WHERE id = ?", [lesion])
        if source is None:
            raise ProjectError(f"The project has no lesion {lesion}. 'bptrans lesions' lists them.")
        return source

    def sources(self) -> list[int]:
        rows = self._database.query("SELECT DISTINCT source FROM lesions ORDER BY source")
        return [row["source"] for row in rows]

    def fields(self, source: int) -> dict[int, dict[str, Value]]:
        """For each of a source's lesions that has any: its state, its reviewer and its facts."""
        rows = self._database.query(
            """SELECT lesion, field, value, reviewer FROM lesion_reviews
            JOIN lesions ON lesions.id = lesion WHERE source = ? ORDER BY lesion_reviews.id""",
            [source],
        )
        found: dict[int, dict[str, Value]] = {}
        for row in rows:
            fields = found.setdefault(row["lesion"], {})
            fields[row["field"]] = row["value"]
            if row["field"] == STATE:
                fields[REVIEWER] = row["value"] and (row["reviewer"] or None)
        return {
            lesion: {name: value for name, value in fields.items() if value is not None}
            for lesion, fields in found.items()
        }

    def value(self, lesion: int, field: str) -> Value:
        return self._database.value(
            "SELECT value FROM lesion_reviews WHERE lesion = ? AND field = ? ORDER BY id DESC",
            [lesion, field],
        )

    def set(self, lesion: int, field: str, value: Value, reviewer: str, action: Action) -> None:
        """None takes the field away."""
        with self._database.writing() as connection:
            connection.execute(
                """INSERT INTO lesion_reviews (lesion, field, value, reviewer, action, parent)
                SELECT :lesion, :field, :value, :reviewer, :action, max(id)
                FROM lesion_reviews WHERE lesion = :lesion AND field = :field""",
                {
                    "lesion": lesion,
                    "field": field,
                    "value": value,
                    "reviewer": reviewer,
                    "action": action_id(self._database, action),
                },
            )
            self._database.next_stamp()

    def move(self, old: int, new: int) -> None:
        """Give one source's lesions to another of the same content, in place of its own."""
        values = {"old": old, "new": new}
        with self._database.writing() as connection:
            for table in ("sightings", "lesions"):
                connection.execute(f"DELETE FROM {table} WHERE source = :new", values)
                connection.execute(f"UPDATE {table} SET source = :new WHERE source = :old", values)
            connection.execute(
                """INSERT OR IGNORE INTO frames (source, frame, stamp)
                SELECT source, frame, 0 FROM sightings WHERE source = :new""",
                values,
            )
            connection.execute("UPDATE frames SET linked = 0 WHERE source = :new", values)
