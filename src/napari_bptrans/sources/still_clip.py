"""A folder of stills as one video: the files directly in it are its frames, in natural order."""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_bptrans.atomic import staged
from napari_bptrans.errors import SourceError
from napari_bptrans.locations import cache_folder
from napari_bptrans.progress import Job, Progress
from napari_bptrans.sources.files import STILL_SUFFIXES, natural_order, unlistable
from napari_bptrans.sources.fingerprint import fingerprint, stat_signature
from napari_bptrans.sources.frames import Frames
from napari_bptrans.sources.opening import open_file
from napari_bptrans.sources.own_files import read_manifest


class ClipStill(NamedTuple):
    """A frame's file. A damaged one has no size, and one that cannot be read no fingerprint."""

    name: str
    fingerprint: str
    height: int
    width: int


def still_signatures(folder: Path) -> dict[str, str]:
    """The `stat_signature` of each image file by name, less what an export wrote there."""
    try:
        names = set(os.listdir(folder)) - read_manifest(folder)  # noqa: PTH208 - only names.
    except OSError as error:
        raise unlistable(error) from error
    signatures = {}
    for name in sorted(names):
        if name.lower().endswith(STILL_SUFFIXES) and not name.startswith("."):
            try:
                if not (folder / name).is_dir():
                    signatures[name] = stat_signature(folder / name)
            except (SourceError, OSError):
                signatures[name] = ""  # It keeps its place, and reading it says what is wrong.
    return signatures


def clip_signature(signatures: dict[str, str]) -> str:
    """Changes when a still is added, removed, renamed or written."""
    return _digest(signatures)


def clip_fingerprint(stills: Sequence[ClipStill]) -> str:
    """Of the frames' content in order, whatever their names."""
    return _digest([still.fingerprint for still in stills])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def in_order(signatures: dict[str, str]) -> list[str]:
    return sorted(signatures, key=lambda name: natural_order(Path(name)))


def index_stills(folder: Path) -> Job[list[ClipStill]]:
    """A clip's frames. The index is cached, so only new and changed files are read."""
    signatures = still_signatures(folder)
    cached = cache_folder() / "still-index-1" / f"{_digest(str(folder.resolve()))}.json"
    known = {}
    with suppress(OSError, ValueError):
        known = json.loads(cached.read_bytes())
    index, stills = {}, []
    for done, name in enumerate(in_order(signatures)):
        signature, content, height, width, pages = known.get(name, ("", "", 0, 0, 1))
        if signature != signatures[name] or not content:
            yield Progress(f"Reading {folder.name}", done, len(signatures))
            content, height, width, pages = _measure(folder / name)
        index[name] = [signatures[name], content, height, width, pages]
        if pages == 1:  # A TIFF stack is a video of its own.
            stills.append(ClipStill(name, content, height, width))
    if index != known:
        with suppress(OSError), staged(cached) as draft:  # Without a cache, it is only slower.
            draft.write_text(json.dumps(index), "ascii")
    return stills


def _measure(path: Path) -> tuple[str, int, int, int]:
    """A file's fingerprint, height, width and pages, as far as it can be read."""
    content = ""
    try:
        content = fingerprint(path)
        with open_file(path) as frames:
            return content, *frames.frame_shape(), len(frames)
    except SourceError:
        return content, 0, 0, 1


def clip_shape(folder: Path, stills: Sequence[ClipStill]) -> tuple[int, int]:
    """The height and width that all frames share."""
    measured = [still for still in stills if still.height]
    if not measured:
        raise SourceError(f"No still in {folder} can be read. Check the files.")
    first = measured[0]
    for still in measured:
        if (still.height, still.width) != (first.height, first.width):
            raise SourceError(
                f"{folder / still.name} is {still.width} x {still.height} and {first.name} is "
                f"{first.width} x {first.height}, but a clip's frames have one size. "
                "Give each size a subfolder of its own."
            )
    return first.height, first.width


class StillClip(Frames):
    """The named stills of a folder, at ``frame_rate`` frames a second."""

    def __init__(self, folder: Path, names: Sequence[str], frame_rate: float) -> None:
        super().__init__(folder)
        self._names = names
        self._frame_rate = frame_rate

    def __len__(self) -> int:
        return len(self._names)

    def seconds(self, index: int) -> float:
        return index / self._frame_rate

    def _read(self, index: int) -> np.ndarray:
        with open_file(self.path / self._names[index]) as still:
            return still[0]
