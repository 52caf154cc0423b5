"""A project's sources: where each file is, what it held, and what exports call it."""

import itertools
import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import astuple, replace
from pathlib import Path, PurePosixPath
from typing import Any

from napari_bptrans.project.database import Database
from napari_bptrans.project.records import SourceRecord
from napari_bptrans.sources.files import STILL_SUFFIXES, VIDEO_SUFFIXES
from napari_bptrans.sources.frames import Frames

_PAGE = 256
_COLUMNS = """name, stem, collection, is_still, frames, height, width, size, fingerprint, damage"""


def _stem_key(stem: str) -> str:
    """Windows and macOS take names that differ only in case or accents' encoding as one."""
    return unicodedata.normalize("NFC", stem).casefold()


class SourceTable:
    """A file is looked for beside the project first, so that the two can move together."""

    def __init__(self, database: Database, folder: Path) -> None:
        self._database = database
        self._folder = folder
        self._arrays: dict[int, Frames] = {}

    def _source(self, row: Any) -> SourceRecord:
        number, relative, absolute, name, stem, collection, is_still, *rest = row
        path = None
        if absolute is not None:
            path = Path(os.path.normpath(self._folder / relative))
            path = path if path.exists() else Path(absolute)
        return SourceRecord(number, path, name, stem, collection, bool(is_still), *rest)

    def _select(self, condition: str, *parameters: object) -> list[SourceRecord]:
        sql = f"SELECT id, relative, absolute, {_COLUMNS} FROM sources WHERE {condition}"
        return [self._source(row) for row in self._database.query(sql, parameters)]

    def _locations(self, path: Path | None) -> tuple[str | None, str | None]:
        if path is None:
            return None, None
        same_drive = path.drive == self._folder.drive
        relative = Path(os.path.relpath(path, self._folder)) if same_drive else path
        return relative.as_posix(), str(path)

    def __iter__(self) -> Iterator[SourceRecord]:
        last = 0
        while page := self._select(f"id > ? ORDER BY id LIMIT {_PAGE}", last):
            yield from page
            last = page[-1].id

    def __getitem__(self, number: int) -> SourceRecord:
        return self._select("id = ?", number)[0]

    def at(self, path: Path) -> SourceRecord | None:
        """The source that a resolved path is."""
        found = self._select("relative = ? OR absolute = ?", *self._locations(path))
        return found[0] if found else None

    def with_fingerprint(self, fingerprint: str) -> list[SourceRecord]:
        return self._select("fingerprint = ?", fingerprint)

    def named(self, name: str) -> list[SourceRecord]:
        return self._select("name = ? ORDER BY id", name) or self._select(
            "stem_key = ?", _stem_key(name)
        )

    def stacked_with(self, source: SourceRecord) -> list[SourceRecord]:
        """What browses together with a source: a clip alone, or all stills of a collection."""
        if not source.is_still or source.path is None:
            return [source]
        return self._select(
            "is_still AND absolute NOT NULL AND collection = ? ORDER BY id", source.collection
        )

    def add(self, draft: SourceRecord) -> SourceRecord:
        """Store a new source; it gets its id and its stem here."""
        with self._database.writing() as connection:
            if draft.path and (known := self.at(draft.path)):  # Another process was quicker.
                return known
            stem = next(stem for stem in _stems(draft) if self._is_free(stem, draft.is_still))
            draft = replace(draft, stem=stem)
            cursor = connection.execute(
                f"""INSERT INTO sources (relative, absolute, {_COLUMNS}, stem_key)
                VALUES (?, ?{", ?" * 11})""",
                [*self._locations(draft.path), *astuple(draft)[2:], _stem_key(stem)],
            )
        return replace(draft, id=cursor.lastrowid or 0)

    def _is_free(self, stem: str, is_still: bool) -> bool:
        """A clip's frames are exported as ``stem/000000``, which a still could be called too."""
        key = _stem_key(stem)
        if self._select("stem_key = ?", key):
            return False
        if not is_still:
            sql = "stem_key >= ? AND stem_key < ? AND is_still LIMIT 1"
            return not self._select(sql, f"{key}/0", f"{key}/:")
        parent, _, last = key.rpartition("/")
        return not (last.isdigit() and self._select("stem_key = ? AND NOT is_still", parent))

    def move(self, source: SourceRecord, path: Path) -> SourceRecord:
        with self._database.writing() as connection:
            connection.execute(
                "UPDATE sources SET relative = ?, absolute = ? WHERE id = ?",
                [*self._locations(path), source.id],
            )
        return replace(source, path=path)

    def register_array(self, source: SourceRecord, frames: Frames) -> None:
        """Supply the frames of a source that has no file, for as long as the project is open."""
        self._arrays[source.id] = frames

    def is_available(self, source: SourceRecord) -> bool:
        return source.id in self._arrays or (source.path is not None and source.path.is_file())

    def open(self, source: SourceRecord) -> Frames:
        return self._arrays.get(source.id) or source.open()


def _stems(source: SourceRecord) -> Iterator[str]:
    """Export names, the plainest first."""
    name = PurePosixPath(source.name)
    if source.path is None:  # A layer's name can be anything.
        name = PurePosixPath(re.sub(r"[^\w -]", "_", source.name).strip() or "layer")
    has_suffix = name.suffix.lower() in (*STILL_SUFFIXES, *VIDEO_SUFFIXES, ".dcm")
    plain = name.with_suffix("") if has_suffix else name
    if not source.is_still:
        yield plain.name
    yield str(plain)
    yield from (f"{plain}~{number}" for number in itertools.count(2))
