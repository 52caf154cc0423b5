"""A frame of an export, as the writer of each format gets it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from napari_bptrans.exchange.authorship import Authorship
from napari_bptrans.exchange.names import ExportedStill, export_stem
from napari_bptrans.masks.box import Box
from napari_bptrans.masks.codec import decode_mask
from napari_bptrans.masks.polyps import each_polyp
from napari_bptrans.project.records import FrameRecord
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.review.lesions import LesionRecord

type ExportedFrames = Iterator[ExportedFrame]
# From a file's name in the export and its `subject`, or "", to the path at which to write it.
type Place = Callable[[str, str], Path]


@dataclass(frozen=True)
class ExportedFrame:
    """All that can fail has been read. ``pixels`` are there only if the frames are exported."""

    source: SourceRecord
    record: FrameRecord
    mask: bytes
    split: str
    seconds: float | None
    pixels: np.ndarray | None
    lesions: Mapping[int, LesionRecord]  # By label.
    still: ExportedStill | None = None

    @property
    def index(self) -> int:
        return self.record.key.frame

    @property
    def subject(self) -> str:
        return subject(self.source, self.index)

    @cached_property
    def stem(self) -> str:
        stem = export_stem(self.source)
        if self.still:
            return f"{stem}/{self.still.stem}"
        return stem if self.source.is_still else f"{stem}/{self.index:06d}"

    @cached_property
    def labels(self) -> np.ndarray:
        return decode_mask(self.mask)

    def polyps(self) -> list[tuple[int, Box, np.ndarray]]:
        return list(each_polyp(self.labels)) if self.record.has_polyp else []

    def metadata(self) -> dict[str, object]:
        """The fields of a frame in COCO and CSV."""
        metadata = {
            "source": self.source.unique_name,
            "frame": self.index,
            "time": None if self.seconds is None else round(self.seconds, 4),
            **Authorship.of(self.record).fields(),
        }
        return metadata | {"split": self.split} if self.split else metadata

    def lesion_fields(self, label: int) -> dict[str, object]:
        """The fields of a polyp's lesion in COCO and CSV."""
        if (lesion := self.lesions.get(label)) is None:  # In a project that cannot be written to.
            return {"lesion_id": None}
        judged = {"lesion_state": lesion.state, "lesion_reviewer": lesion.reviewer}
        return {"lesion_id": lesion.id, **judged, **lesion.facts}

    def folder(self, name: str) -> str:
        """A folder of the dataset that the frame is in."""
        return f"{self.split}/{name}" if self.split else name

    def write_frame(self, place: Place, folder: str) -> Path:
        """As bare pixels, so that no tag of the original, such as a patient's name, goes along."""
        assert self.pixels is not None
        path = place(f"{folder}/{self.stem}.png", self.subject)
        Image.fromarray(self.pixels).save(path, compress_level=1)
        return path


def subject(source: SourceRecord, index: int | None = None) -> str:
    """What a file is of: a source or one frame, by content, since names change."""
    return source.fingerprint if index is None else f"{source.fingerprint}:{index}"
