"""The frames of an export, one at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from napari_bptrans.masks.box import Box
from napari_bptrans.masks.codec import decode_mask
from napari_bptrans.masks.polyps import each_polyp
from napari_bptrans.project.records import FrameRecord, SourceRecord
from napari_bptrans.sources.frames import Frames


@dataclass(frozen=True)
class ExportedFrame:
    """A frame with a result. ``reader`` is open if pixels or times are wanted, and can be had."""

    source: SourceRecord
    record: FrameRecord
    split: str
    reader: Frames | None
    is_namesake: bool  # An earlier source has the same name.

    @property
    def index(self) -> int:
        return self.record.key.frame

    @property
    def stem(self) -> str:
        return self.source.stem if self.source.is_still else f"{self.source.stem}/{self.index:06d}"

    @property
    def mask(self) -> bytes:
        assert self.record.answer is not None
        return self.record.answer.mask

    @cached_property
    def labels(self) -> np.ndarray:
        return decode_mask(self.mask)

    def polyps(self) -> list[tuple[int, Box, np.ndarray]]:
        return list(each_polyp(self.labels)) if self.record.has_polyp else []

    def metadata(self) -> dict[str, object]:
        """The fields of a frame in COCO and CSV."""
        assert self.record.answer is not None
        seconds = self.reader.seconds(self.index) if self.reader else None
        prediction = self.record.prediction
        metadata = {
            "source": self.source.name,
            "frame": self.index,
            "time": None if seconds is None else round(seconds, 4),
            "state": str(self.record.state),
            "model": self.record.answer.origin,
            "confidence": round(prediction.confidence, 4) if prediction else None,
        }
        return metadata | {"split": self.split} if self.split else metadata

    def write_frame(self, folder: Path) -> None:
        """As bare pixels, so that no tag of the original, such as a patient's name, goes along."""
        assert self.reader is not None
        path = with_parent(folder / f"{self.stem}.png")
        Image.fromarray(self.reader[self.index]).save(path, compress_level=1)


ExportedFrames = Iterator[ExportedFrame]


def with_parent(path: Path) -> Path:
    """The path, once its folder exists."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
