"""Simulated corrections, which the refiner learns from."""

from enum import Enum

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_bptrans.masks.box import Box, bounding_box
from napari_bptrans.masks.polyps import label_components
from napari_bptrans.masks.prompts import Click, context_box, prompt_planes, simulated_click


class PromptKind(Enum):
    """What the refiner is given. Each value is its share of the samples."""

    FIRST_CLICK = 0.12
    BOX = 0.20
    ROUGH_MASK = 0.22
    CORRECTION = 0.46


def draw_prompt_kind(
    mask: np.ndarray, view: Box, random: np.random.Generator
) -> tuple[PromptKind, Box, np.ndarray]:
    """A kind of prompt, the region that is shown with it, and the one polyp that is meant."""
    shape = mask.shape[0], mask.shape[1]
    if not mask.any():
        corner = random.integers(view[:2], view[2:])
        spot = Box(*corner, *corner + round(min(view.shape) * random.uniform(0.05, 0.5)) + 1)
        wrong = PromptKind.ROUGH_MASK if random.random() < 0.6 else PromptKind.CORRECTION
        return wrong, context_box(spot, shape), mask > 0
    kind = list(PromptKind)[random.choice(len(PromptKind), p=[s.value for s in PromptKind])]
    labels = label_components(mask > 0)
    polyp = labels == random.choice(labels[labels > 0])
    box = bounding_box(polyp)
    assert box is not None
    if kind is PromptKind.FIRST_CLICK:
        return kind, view, polyp
    # In use the zoom follows the mask so far, which may be well off.
    spread = 0.03 if kind is PromptKind.BOX else 0.12
    moved = np.add(box, random.normal(0, spread, 4).clip(-0.3, 0.3) * np.tile(box.shape, 2))
    return kind, context_box(Box(*moved), shape, random.uniform(1.3, 1.8)), polyp


def simulate_prompts(
    kind: PromptKind, truth: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For a square mask from 0 to 255: the prompt planes, and the mask that they ask for."""
    side, polyp = len(truth), truth > 127
    mask, box = np.zeros_like(polyp), None
    clicks: list[Click | None] = []
    if (tight := bounding_box(polyp)) is None:
        blob = np.hypot(*(np.indices(polyp.shape) - side / 2)) < side * random.uniform(0.2, 0.33)
        mask = _distort(blob, 0.25, random)
        if kind is PromptKind.CORRECTION:
            clicks.append(simulated_click(mask, polyp))
    elif kind is PromptKind.FIRST_CLICK:
        clicks.append(simulated_click(mask, _distort(polyp, 0.3, random) & polyp))
    elif kind is PromptKind.BOX:
        slack = random.uniform(-0.03, 0.15, 4) * (-1, -1, 1, 1) * np.tile(tight.shape, 2)
        box = Box(*np.add(tight, slack)) if random.random() < 0.35 else tight
    elif kind is PromptKind.ROUGH_MASK:
        amount = random.uniform(0.03, 0.35)
        shift = random.normal(0, amount / 3, 2) * tight.shape
        mask = ndimage.shift(_distort(polyp, amount, random), shift, order=0, mode="nearest")
    else:
        mask, wanted, clicks = _correction(polyp, random)
        truth = truth if wanted is polyp else wanted * np.uint8(255)
    made = [click for click in clicks if click is not None]
    return prompt_planes(mask * np.uint8(255), made, box, Box(0, 0, side, side)), truth


def _correction(
    polyp: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, list[Click | None]]:
    """The mask so far, the mask wanted, and the clicks so far."""
    # Where people disagree with what a network would draw, only their clicks can tell it so.
    clicks, wanted = [], polyp
    for _ in range(random.choice(4, p=[0.55, 0.25, 0.12, 0.08])):
        before, wanted = wanted, _dent(wanted, 0.7, random)
        clicks.append(simulated_click(before, wanted))
    if clicks and random.random() < 0.6:
        mask = _distort(before, 0.04, random)
    else:
        mask = _dent(_distort(wanted, random.uniform(0.02, 0.12), random), 1.3, random)
        clicks.append(simulated_click(mask, wanted))
    extra = random.integers(3)
    if random.random() < 0.4:
        clicks += [simulated_click(_distort(wanted, 0.2, random), wanted) for _ in range(extra)]
    return mask, wanted, [c for c in clicks if c is not None and wanted[c.y, c.x] == c.is_polyp]


def _relative_distance(mask: np.ndarray) -> np.ndarray:
    """Signed distance into a mask, in units of its radius. Half the resolution is enough."""
    small = mask[::2, ::2]
    distance = ndimage.distance_transform_edt(small) - ndimage.distance_transform_edt(~small)
    return _enlarged(distance / np.sqrt(max(small.sum(), 1) / np.pi), len(mask))


def _enlarged(grid: np.ndarray, side: int) -> np.ndarray:
    image = Image.fromarray(grid.astype(np.float32))
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC))


def _distort(mask: np.ndarray, amount: float, random: np.random.Generator) -> np.ndarray:
    """The outline moved all round, by about ``amount`` of the radius."""
    cells = random.integers(3, 9)
    return (
        _relative_distance(mask) + _enlarged(random.normal(0, amount, (cells, cells)), len(mask))
        > 0
    )


def _dent(mask: np.ndarray, most: float, random: np.random.Generator) -> np.ndarray:
    """One stretch of the outline pushed in or out, by up to ``most`` of the radius."""
    distance = _relative_distance(mask)
    edge = np.argwhere(mask[1:, 1:] != mask[:-1, :-1])
    if not len(edge):
        return mask
    push = random.choice([-1, 1]) * random.uniform(0.15, most)
    width = np.sqrt(mask.sum() / np.pi) * random.uniform(0.25, 0.5 + abs(push) / 2)
    rows, columns = (
        np.exp(-(((np.arange(len(mask)) - centre) / width) ** 2) / 2)
        for centre in random.choice(edge)
    )
    return distance + push * np.outer(rows, columns) > 0
