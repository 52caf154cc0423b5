"""File names for sources. A project may hold any name, and none may lead out of an export."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from napari_bptrans.exchange.destination.guards import RESERVED_PREFIX
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.sources.still_clip import ClipStill

# Backslashes, control characters, a drive letter, and the names of our own hidden files.
_UNSAFE = re.compile(rf"[\\\x00-\x1f]|(?<=^[a-z]):|^{re.escape(RESERVED_PREFIX)}", re.IGNORECASE)


def export_stem(source: SourceRecord) -> str:
    """The source's stem. One that had to change gets the source's id, so that it stays unique."""
    return source.stem if is_safe(source.stem) else f"{_sanitised(source.stem)}~{source.id}"


class ExportedStill(NamedTuple):
    """The file that a clip's frame is. ``stem`` names that frame in the clip's exported folder."""

    name: str
    fingerprint: str
    stem: str


def exported_stills(stills: Sequence[ClipStill]) -> list[ExportedStill]:
    """Each keeps its stem. One that another shares, or that had to change, gets its index too."""
    stems = [_sanitised(PurePosixPath(still.name).stem) for still in stills]
    counts = Counter(stem.casefold() for stem in stems)
    exported = []
    for index, (still, stem) in enumerate(zip(stills, stems, strict=True)):
        is_plain = counts[stem.casefold()] == 1 and is_safe(still.name)
        unique = stem if is_plain else f"{stem}~{index}"
        exported.append(ExportedStill(still.name, still.fingerprint, unique))
    return exported


def is_safe(name: str) -> bool:
    return _sanitised(name) == name


def _sanitised(name: str) -> str:
    # Windows drops trailing dots and spaces, so ".. " climbs too.
    return "/".join(_UNSAFE.sub("_", part) if part.strip(". ") else "_" for part in name.split("/"))
