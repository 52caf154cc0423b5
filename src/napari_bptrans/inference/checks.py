"""Turns the clicks, boxes and masks that callers give into clean ones, or says what is wrong."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from napari_bptrans.errors import PromptError
from napari_bptrans.masks.box import Box
from napari_bptrans.masks.polyps import MAX_LABEL
from napari_bptrans.masks.prompts import Click

MAX_CLICKS = 1000


class Clip(Protocol):
    """Images in order: a list, an array, or what `open_frames` gives."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> np.ndarray: ...


def checked_labels(labels: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray:
    if labels is None or not np.size(labels):
        return np.zeros(shape, np.uint8)
    labels = np.asarray(labels)
    if labels.shape != shape:
        raise PromptError(f"The mask has shape {labels.shape}; give one of its image's, {shape}.")
    if labels.dtype != np.uint8 and not np.isin(np.unique(labels), range(MAX_LABEL + 1)).all():
        raise PromptError(f"The mask holds values other than whole numbers from 0 to {MAX_LABEL}.")
    return labels.astype(np.uint8, copy=False)


def _numbers(values: object, count: int, form: str) -> list[int]:
    try:
        return [round(number) for number in np.asarray(values, float).reshape(count).tolist()]
    except (TypeError, ValueError, OverflowError) as error:
        raise PromptError(f"{values!r} is not {form}.") from error


def checked_clicks(clicks: Sequence[object], shape: tuple[int, int]) -> list[Click]:
    """Of two clicks on one pixel, the newer holds."""
    if len(clicks) > MAX_CLICKS:
        raise PromptError(f"There are over {MAX_CLICKS:,} clicks. Give only the newer ones.")
    latest: dict[tuple[int, int], Click] = {}
    for click in clicks:
        y, x, kind = _numbers(click, 3, "a click: y, x, and True to add or False to remove")
        if not Box(0, 0, *shape).holds(y, x):
            raise PromptError(
                f"The click at y {y}, x {x} is outside the image, which is {shape[0]} high and "
                f"{shape[1]} wide. Click inside it."
            )
        latest.pop((y, x), None)
        latest[y, x] = Click(y, x, kind > 0)
    return list(latest.values())


def checked_box(corners: Sequence[float] | None, shape: tuple[int, int]) -> Box | None:
    """From two opposite corners, both included, to the part of the image between them."""
    if corners is None:
        return None
    y0, x0, y1, x1 = _numbers(corners, 4, "a box: y0, x0, y1, x1")
    box = Box(
        max(min(y0, y1), 0),
        max(min(x0, x1), 0),
        min(max(y0, y1) + 1, shape[0]),
        min(max(x0, x1) + 1, shape[1]),
    )
    if min(box.shape) < 2:
        raise PromptError("The box is empty or outside the image. Draw it around a polyp.")
    return box


def check_reference_frames(frames: Clip, masks: Mapping[int, np.ndarray]) -> None:
    for index in masks:
        if not (isinstance(index, int | np.integer) and 0 <= index < len(frames)):
            raise PromptError(
                f"There is no frame {index!r}; frames run from 0 to {len(frames) - 1}."
            )
    if not any(np.any(mask) for mask in masks.values()):
        raise PromptError("There is no mask to propagate. Outline a polyp on a frame first.")
