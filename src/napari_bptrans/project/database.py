"""The project's SQLite file: its connections, its transactions and its failures."""

import json
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from napari_bptrans.atomic import staged
from napari_bptrans.errors import LockedError, ProjectError

BUSY_SECONDS = 20  # Longer than any transaction of ours, on a slow disk too.
_PROBE_SECONDS = 0.2

type Parameters = Sequence[Any] | Mapping[str, Any]


def _connect(path: Path, timeout: float) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path, timeout=timeout, isolation_level=None, check_same_thread=False
    )
    connection.row_factory = sqlite3.Row
    return connection


class Database:
    """Threads take turns on one connection that writes, and on another that reads.

    So a thread that waits to write never holds up a reader. The rollback journal is kept, since
    write-ahead logging does not work on network drives.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._write_lock = threading.RLock()
        self._read_lock, self._probe_lock = threading.Lock(), threading.Lock()
        self._writing_thread: int | None = None
        with self._failures("open"):
            self._writer = _connect(path, BUSY_SECONDS)
            self._reader = _connect(path, BUSY_SECONDS)
            self._probe = _connect(path, _PROBE_SECONDS)
            try:
                # With less, a commit can be undone by a loss of power.
                for pragma in ("synchronous = EXTRA", "fullfsync = ON", "foreign_keys = ON"):
                    self._writer.execute(f"PRAGMA {pragma}")
                self._writer.execute("PRAGMA secure_delete = ON")  # An old name may be a patient's.
            except sqlite3.Error:
                self.close()
                raise

    @contextmanager
    def _failures(self, action: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if _is_busy(error):
                raise LockedError(
                    f"Cannot {action} {self.path}: another program has it locked. "
                    "Let that program finish, or close it."
                ) from error
            advice = "Check that the folder can be written and that the disk has room."
            if type(error) is sqlite3.DatabaseError:
                advice = "The file is damaged; restore it from a backup."
            elif isinstance(error, sqlite3.IntegrityError):
                advice = "Another program may have removed the source. Open the project again."
            elif isinstance(error, sqlite3.ProgrammingError):
                advice = "Open the project again."
            raise ProjectError(f"Cannot {action} {self.path}: {error}. {advice}") from error

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        with self._failures("read"):
            if self._writing_thread == threading.get_ident():  # It must see its own changes.
                yield self._writer
            else:
                with self._read_lock:
                    yield self._reader

    def query(self, sql: str, parameters: Parameters = ()) -> list[sqlite3.Row]:
        """Every row at once: a half-read cursor would keep other processes from writing."""
        with self._reading() as connection:
            return connection.execute(sql, parameters).fetchall()

    def value(self, sql: str, parameters: Parameters = ()) -> Any:
        rows = self.query(sql, parameters)
        return rows[0][0] if rows else None

    def array(self, fields: np.dtype, tables: str, parameters: Parameters = ()) -> np.ndarray:
        """A structured array of the columns that its fields name. ``tables`` follows FROM."""
        with self._reading() as connection:
            cursor = connection.cursor()
            cursor.row_factory = None
            cursor.execute(f"SELECT {', '.join(fields.names or ())} FROM {tables}", parameters)
            return np.array(cursor.fetchall(), fields)

    def numbers(self, fields: np.dtype, tables: str, parameters: Parameters = ()) -> np.ndarray:
        """`array`, for many rows of numbers, in any order.

        They come as one row, since a thread gives up its turn at each row that it fetches.
        """
        names = fields.names or ()
        columns = ", ".join(f"json_group_array({name})" for name in names)
        (row,) = self.query(f"SELECT {columns} FROM {tables}", parameters)
        return np.rec.fromarrays([json.loads(column) for column in row], fields).view(np.ndarray)

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction: on the disk when the block ends, or undone if it fails."""
        with self._write_lock, self._failures("save to"):
            if self._writer.in_transaction:
                yield self._writer
                return
            self._writer.execute("BEGIN IMMEDIATE")
            self._writing_thread = threading.get_ident()
            try:
                with self._writer:
                    yield self._writer
            finally:
                self._writing_thread = None

    def is_locked(self) -> bool:
        """Whether a write would have to wait for more than a moment."""
        try:
            with self._probe_lock:
                self._probe.execute("BEGIN EXCLUSIVE")
                self._probe.execute("ROLLBACK")
        except sqlite3.Error as error:  # The write itself will report any other failure.
            return _is_busy(error)
        return False

    def copy_to(self, path: Path) -> None:
        """Write a whole copy of what is committed."""
        with (
            self._read_lock,
            self._failures("back up"),
            staged(path) as draft,
            closing(sqlite3.connect(draft)) as copy,
        ):
            self._reader.backup(copy)

    def forbid_writing(self) -> None:
        self._writer.execute("PRAGMA query_only = ON")

    def setting(self, key: str) -> str | None:
        return self.value("SELECT value FROM settings WHERE key = ?", [key])

    def set_setting(self, key: str, value: str) -> None:
        with self.writing() as connection:
            connection.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", [key, value])

    def stamp(self) -> int:
        """It rises with each change to a frame or a lesion, so that viewers can ask what is new."""
        return int(self.setting("stamp") or 0)

    def next_stamp(self) -> int:
        with self.writing():
            stamp = self.stamp() + 1
            self.set_setting("stamp", str(stamp))
        return stamp

    def close(self) -> None:
        with self._write_lock, self._read_lock, self._probe_lock:
            for connection in (self._writer, self._reader, self._probe):
                connection.close()


def _is_busy(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
