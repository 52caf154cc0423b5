"""Rectangles of pixels."""

import math
from typing import NamedTuple

import numpy as np


class Box(NamedTuple):
    """Rows ``top`` up to ``bottom`` and columns ``left`` up to ``right``, the ends excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def corners(self) -> np.ndarray:
        """2 x 2: y and x of the start, and of the end."""
        return np.reshape(self, (2, 2))

    def shifted(self, down: int, right: int) -> "Box":
        return Box(self.top + down, self.left + right, self.bottom + down, self.right + right)

    def iou(self, other: "Box") -> float:
        """Intersection over union."""
        height = min(self.bottom, other.bottom) - max(self.top, other.top)
        width = min(self.right, other.right) - max(self.left, other.left)
        shared = max(height, 0) * max(width, 0)
        return shared / (math.prod(self.shape) + math.prod(other.shape) - shared)

    def holds(self, y: float, x: float) -> bool:
        return self.top <= y < self.bottom and self.left <= x < self.right

    def joined(self, other: "Box | None") -> "Box":
        """The smallest box around both."""
        other = other or self
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))


def bounding_box(mask: np.ndarray) -> Box | None:
    """The smallest box that holds every non-zero pixel, or None if there is none."""
    rows = np.flatnonzero(mask.any(axis=1))
    if not rows.size:
        return None
    top, bottom = int(rows[0]), int(rows[-1]) + 1
    columns = np.flatnonzero(mask[top:bottom].any(axis=0))
    return Box(top, int(columns[0]), bottom, int(columns[-1]) + 1)
