"""Who has said that a source needs no more review, and when. The newest word is in force."""

from collections.abc import Iterable
from typing import NamedTuple

from napari_bptrans.project.database import Database
from napari_bptrans.project.records import Action
from napari_bptrans.project.review_table import action_id
from napari_bptrans.project.source_table import STACK

_IN_FORCE = """(
    SELECT source, reviewer, is_finished, max(action) AS action
    FROM finished_sources GROUP BY source
)"""


class Finished(NamedTuple):
    """``time`` is ISO 8601."""

    reviewer: str
    time: str

    def __str__(self) -> str:
        return f"finished by {self.reviewer or 'someone'} on {self.time[:10]}"


class FinishTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def set(self, sources: Iterable[int], reviewer: str, action: Action, *, finished: bool) -> None:
        with self._database.writing() as connection:
            number = action_id(self._database, action)
            connection.executemany(
                "INSERT INTO finished_sources SELECT id, ?, ?, ? FROM sources WHERE id = ?",
                ((number, reviewer, finished, source) for source in sources),
            )
            self._database.next_stamp()

    def is_finished(self, source: int) -> bool:
        sql = "SELECT is_finished FROM finished_sources WHERE source = ? ORDER BY action DESC"
        return bool(self._database.value(sql, [source]))

    def stacks(self) -> dict[int, Finished]:
        """By the id of its first source, each clip or folder of stills that is wholly finished."""
        rows = self._database.query(
            f"""SELECT first, reviewer, time FROM (
                SELECT min(id) AS first, max(action) AS action
                FROM sources LEFT JOIN {_IN_FORCE} ON source = id
                GROUP BY {STACK} HAVING total(is_finished) = count(*)
            ) AS stacks JOIN actions ON actions.id = stacks.action
            JOIN finished_sources USING (action) GROUP BY first"""
        )
        return {row["first"]: Finished(row["reviewer"], row["time"]) for row in rows}
