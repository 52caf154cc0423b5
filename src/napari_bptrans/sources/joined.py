"""Several sources, one after another, as one sequence."""

import bisect
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from napari_bptrans.sources.frames import Frames


class Joined(Frames):
    """Parts of the given lengths. ``open_part(number)`` is called as needed; one stays open."""

    def __init__(
        self, path: Path, counts: Sequence[int], open_part: Callable[[int], Frames]
    ) -> None:
        super().__init__(path)
        self.starts = [0, *itertools.accumulate(counts)]
        self._open_part = open_part
        self._open: tuple[int, Frames] | None = None

    def __len__(self) -> int:
        return self.starts[-1]

    def locate(self, index: int) -> tuple[int, int]:
        """The number of the part that holds a frame, and the frame's index in that part."""
        number = bisect.bisect_right(self.starts, index) - 1
        return number, index - self.starts[number]

    def _read(self, index: int) -> np.ndarray:
        number, frame = self.locate(index)
        if self._open is None or self._open[0] != number:
            self.close()
            self._open = number, self._open_part(number)
        return self._open[1][frame]

    def close(self) -> None:
        if self._open is not None:
            self._open[1].close()
            self._open = None
