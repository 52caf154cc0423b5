"""Counts each source's frames by state. A source is counted again only once it has changed."""

import json
import threading
from typing import NamedTuple

import numpy as np

from napari_bptrans.project.answers import ANSWERS
from napari_bptrans.project.database import Database
from napari_bptrans.project.finish_table import Finished, FinishTable
from napari_bptrans.project.records import State
from napari_bptrans.project.source_table import STACK, SourceTable

_SEEN = [state for state in State if state != State.UNSEEN]
_SUMS = {"with_polyp": "polyp", "marked": "to_correct"} | {str(x): f"state = {x:d}" for x in _SEEN}
_FRAMES_A_READ = 8192  # No program can save while a read lasts.


class SourceCounts(NamedTuple):
    """A clip, or a collection of stills, with its frames counted by state."""

    name: str
    first_source: int
    is_still: bool
    frames: int
    with_polyp: int
    to_correct: int
    finished: Finished | None
    states: dict[State, int]

    @property
    def reviewed(self) -> int:
        return sum(count for state, count in self.states.items() if state >= State.CORRECTED)


class SourceCounter:
    def __init__(self, database: Database, sources: SourceTable, finishes: FinishTable) -> None:
        self._database, self._sources, self._finishes = database, sources, finishes
        self._sums: dict[str, dict[str, int]] = {}  # By a stack's ids, as JSON.
        self._stamp: int | None = None
        self._lock = threading.Lock()

    def stacks(self) -> list[SourceCounts]:
        """A row for each clip and each collection of stills, under a name of its own."""
        with self._lock:
            stamp, changed = self._database.stamp(), self._changed()
            rows = self._database.query(
                f"""SELECT min(id) AS first, is_still, json_group_array(id) AS ids,
                    sum(frames) AS frames, max(frames) AS longest
                FROM sources GROUP BY {STACK} ORDER BY first"""
            )
            known = {ids: x for ids, x in self._sums.items() if changed.isdisjoint(json.loads(ids))}
            sums = {
                x["ids"]: known.get(x["ids"]) or self._sum(x["ids"], x["longest"]) for x in rows
            }
            self._sums, self._stamp = sums, stamp
        names, finished, found = self._sources.stack_names(), self._finishes.stacks(), []
        for row in rows:
            own = sums[row["ids"]]
            states = {state: own[str(state)] for state in _SEEN}
            found.append(
                SourceCounts(
                    name=names.get(row["first"], ""),
                    first_source=row["first"],
                    is_still=bool(row["is_still"]),
                    frames=row["frames"],
                    with_polyp=own["with_polyp"],
                    to_correct=own["marked"],
                    finished=finished.get(row["first"]),
                    states={State.UNSEEN: row["frames"] - sum(states.values())} | states,
                )
            )
        return found

    def _changed(self) -> set[int]:
        if self._stamp is None:
            return set()
        sql = """SELECT json_group_array(DISTINCT source) FROM frames
        INDEXED BY frames_by_stamp WHERE stamp > ?"""
        return set(json.loads(self._database.value(sql, [self._stamp])))

    def _sum(self, ids: str, frames: int) -> dict[str, int]:
        sql = f"""SELECT {", ".join(f"total({term})" for term in _SUMS.values())} FROM {ANSWERS}
        WHERE source IN (SELECT value FROM json_each(?)) AND frame >= ? AND frame < ?"""
        totals = np.zeros(len(_SUMS))
        for start in range(0, frames, _FRAMES_A_READ):
            totals += tuple(self._database.query(sql, [ids, start, start + _FRAMES_A_READ])[0])
        return dict(zip(_SUMS, totals.astype(int).tolist(), strict=True))
