"""Turns what a program passes into clean values, or says what is wrong before anything changes."""

import itertools
import operator
import os
from collections.abc import Iterable
from pathlib import Path
from typing import SupportsIndex

import numpy as np

from napari_bptrans.errors import FrameIndexError, PromptError, SettingsError
from napari_bptrans.masks.polyps import MAX_LABEL, label_components

type PathLike = str | os.PathLike[str]
type Indices = SupportsIndex | Iterable[SupportsIndex]


def as_path(value: PathLike) -> Path:
    if not isinstance(value, str | os.PathLike) or value == "":
        raise SettingsError(f"{value!r} is not a path. Give a string or a Path.")
    return Path(value).expanduser()


def as_paths(values: PathLike | Iterable[PathLike]) -> list[Path]:
    if isinstance(values, str | os.PathLike) or not isinstance(values, Iterable):
        return [as_path(values)]
    if not (found := [as_path(value) for value in values]):
        raise SettingsError("The list of paths is empty. Give a video, an image or a folder.")
    return found


def as_index(value: object, length: int, name: str) -> int:
    """A negative index counts from the end, as in a list."""
    index = _whole_number(value)
    if not -length <= index < length:
        raise FrameIndexError(f"{name} has no frame {index}; they run from 0 to {length - 1}.")
    return index % length


def as_runs(values: Iterable[object], length: int, name: str) -> list[range]:
    """Indices as ranges of consecutive ones."""
    if isinstance(values, range) and values:  # Its ends refuse a huge one at once.
        as_index(values[0], length, name)
        as_index(values[-1], length, name)
    indices = sorted({as_index(value, length, name) for value in values})
    runs = []
    for _, pairs in itertools.groupby(enumerate(indices), lambda pair: pair[1] - pair[0]):
        run = [index for _, index in pairs]
        runs.append(range(run[0], run[-1] + 1))
    return runs


def _whole_number(value: object) -> int:
    if isinstance(value, bool | np.bool_) or not isinstance(value, int | np.integer):
        raise FrameIndexError(f"{value!r} is not a frame's index. Give a whole number.")
    return operator.index(value)


def as_labels(mask: object, shape: tuple[int, int]) -> np.ndarray:
    """H x W uint8. Each connected part of a boolean mask becomes a polyp."""
    try:
        labels = np.asarray(mask)
    except ValueError as error:
        raise PromptError("The mask's rows differ in length. Give an H x W array.") from error
    if labels.shape != shape:
        raise PromptError(f"The mask has shape {labels.shape}; give one of its frame's, {shape}.")
    if labels.dtype == bool:
        return label_components(labels)
    if labels.dtype.kind not in "iu":
        raise PromptError(
            f"The mask holds {labels.dtype} values. Give booleans, such as probabilities > 0.5, "
            "or whole numbers with 0 for the background."
        )
    if labels.min() < 0 or labels.max() > MAX_LABEL:
        raise PromptError(f"The mask holds labels outside 0 to {MAX_LABEL}. Renumber its polyps.")
    return labels.astype(np.uint8, copy=False)
