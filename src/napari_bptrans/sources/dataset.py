"""A folder of ``images/`` and ``masks/``, paired by name."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from napari_bptrans.errors import SourceError
from napari_bptrans.sources.files import STILL_SUFFIXES, find_inputs, is_dataset, walk
from napari_bptrans.sources.mask_files import read_mask
from napari_bptrans.sources.opening import open_file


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

    @property
    def group(self) -> str:
        """The subfolder: a clip or a centre."""
        return self.name.parent.as_posix()

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The RGB image, and its mask as `read_mask` gives it."""
        with open_file(self.image) as frames:
            if not frames.is_still:
                raise SourceError(f"{self.image} has {len(frames)} pages. Save one image a file.")
            image = frames[0]
        mask = read_mask(self.mask)
        if mask.shape != image.shape[:2]:
            raise SourceError(
                f"The mask {self.mask} is {mask.shape[1]} x {mask.shape[0]}, but its image is "
                f"{image.shape[1]} x {image.shape[0]}. Save the mask at the image's size."
            )
        return image, mask


@dataclass(frozen=True)
class Unmasked(Pair):
    """An image that is known to show a polyp, and has no mask. It reads with an empty one."""

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        with open_file(self.image) as frames:
            image = frames[0]
        return image, np.zeros(image.shape[:2], bool)


def find_unmasked(dataset: Path) -> list[Pair]:
    return [Unmasked(Path(item.name), item.path, item.path) for item in find_inputs(dataset)]


def find_pairs(dataset: Path) -> list[Pair]:
    """The pairs of a dataset, or of all the datasets that lie side by side in a folder."""
    if is_dataset(dataset):
        return _pair(dataset, dataset / "images")
    members = sorted(folder for folder in dataset.glob("*/") if is_dataset(folder))
    if not members:
        raise SourceError(f"{dataset} is not a dataset. Give a folder with images/ and masks/.")
    return [pair for member in members for pair in _pair(member, dataset)]


def _pair(dataset: Path, root: Path) -> list[Pair]:
    """By relative path and stem, never by order. A mask's stem may end in ``_mask``."""
    images, masks = _by_stem(dataset / "images"), _by_stem(dataset / "masks")
    if not images:
        raise SourceError(f"{dataset / 'images'} holds no images. Check the path.")
    pairs = []
    for stem, paths in images.items():
        suffixed = f"{stem}_mask"
        matches = masks.get(stem, []) + (masks.get(suffixed, []) if suffixed not in images else [])
        if not matches:
            raise SourceError(
                f"{paths[0]} has no mask. Add masks/{stem}.png (all black if there is no polyp), "
                "or move the image away."
            )
        if len(paths) > 1 or len(matches) > 1:
            names = ", ".join(str(path) for path in paths + matches)
            raise SourceError(f"These files do not pair one to one: {names}. Rename one of them.")
        pairs.append(Pair(paths[0].relative_to(root), paths[0], matches[0]))
    return pairs


def _by_stem(folder: Path) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for path in walk(folder):
        if path.suffix.lower() in STILL_SUFFIXES:
            found[path.relative_to(folder).with_suffix("").as_posix()].append(path)
    return dict(found)
