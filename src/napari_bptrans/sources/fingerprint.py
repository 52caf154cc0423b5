"""Knows a file by its content."""

import functools
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_bptrans.errors import SourceError

# Projects store fingerprints, so these two never change. 8 MB is quick on a network drive too.
_PIECES = 128
_PIECE_BYTES = 65536
_CACHED_FILES = 32768  # A large study's stills, which a job adds first and opens later.


def stat_signature(path: Path) -> str:
    """Changes when the file is written or replaced, and costs no reading."""
    with _reading(path):
        status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def fingerprint(path: Path, *, size: int | None = None) -> str:
    """Tells a file from a changed one, by its size and 8 MB spread over all of it.

    With ``size``, it is the fingerprint that the file had when it ended after that many bytes.
    """
    return _digest(path.absolute(), size, stat_signature(path))


@functools.lru_cache(maxsize=_CACHED_FILES)
def _digest(path: Path, limit: int | None, signature: str) -> str:
    """``signature`` is here only as part of the cache's key."""
    with _reading(path), path.open("rb") as file:
        size = path.stat().st_size
        if limit is not None:
            size = min(size, limit)
        digest = hashlib.sha256(str(size).encode())
        if size <= _PIECES * _PIECE_BYTES:
            digest.update(file.read(size))
        else:
            for number in range(_PIECES):
                file.seek((size - _PIECE_BYTES) * number // (_PIECES - 1))
                digest.update(file.read(_PIECE_BYTES))
    return digest.hexdigest()[:32]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SourceError(f"Cannot read {path}: {error.strerror}. Check the file.") from error
