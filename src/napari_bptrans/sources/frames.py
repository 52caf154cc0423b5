"""What every reader offers: a lazy sequence of upright RGB frames."""

import operator
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Self, SupportsIndex

import numpy as np

from napari_bptrans.sources.pixels import as_rgb
from napari_bptrans.sources.stills import decoding, read_still, still_shape


class Frames(ABC):
    """``len(frames)`` frames; ``frames[i]`` is the i-th decoded one, as H x W x 3 uint8 RGB.

    Threads may share a reader, but each is quicker with its own.

    Attributes
    ----------
    is_still
        The file is one image, and not a video or a stack.
    damage
        Why the file seems to hold more than could be read; empty if it is whole.
    """

    is_still = False
    damage = ""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _read(self, index: int) -> np.ndarray:
        """The upright pixels of a frame that exists, in any type."""

    def frame_shape(self) -> tuple[int, int]:
        """The first frame's height and width, which all frames of one file share."""
        height, width = self[0].shape[:2]
        return height, width

    def seconds(self, index: int) -> float | None:
        """A frame's time from the start, if the source has a clock."""
        return None

    def close(self) -> None:  # noqa: B027 - most readers hold nothing open.
        """Release the file."""

    def __getitem__(self, index: SupportsIndex) -> np.ndarray:
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            raise IndexError(
                f"{self.path} has {len(self)} frames, so there is no frame {position}."
            )
        with self._lock, decoding(self.path):
            pixels = self._read(position % len(self))
        return np.ascontiguousarray(as_rgb(pixels))

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Still(Frames):
    """One image."""

    is_still = True

    def __len__(self) -> int:
        return 1

    def _read(self, index: int) -> np.ndarray:
        return read_still(self.path)

    def frame_shape(self) -> tuple[int, int]:
        return still_shape(self.path)
