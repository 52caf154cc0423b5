"""Training examples that need no file, and a sample of any."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class InMemoryExample:
    image: np.ndarray
    mask: np.ndarray

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        return self.image, self.mask


def evenly_spaced[T](examples: Sequence[T], most: int) -> Sequence[T]:
    step = max(math.ceil(len(examples) / most), 1)
    return examples[::step]
