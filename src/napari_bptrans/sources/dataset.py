"""A folder of ``images/`` and ``masks/``, paired by name."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from napari_bptrans import paths
from napari_bptrans.errors import SourceError
from napari_bptrans.sources.files import STILL_SUFFIXES, find_inputs, is_dataset, unlistable, walk
from napari_bptrans.sources.frames import Frames
from napari_bptrans.sources.mask_background import parse_background
from napari_bptrans.sources.mask_files import MaskFile, read_labels, read_mask
from napari_bptrans.sources.opening import open_file
from napari_bptrans.sources.own_files import PROJECT_FILE_NAME, read_manifest


class Example(Protocol):
    """A labelled frame that is read when needed."""

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The RGB frame and its mask, in which anything but 0 is polyp."""
        ...


@dataclass(frozen=True)
class Pair:
    """An image and its mask. ``name`` is the image's path inside the input folder."""

    name: Path
    image: Path
    mask: Path
    background: str | None = None

    @property
    def group(self) -> str:
        """The subfolder: a clip or a centre."""
        return self.name.parent.as_posix()

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The RGB image, and its mask as `read_mask` gives it."""
        with open_file(self.image) as frames:
            mask = read_mask(self.mask, self.background)
            self._check_fit(frames, mask)
            return frames[0], mask

    def read_labels(self) -> MaskFile:
        """The mask with one label a polyp. The image is measured, and not decoded."""
        with open_file(self.image) as frames:
            mask = read_labels(self.mask, self.background)
            self._check_fit(frames, mask.labels)
            return mask

    def _check_fit(self, frames: Frames, mask: np.ndarray) -> None:
        if not frames.is_still:
            raise SourceError(f"{self.image} has {len(frames)} pages. Save one image a file.")
        height, width = frames.frame_shape()
        if mask.shape != (height, width):
            raise SourceError(
                f"The mask {self.mask} is {mask.shape[1]} x {mask.shape[0]}, but its image is "
                f"{width} x {height}. Save the mask at the image's size."
            )


@dataclass(frozen=True)
class Unmasked(Pair):
    """An image that is known to show a polyp, and has no mask. It reads with an empty one."""

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        with open_file(self.image) as frames:
            return frames[0], np.zeros(frames.frame_shape(), bool)


def find_unmasked(dataset: Path) -> list[Pair]:
    return [Unmasked(Path(item.name), item.path, item.path) for item in find_inputs(dataset)]


def find_pairs(dataset: Path, background: str | None = None) -> list[Pair]:
    """The pairs of a dataset, or of all the datasets that lie side by side in a folder.

    ``background`` is the masks' own: a value, ``R,G,B`` or a colour's name.
    """
    if background is not None:
        parse_background(background, {})  # A misspelt one is refused before any work.
    if is_dataset(dataset):
        return _pair(dataset, dataset / "images", background)
    if not paths.exists(dataset):
        raise SourceError(f"{dataset} does not exist. Check the path.")
    pairs = [pair for member in _members(dataset) for pair in _member_pairs(member, background)]
    if not pairs:
        raise SourceError(
            f"{dataset} is not a dataset. Give a folder with images/ and masks/. "
            "An export inside it is read only when it is named."
        )
    return pairs


def _members(folder: Path) -> list[Path]:
    if not paths.is_dir(folder):
        return []
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise unlistable(error) from error
    return [e for e in entries if is_dataset(e) and not paths.exists(e / PROJECT_FILE_NAME)]


def _member_pairs(member: Path, background: str | None) -> list[Pair]:
    """Less what we exported there, which may be predictions."""
    exported = {member / name for name in read_manifest(member)}
    return [pair for pair in _pair(member, member.parent, background) if pair.mask not in exported]


def _pair(dataset: Path, root: Path, background: str | None) -> list[Pair]:
    """By relative path and stem, never by order. A mask's stem may end in ``_mask``."""
    images, masks = _by_stem(dataset / "images"), _by_stem(dataset / "masks")
    if not images:
        raise SourceError(f"{dataset / 'images'} holds no images. Check the path.")
    pairs = []
    for stem, files in images.items():
        matches = masks.get(stem, [])
        if f"{stem}_mask" not in images:
            matches = matches + masks.get(f"{stem}_mask", [])
        if not matches:
            raise SourceError(
                f"{files[0]} has no mask. Add masks/{stem}.png (all black if there is no polyp), "
                "or move the image away."
            )
        if len(files) > 1 or len(matches) > 1:
            names = ", ".join(str(path) for path in files + matches)
            raise SourceError(f"These files do not pair one to one: {names}. Rename one of them.")
        pairs.append(Pair(files[0].relative_to(root), files[0], matches[0], background))
    return pairs


def _by_stem(folder: Path) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for path in walk(folder):
        if path.suffix.lower() in STILL_SUFFIXES:
            found[path.relative_to(folder).with_suffix("").as_posix()].append(path)
    return dict(found)
