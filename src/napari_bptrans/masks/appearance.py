"""A few numbers on how a frame looks, to tell near-copies, blur and red-out."""

from typing import NamedTuple

import numpy as np

from napari_bptrans.masks.box import Box

DESCRIPTOR_BYTES = 64
_NEAR_COPY = 0.95  # Descriptors that correlate more than this show the same picture.


class Appearance(NamedTuple):
    """A frame as 8 x 8 grey pixels, and how much detail it shows, from 0 for a blank to 1."""

    descriptor: bytes
    sharpness: float


def _grey(frame: np.ndarray, view: Box) -> np.ndarray:
    """128 x 128 of green, the channel with the most texture, from inside the view's corners."""
    rows, columns = (
        (start + side * np.linspace(0.12, 0.88, 128)).astype(int)
        for start, side in zip(view[:2], view.shape, strict=True)
    )
    return frame[..., 1][rows[:, None], columns].astype(np.float32)


def appearance_of(frame: np.ndarray, view: Box) -> Appearance:
    grey = _grey(frame, view)
    descriptor = grey.reshape(8, 16, 8, 16).mean((1, 3)).astype(np.uint8)
    curvature = np.abs(np.diff(grey, 2, axis=0)).mean() + np.abs(np.diff(grey, 2, axis=1)).mean()
    return Appearance(descriptor.tobytes(), float(min(curvature / 6, 1)))


def unit_vectors(descriptors: list[bytes]) -> np.ndarray:
    """Descriptors as N x 64 unit vectors, whose dot products are their correlations."""
    pixels = np.frombuffer(b"".join(descriptors), np.uint8)
    vectors = pixels.reshape(-1, DESCRIPTOR_BYTES).astype(np.float32)
    vectors -= vectors.mean(axis=1, keepdims=True)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)


def near_copies(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Which of two sets of `unit_vectors` show nearly the same picture."""
    return first @ second.T > _NEAR_COPY
