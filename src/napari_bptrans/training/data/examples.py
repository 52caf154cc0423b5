"""Training examples that need no file."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class InMemoryExample:
    image: np.ndarray
    mask: np.ndarray

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        return self.image, self.mask
