"""The project's SQLite file: its schema, its transactions and its failures."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from napari_bptrans.errors import ProjectError

FORMAT_VERSION = 1
_APPLICATION_ID = 0x42505452  # "BPTR"

_SCHEMA = """
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE sources (
    id INTEGER PRIMARY KEY,
    relative TEXT, absolute TEXT,
    name TEXT NOT NULL, stem TEXT NOT NULL, collection TEXT NOT NULL,
    is_still INTEGER NOT NULL, frames INTEGER NOT NULL,
    height INTEGER NOT NULL, width INTEGER NOT NULL,
    size INTEGER NOT NULL, fingerprint TEXT NOT NULL, damage TEXT NOT NULL,
    stem_key TEXT NOT NULL UNIQUE
);
CREATE INDEX sources_by_relative ON sources (relative);
CREATE INDEX sources_by_absolute ON sources (absolute);
CREATE INDEX sources_by_name ON sources (name);
CREATE INDEX sources_by_fingerprint ON sources (fingerprint);
CREATE TABLE frames (
    source INTEGER NOT NULL REFERENCES sources, frame INTEGER NOT NULL,
    stamp INTEGER NOT NULL,
    model_polyp INTEGER, linked INTEGER,
    review_state INTEGER CHECK (review_state IN (2, 3, 4, 5)), review_polyp INTEGER,
    confidence REAL, doubt REAL, clarity REAL,
    model_origin TEXT, review_origin TEXT,
    sketch BLOB, model_mask BLOB, review_mask BLOB, heat BLOB,
    PRIMARY KEY (source, frame)
);
CREATE INDEX frames_by_stamp ON frames (stamp);
CREATE TABLE models (
    name TEXT PRIMARY KEY, parent TEXT NOT NULL, created TEXT NOT NULL,
    frames INTEGER NOT NULL, verdict TEXT NOT NULL, summary TEXT NOT NULL
)
"""


class Database:
    """One connection, which threads take in turn.

    The rollback journal is kept, since write-ahead logging does not work on network drives.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.RLock()
        with self._guard("open"):
            self._connection = sqlite3.connect(
                path, timeout=10, isolation_level=None, check_same_thread=False
            )
        try:
            self._prepare()
        except ProjectError:
            self.close()
            raise

    def _prepare(self) -> None:
        self.query("PRAGMA synchronous = FULL")
        if not self.value("SELECT count(*) FROM sqlite_master"):
            with self.writing() as connection:
                if not self.value("SELECT count(*) FROM sqlite_master"):  # Another may have won.
                    for statement in _SCHEMA.split(";"):
                        connection.execute(statement)
                    connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        if self.value("PRAGMA application_id") != _APPLICATION_ID:
            raise ProjectError(f"{self._path} is another program's file. Choose another folder.")
        if (version := self.value("PRAGMA user_version")) > FORMAT_VERSION:
            raise ProjectError(
                f"{self._path} has project format {version}, from a newer napari-bptrans. "
                "Upgrade to open it."
            )

    @contextmanager
    def _guard(self, action: str) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                advice = "Check that the folder can be written and that the disk has room."
                if type(error) is sqlite3.DatabaseError:
                    advice = "The file is damaged; restore it from a backup."
                raise ProjectError(f"Cannot {action} {self._path}: {error}. {advice}") from error

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Every row at once: a half-read cursor would keep other processes from writing."""
        with self._guard("read"):
            return self._connection.execute(sql, parameters).fetchall()

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        rows = self.query(sql, parameters)
        return rows[0][0] if rows else None

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction: on the disk when the block ends, or undone if it fails."""
        with self._guard("save to"):
            if self._connection.in_transaction:
                yield self._connection
                return
            self._connection.execute("BEGIN IMMEDIATE")
            with self._connection:
                yield self._connection

    def setting(self, key: str) -> str | None:
        return self.value("SELECT value FROM settings WHERE key = ?", [key])

    def set_setting(self, key: str, value: str) -> None:
        with self.writing() as connection:
            connection.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", [key, value])

    def close(self) -> None:
        with self._lock:
            self._connection.close()
