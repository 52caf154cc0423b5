"""TIFF images and stacks."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from napari_bptrans.errors import SourceError
from napari_bptrans.sources.frames import Frames
from napari_bptrans.sources.pixels import check_size, is_sideways, upright
from napari_bptrans.sources.stills import decoding, plain_pixels

_PLAIN = (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)


class TiffStack(Frames):
    """A frame a page, or a frame every three pages where ImageJ or OME stores colour so."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with decoding(path):
            self._file = tifffile.TiffFile(path)
            try:
                self._channels, self._count = self._layout()
                self._orientation = int(self._pages[0].keyframe.tags.valueof("Orientation", 1))
            except Exception:
                self.close()
                raise
        self.is_still = self._count == 1
        self.is_min_white = self._pages[0].keyframe.photometric == tifffile.PHOTOMETRIC.MINISWHITE

    def _layout(self) -> tuple[int, int]:
        series = self._file.series[0]
        sizes = dict(zip(series.axes, series.shape, strict=True))
        channels = sizes.get("C", 1) if "C" not in series.keyframe.axes else 1
        if channels > 1 and not (channels == 3 and series.axes.endswith("CYX")):
            raise SourceError(
                f"{self.path} has axes {series.axes} with {channels} channels, so its colours "
                "are ambiguous. Save it as RGB."
            )
        if series.is_truncated or len(series) * math.prod(series.keyframe.shape) < series.size:
            raise SourceError(
                f"{self.path} does not list all of its pages. Save it as BigTIFF or OME-TIFF."
            )
        # Each of several series is more frames, but a smaller copy of a page is a preview.
        self._pages: list[Any] = [
            page for part in self._file.series if not part.keyframe.is_reduced for page in part
        ]
        self._pages.sort(key=lambda page: page.index)
        if len({(p.keyframe.imagelength, p.keyframe.imagewidth) for p in self._pages}) > 1:
            raise SourceError(f"The pages of {self.path} differ in size. Save one image a file.")
        count = len(self._pages) // channels
        check_size(self.path, series.keyframe.imagelength, series.keyframe.imagewidth, count)
        return channels, count

    def __len__(self) -> int:
        return self._count

    def frame_shape(self) -> tuple[int, int]:
        shape = self._pages[0].keyframe.imagelength, self._pages[0].keyframe.imagewidth
        return shape[::-1] if is_sideways(self._orientation) else shape

    def _read(self, index: int) -> np.ndarray:
        pages = self._pages[index * self._channels : (index + 1) * self._channels]
        layout = pages[0].keyframe
        if layout.photometric not in _PLAIN:
            with Image.open(self.path) as image:  # Pillow knows inks and palettes, and turns it.
                image.seek(pages[0].index)
                return plain_pixels(image)
        planes = [page.asarray() for page in pages]
        pixels = np.dstack(planes) if len(planes) > 1 else planes[0]
        if layout.axes.startswith("S"):
            pixels = np.moveaxis(pixels, 0, -1)
        return upright(pixels, self._orientation)

    def values(self, index: int) -> np.ndarray:
        """A page's own values and channels, which a mask needs."""
        with self._lock, decoding(self.path):
            if self.is_min_white:  # `_read` would invert them, as a viewer does.
                return upright(self._pages[index].asarray(), self._orientation)
            return self._read(index)

    def close(self) -> None:
        self._file.close()
