"""A project's sources: where each file is, what it held, and what exports call it."""

import itertools
import json
import os
import re
import sqlite3
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path, PurePosixPath

import numpy as np

from napari_bptrans.errors import ProjectError, SourceError
from napari_bptrans.project.database import Database
from napari_bptrans.project.source_record import SourceRecord, namesake_name
from napari_bptrans.sources.files import STILL_SUFFIXES, VIDEO_SUFFIXES
from napari_bptrans.sources.frames import Frames
from napari_bptrans.sources.still_clip import ClipStill

NOMINAL_RATE = 25  # Frames a second, for a source that has no clock.
STACK = "iif(is_still AND absolute NOT NULL, collection, id)"  # Groups what browses together.
_PAGE = 256
_COLUMNS = [f.name for f in fields(SourceRecord) if f.name not in ("path", "is_namesake")]
_SELECT = f"""SELECT {", ".join(_COLUMNS)}, relative, absolute, earlier, EXISTS (
    SELECT 1 FROM sources AS other WHERE other.name = sources.name AND other.id < sources.id
) AS is_namesake FROM sources"""


def _stem_key(stem: str) -> str:
    """Windows and macOS take names that differ only in case or accents' encoding as one."""
    return unicodedata.normalize("NFC", stem).casefold()


class SourceTable:
    """A file is looked for beside the project first, so that the two can move together."""

    def __init__(self, database: Database, folder: Path) -> None:
        self._database = database
        self._folder = folder
        self._arrays: dict[int, Frames] = {}

    def _source(self, row: sqlite3.Row) -> SourceRecord:
        values = {name: row[name] for name in _COLUMNS}
        values |= {"is_still": bool(row["is_still"]), "is_namesake": bool(row["is_namesake"])}
        if row["absolute"] is None:
            return SourceRecord(path=None, **values)
        places = [os.path.normpath(self._folder / row["relative"]), row["absolute"], row["earlier"]]
        candidates = [SourceRecord(path=Path(p), **values) for p in dict.fromkeys(places) if p]
        if len(candidates) == 1:
            return candidates[0]
        present = [each for each in candidates if not is_missing(each)]
        if len(present) > 1:  # Another file of the same name may lie where this one would be.
            return next(filter(is_intact, present), present[0])
        return present[0] if present else SourceRecord(path=Path(row["absolute"]), **values)

    def _select(self, condition: str, *parameters: object) -> list[SourceRecord]:
        rows = self._database.query(f"{_SELECT} WHERE {condition}", parameters)
        return [self._source(row) for row in rows]

    def _locations(self, path: Path | None) -> dict[str, str | None]:
        if path is None:
            return {"relative": None, "absolute": None}
        same_drive = path.drive == self._folder.drive
        relative = Path(os.path.relpath(path, self._folder)) if same_drive else path
        return {"relative": relative.as_posix(), "absolute": str(path)}

    def __iter__(self) -> Iterator[SourceRecord]:
        last = 0
        while page := self._select(f"id > ? ORDER BY id LIMIT {_PAGE}", last):
            yield from page
            last = page[-1].id

    def __getitem__(self, number: int) -> SourceRecord:
        if not (found := self._select("id = ?", number)):
            raise ProjectError("That source was removed from the project. Choose another.")
        return found[0]

    def __contains__(self, number: int) -> bool:
        return bool(self._database.value("SELECT 1 FROM sources WHERE id = ?", [number]))

    def at(self, path: Path) -> SourceRecord | None:
        """The source whose file is at a resolved path; of several, the one with its content."""
        listed = self._select("relative = ? OR absolute = ?", *self._locations(path).values())
        found = [source for source in listed if source.path == path]
        if len(found) > 1:
            found = list(filter(is_intact, found)) or found
        return found[0] if found else None

    def with_fingerprint(self, fingerprint: str) -> list[SourceRecord]:
        return self._select("fingerprint = ? ORDER BY id", fingerprint)

    def still_clips(self) -> list[SourceRecord]:
        """The clips that are folders of stills."""
        return self._select("frame_rate NOT NULL ORDER BY id")

    def has_reviews(self, number: int) -> bool:
        """Whether there is a review of one of its frames or of one of its lesions."""
        sql = """SELECT 1 FROM reviews WHERE source = :id UNION ALL
        SELECT 1 FROM lesion_reviews JOIN lesions ON lesions.id = lesion WHERE source = :id
        LIMIT 1"""
        return bool(self._database.query(sql, {"id": number}))

    def reviewed_lesion_frames(self, number: int) -> set[int]:
        """The frames of its lesions that have a verdict or a fact."""
        sql = """SELECT DISTINCT frame FROM sightings
        WHERE source = ? AND lesion IN (SELECT lesion FROM lesion_reviews)"""
        return {row["frame"] for row in self._database.query(sql, [number])}

    def repeated_fingerprints(self) -> list[str]:
        sql = "SELECT fingerprint FROM sources GROUP BY fingerprint HAVING count(*) > 1"
        return [row["fingerprint"] for row in self._database.query(sql)]

    def named(self, name: str) -> list[SourceRecord]:
        """By name, or else by stem, with or without a suffix."""
        stems = _stem_key(name), _stem_key(name.removesuffix(PurePosixPath(name).suffix))
        return (
            self._select("name = ? ORDER BY id", name)
            or self._select("stem_key = ?", stems[0])
            or [s for s in self._select("stem_key = ?", stems[1]) if s.unique_name == name]
        )

    def stack_names(self) -> dict[int, str]:
        """For each clip and each collection of stills: its first source's id, and a unique name."""
        rows = self._database.query(
            f"""SELECT min(id) AS id, iif(is_still, collection, name) AS name, stem, is_still
            FROM sources GROUP BY {STACK} ORDER BY 1"""
        )
        ids: dict[str, int] = {}
        for row in rows:
            name = row["name"]
            if name in ids and not row["is_still"]:
                name = namesake_name(name, row["stem"])
            while name in ids:
                name += "~"
            ids[name] = row["id"]
        return {number: name for name, number in ids.items()}

    def stacked_with(self, source: SourceRecord) -> list[SourceRecord]:
        """What browses together with a source: a clip alone, or all stills of a collection."""
        if not source.is_still or source.path is None:
            return [source]
        return self._select(
            "is_still AND absolute NOT NULL AND collection = ? ORDER BY id", source.collection
        )

    def add(
        self, draft: SourceRecord, times: np.ndarray | None = None, stills: Sequence[ClipStill] = ()
    ) -> int:
        """Store a new source, and return its id. It gets its stem here."""
        with self._database.writing() as connection:
            known = draft.path and self.at(draft.path)
            if known and known.fingerprint == draft.fingerprint:  # Another process was quicker.
                return known.id
            values = asdict(draft) | self._locations(draft.path) | self._free_stem(draft)
            names = [*_COLUMNS[1:], "relative", "absolute", "stem_key"]
            cursor = connection.execute(
                f"INSERT INTO sources ({', '.join(names)}) VALUES (:{', :'.join(names)})", values
            )
            assert cursor.lastrowid is not None
            self.set_times(cursor.lastrowid, times)
            if stills:
                self.set_stills(cursor.lastrowid, stills)
            return cursor.lastrowid

    def update(self, sources: Sequence[SourceRecord]) -> None:
        """Store new places, names and sizes. The sources may swap names among themselves."""
        with self._database.writing() as connection:
            old = {source.id: self[source.id] for source in sources}
            renamed = [source for source in sources if source.name != old[source.id].name]
            for source in renamed:
                connection.execute(
                    "UPDATE sources SET stem_key = '/' || id WHERE id = ?", [source.id]
                )
            for source in renamed:
                connection.execute(
                    "UPDATE sources SET stem = :stem, stem_key = :stem_key WHERE id = :id",
                    self._free_stem(source) | {"id": source.id},
                )
            names = [name for name in _COLUMNS if name not in ("id", "stem")]
            changes = ", ".join(f"{name} = :{name}" for name in [*names, "relative", "absolute"])
            for source in sources:
                values = asdict(source) | self._locations(source.path)
                connection.execute(f"UPDATE sources SET {changes} WHERE id = :id", values)
                if (left := old[source.id]).path != source.path:
                    # A copy's original is remembered, in case the copy is the one to go.
                    earlier = str(left.path) if is_intact(left) else None
                    connection.execute(
                        "UPDATE sources SET earlier = ? WHERE id = ?", [earlier, source.id]
                    )

    def remove(self, number: int) -> None:
        """With its frames and reviews."""
        with self._database.writing() as connection:
            connection.execute("DELETE FROM sources WHERE id = ?", [number])

    def _free_stem(self, source: SourceRecord) -> dict[str, str]:
        stem = next(stem for stem in _stems(source) if self._is_free(stem, source))
        return {"stem": stem, "stem_key": _stem_key(stem)}

    def _is_free(self, stem: str, source: SourceRecord) -> bool:
        """A still could be called as a frame is: ``stem/000000``, or ``stem/`` and any name."""

        def any_has(condition: str, *parameters: str) -> bool:
            return bool(
                self._database.value(f"SELECT 1 FROM sources WHERE {condition}", parameters)
            )

        key = _stem_key(stem)
        if any_has("stem_key = ?", key):
            return False
        if source.is_folder:
            return not any_has("stem_key >= ? AND stem_key < ? AND is_still", f"{key}/", f"{key}0")
        if not source.is_still:
            return not any_has(
                "stem_key >= ? AND stem_key < ? AND is_still", f"{key}/0", f"{key}/:"
            )
        parent, _, last = key.rpartition("/")
        clashing = "NOT is_still" if last.isdigit() else "frame_rate NOT NULL"
        return not any_has(f"stem_key = ? AND {clashing}", parent)

    def has_times(self, number: int) -> bool:
        return bool(
            self._database.value("SELECT times NOT NULL FROM sources WHERE id = ?", [number])
        )

    def times(self, source: SourceRecord) -> np.ndarray:
        """Each frame's time in seconds; evenly spaced where the source has no clock."""
        stored = self._database.value("SELECT times FROM sources WHERE id = ?", [source.id])
        if stored is None:
            return np.arange(source.frames) / NOMINAL_RATE
        return np.frombuffer(stored, "<f8")

    def set_times(self, number: int, times: np.ndarray | None) -> None:
        stored = None if times is None else times.astype("<f8").tobytes()
        with self._database.writing() as connection:
            connection.execute("UPDATE sources SET times = ? WHERE id = ?", [stored, number])

    def set_frame_rate(self, source: SourceRecord, rate: float) -> None:
        """Of a folder of stills, with the times that follow from it. Lesions depend on those."""
        with self._database.writing() as connection:
            sql = "UPDATE sources SET frame_rate = ?, lesions_stale = 1 WHERE id = ?"
            connection.execute(sql, [rate, source.id])
            self.set_times(source.id, np.arange(source.frames) / rate)

    def stills(self, source: SourceRecord) -> list[ClipStill]:
        """Each frame's file, if the source is a folder of stills."""
        if not source.is_folder:
            return []
        stored = self._database.value("SELECT stills FROM sources WHERE id = ?", [source.id])
        shape = source.height, source.width
        return [ClipStill(name, content, *shape) for name, content in json.loads(stored)]

    def set_stills(self, number: int, stills: Sequence[ClipStill]) -> None:
        stored = json.dumps([(still.name, still.fingerprint) for still in stills])
        with self._database.writing() as connection:
            connection.execute("UPDATE sources SET stills = ? WHERE id = ?", [stored, number])

    def register_array(self, source: SourceRecord, frames: Frames) -> None:
        """Supply the frames of a source that has no file, for as long as the project is open."""
        self._arrays[source.id] = frames

    def is_available(self, source: SourceRecord) -> bool:
        """Whether there is something to open. If it is unreadable, opening it will say so."""
        return source.id in self._arrays or not is_missing(source)

    def open(self, source: SourceRecord) -> Frames:
        return self._arrays.get(source.id) or source.open()


def is_missing(source: SourceRecord) -> bool:
    with suppress(SourceError):  # Unreadable is not missing.
        return not source.is_present()
    return False


def is_intact(source: SourceRecord) -> bool:
    """Whether its file can be read, and has the content that was labelled."""
    with suppress(SourceError):
        return source.path is not None and source.is_content_of(source.path)
    return False


def _stems(source: SourceRecord) -> Iterator[str]:
    """Export names, the plainest first. None of them can lead out of a folder."""
    name = source.name
    if source.path is None:  # A layer's name can be anything.
        name = re.sub(r"[^\w -]", "_", name).strip()
    suffix = PurePosixPath(name).suffix
    if suffix.lower() in (*STILL_SUFFIXES, *VIDEO_SUFFIXES, ".dcm") and not source.is_folder:
        name = name.removesuffix(suffix)
    parts = [part if part.strip(". ") else "unnamed" for part in name.split("/")]
    if not source.is_still and not source.is_folder:  # A folder's masks lie as its stills do.
        yield parts[-1]
    plain = "/".join(parts)
    yield plain
    yield from (f"{plain}~{number}" for number in itertools.count(2))
