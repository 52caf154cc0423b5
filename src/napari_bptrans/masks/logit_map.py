"""The network's coarse logits, placed on a frame: the mask, and how sure its outline is."""

import math
import struct
import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image
from scipy import ndimage, special

from napari_bptrans.masks.box import Box, bounding_box

_HEADER = struct.Struct("<6I")  # The region, then the logits' height and width.
_STEPS = 4  # Stored logits are whole quarters from -6 to 6.
LIMIT = 6


@dataclass(frozen=True)
class LogitMap:
    """``logits`` (h x w) cover a ``region`` of a frame; outside it there is no polyp."""

    logits: np.ndarray
    region: Box

    def enlarged(self, box: Box) -> np.ndarray:
        """Bilinear logits for a box inside the region, the same as cutting them from the whole."""
        scale = np.divide(self.logits.shape, self.region.shape)
        (top, left), (bottom, right) = (box.corners - self.region.corners[0]) * scale
        height, width = self.logits.shape
        source = (left, top, min(right, width), min(bottom, height))
        image = Image.fromarray(self.logits.astype(np.float32))
        return np.asarray(image.resize(box.shape[::-1], Image.Resampling.BILINEAR, source))

    def mask(self, shape: tuple[int, int]) -> np.ndarray:
        """The frame's pixels with a positive logit."""
        mask = np.zeros(shape, bool)
        box, crop = self.cropped_mask()
        mask[box.slices] = crop
        return mask

    def cropped_mask(self) -> tuple[Box, np.ndarray]:
        """A box with all the pixels that have a positive logit, and the mask inside it."""
        if (cells := bounding_box(self.logits > 0)) is None:
            return Box(0, 0, 0, 0), np.zeros((0, 0), bool)
        rows, columns = np.divide(self.region.shape, self.logits.shape)
        top, left, bottom, right = self.region
        box = Box(
            max(top + math.floor((cells.top - 1) * rows), top),
            max(left + math.floor((cells.left - 1) * columns), left),
            min(top + math.ceil((cells.bottom + 1) * rows), bottom),
            min(left + math.ceil((cells.right + 1) * columns), right),
        )
        return box, self.enlarged(box) > 0

    def at(self, points: np.ndarray) -> np.ndarray:
        """Logits, held to the stored range, at 2 x h x w points as `grid` gives them."""
        start = self.region.corners[0][:, None, None]
        shares = (points - start) / np.array(self.region.shape)[:, None, None]
        cells = shares * np.array(self.logits.shape)[:, None, None] - 0.5
        found = ndimage.map_coordinates(self.logits, cells, order=1, mode="nearest")
        inside = (np.abs(shares - 0.5) <= 0.5).all(0)
        return np.where(inside, found, -LIMIT).clip(-LIMIT, LIMIT)

    def resampled(self, box: Box) -> "LogitMap":
        return LogitMap(self.at(grid(box)), box)

    def expected_dice(self) -> float:
        """The Dice that the mask would score if each cell's probability were true."""
        # Training on IoU leaves logits overconfident, so they are halved.
        probabilities = special.expit(self.logits / 2) * (self.logits > -LIMIT)
        drawn = self.logits > 0
        return float(2 * probabilities[drawn].sum() / max(drawn.sum() + probabilities.sum(), 1e-9))

    def vagueness(self, points: np.ndarray) -> np.ndarray:
        """At N x 2 points of an outline: how far one logit moves it, as a share of the region."""
        slope = np.hypot(*np.gradient(self.logits)) * len(self.logits)
        cells = (points + 0.5 - self.region[:2]) * self.logits.shape / self.region.shape - 0.5
        return 1 / ndimage.map_coordinates(slope, cells.T, order=1, mode="nearest").clip(1)

    def quantised(self) -> "LogitMap":
        """As it comes back from the store."""
        return LogitMap(self._steps() / np.float32(_STEPS), self.region)

    def _steps(self) -> np.ndarray:
        return (self.logits.clip(-LIMIT, LIMIT) * _STEPS).round().astype(np.int8)

    def encode(self) -> bytes:
        """Part of the project format."""
        steps = self._steps()
        return _HEADER.pack(*self.region, *steps.shape) + zlib.compress(steps.tobytes())

    @classmethod
    def decode(cls, blob: bytes) -> Self:
        *region, height, width = _HEADER.unpack_from(blob)
        steps = np.frombuffer(zlib.decompress(blob[_HEADER.size :]), np.int8)
        return cls(steps.reshape(height, width) / np.float32(_STEPS), Box(*region))


def grid(box: Box, side: int = 96) -> np.ndarray:
    """2 x side x side: the middles of cells that cover a box, from the frame's very corner."""
    shares = (np.indices((side, side)) + 0.5) / side
    return np.array(box[:2])[:, None, None] + shares * np.array(box.shape)[:, None, None]


def interpolate_outlines(first: LogitMap, second: LogitMap, share: float) -> LogitMap:
    """An outline between two, ``share`` of the way to the second."""
    box = first.region.joined(second.region)
    a, b = (signed_distance(logit_map.resampled(box).logits > 0) for logit_map in (first, second))
    return LogitMap(a + share * (b - a), box)


def signed_distance(mask: np.ndarray) -> np.ndarray:
    """A binary mask as logits: the signed distance into it, in cells."""
    if mask.all() or not mask.any():
        return np.where(mask, LIMIT, -LIMIT).astype(np.float32)
    inward, outward = (ndimage.distance_transform_edt(side) for side in (mask, ~mask))
    return np.where(mask, inward - 0.5, 0.5 - outward).astype(np.float32)


def correct_probabilities(logits: np.ndarray) -> np.ndarray:
    """SANet's PCS on one image: each logit is divided by the share of pixels with its sign."""
    positive, negative = (
        max(int(side.sum()), 1) / logits.size for side in (logits > 0, logits < 0)
    )
    return np.where(logits > 0, logits / positive, logits / negative)
