"""The hidden list of the files that an export wrote in a folder."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from napari_bptrans import paths
from napari_bptrans.errors import ProjectError, SourceError
from napari_bptrans.sources.own_files import MANIFEST_NAME, read_manifest

_FORMAT = 1


class Entry(NamedTuple):
    """A file's content as it was written, and the source or frame that it is of, if only one."""

    digest: str
    subject: str


@dataclass(frozen=True)
class Manifest:
    """``written`` is the last whole export. ``incoming`` is set only while another replaces it."""

    written: dict[str, Entry] = field(default_factory=dict)
    incoming: dict[str, Entry] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (names := read_manifest(folder)):
            return cls()
        path = folder / MANIFEST_NAME
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] != _FORMAT:
                raise ValueError(stored["format"])
            written, incoming = (
                {name: Entry(*map(str, entry)) for name, entry in part.items() if name in names}
                for part in (stored["written"], stored["incoming"])
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise ProjectError(
                f"The export's manifest {path} is damaged, or from a newer version. "
                "Move that export away, or export to another folder."
            ) from error
        return cls(written, incoming)

    def write(self, folder: Path, staging: Path) -> None:
        stored = {
            "format": _FORMAT,
            "files": list(self.written | self.incoming),
            "written": self.written,
            "incoming": self.incoming,
        }
        draft = staging / "manifest.json"
        draft.unlink(missing_ok=True)
        with draft.open("x", encoding="ascii") as file:
            json.dump(stored, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(folder / MANIFEST_NAME)


def digest(path: Path) -> str:
    """By content and not by time, so that a copied or restored export is still ours."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def is_unchanged(path: Path, entry: Entry) -> bool:
    return not path.is_symlink() and paths.is_file(path) and digest(path) == entry.digest


def check_finished(folders: Iterable[Path]) -> None:
    """Refuse to read from an export that was stopped while its files were being moved in."""
    resolved = [folder.resolve() for folder in set(folders)]
    for folder in {each for inner in resolved for each in (inner, *inner.parents)}:
        if Manifest.read(folder).incoming:
            raise SourceError(
                f"The export in {folder} was interrupted, so it is not whole. "
                "Run that export again first."
            )
