"""File names for sources. A project may hold any name, and none may lead out of an export."""

import re

from napari_bptrans.exchange.destination.guards import RESERVED_PREFIX
from napari_bptrans.project.source_record import SourceRecord

# Backslashes, control characters, a drive letter, and the names of our own hidden files.
_UNSAFE = re.compile(rf"[\\\x00-\x1f]|(?<=^[a-z]):|^{re.escape(RESERVED_PREFIX)}", re.IGNORECASE)


def export_stem(source: SourceRecord) -> str:
    """The source's stem. One that had to change gets the source's id, so that it stays unique."""
    return source.stem if is_safe(source.stem) else f"{_sanitised(source.stem)}~{source.id}"


def is_safe(name: str) -> bool:
    return _sanitised(name) == name


def _sanitised(name: str) -> str:
    # Windows drops trailing dots and spaces, so ".. " climbs too.
    return "/".join(_UNSAFE.sub("_", part) if part.strip(". ") else "_" for part in name.split("/"))
