"""An array that is already open, such as a napari layer's, as frames."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from napari_bptrans.errors import SourceError
from napari_bptrans.sources.frames import Frames
from napari_bptrans.sources.pixels import check_size

_SAMPLED_FRAMES = 32  # Hashing all of a lazy stack would read it all.


class ArrayFrames(Frames):
    """One image or a stack of them, in numpy, dask or zarr. Nothing is read until it is needed.

    Attributes
    ----------
    axes
        The array's axes that masks share, in order: time if there is any, height and width.
    """

    def __init__(self, name: str, array: Any, *, rgb: bool) -> None:
        super().__init__(Path(name))
        self._array = array
        shape = tuple(array.shape)
        colour_last = rgb or (len(shape) == 4 and shape[3] in (3, 4))
        self.axes = list(range(len(shape) - 1 if colour_last else len(shape)))
        if not colour_last and len(shape) == 4 and shape[1] in (1, 3, 4):
            self.axes = [0, 2, 3]
        elif not colour_last and len(shape) == 3 and (shape[0] in (3, 4) or shape[2] in (3, 4)):
            raise SourceError(
                f"{name} has shape {shape}, which could be one colour image or several grey "
                "frames. Put colour last and add it with rgb=True, or give it a colour axis of 1."
            )
        if len(self.axes) not in (2, 3) or 0 in shape:
            raise SourceError(
                f"{name} has shape {shape}, which is not an image or a video. "
                "Use H x W x 3, T x H x W x 3, T x 3 x H x W, or grey frames."
            )
        self.is_still = len(self.axes) == 2
        check_size(name, *self.frame_shape(), len(self))

    def __len__(self) -> int:
        return 1 if self.is_still else self._array.shape[0]

    def frame_shape(self) -> tuple[int, int]:
        return self._array.shape[self.axes[-2]], self._array.shape[self.axes[-1]]

    def _read(self, index: int) -> np.ndarray:
        return np.asarray(self._array if self.is_still else self._array[index])

    def fingerprint(self) -> str:
        """Of every frame in memory, and of 32 frames spread over a lazy stack."""
        in_memory = isinstance(self._array, np.ndarray)
        count = len(self) if in_memory else min(len(self), _SAMPLED_FRAMES)
        digest = hashlib.sha256(str(self._array.shape).encode())
        for index in np.linspace(0, len(self) - 1, count).round().astype(int).tolist():
            digest.update(np.ascontiguousarray(self._read(index)).data)
        return digest.hexdigest()[:32]
