"""Training examples that need no file, and a sample of any."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

_SIDE = 640


@dataclass(frozen=True, eq=False)
class InMemoryExample:
    image: np.ndarray
    mask: np.ndarray

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        return self.image, self.mask


def shrink(frame: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A frame and its binary mask, no larger than training needs."""
    image = Image.fromarray(frame)
    image.thumbnail((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    mask = Image.fromarray((labels > 0) * np.uint8(255)).resize(image.size, Image.Resampling.BOX)
    return np.array(image), np.asarray(mask) > 127


def evenly_spaced[T](examples: Sequence[T], most: int) -> Sequence[T]:
    step = max(math.ceil(len(examples) / most), 1)
    return examples[::step]
