"""A frame of a project that Fine-tune uses, and its pixels, which are read when they are needed."""

import functools
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import PurePosixPath

import numpy as np

from napari_bptrans.masks.codec import decode_mask
from napari_bptrans.project.records import FrameId
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.training.data.examples import shrink

_CACHED_FRAMES = 384  # About 400 MB, however many frames the project has.


class Kind(Enum):
    """What is known of a frame, and on whose word."""

    CORRECTED = auto()  # A person drew its polyp here.
    IMPORTED = auto()  # A person drew it elsewhere.
    ACCEPTED = auto()  # A person confirmed a model's outline.
    REJECTED = auto()  # A model drew on it, and a person said "no polyp".
    CLEAR = auto()  # A person said "no polyp".
    SURELY_EMPTY = auto()  # Nobody has looked, and the model is sure of no polyp.
    SURELY_POLYP = auto()  # Nobody has looked, and the model is sure of a polyp.

    @property
    def is_outlined(self) -> bool:
        return self in (Kind.CORRECTED, Kind.IMPORTED, Kind.ACCEPTED)


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class TrainingFrame:
    """``scenes`` is how much the frame adds: 1 on its own, and less as one of a long run.

    ``review`` is the row that holds its outline, which later edits leave as it is.
    """

    source: SourceRecord
    frame: int
    seconds: float
    kind: Kind
    scenes: float = 1.0
    review: int | None = None

    @property
    def key(self) -> FrameId:
        return FrameId(self.source.id, self.frame)

    @property
    def name(self) -> str:
        return self.source.title(self.frame)

    @property
    def identity(self) -> str:
        """Names the frame by content, since a file's name may be a patient's."""
        return f"{self.source.fingerprint[:12]}:{self.frame}"

    @property
    def group(self) -> str:
        """A clip with all its copies, or a subfolder of stills."""
        if self.source.is_still:
            return str(PurePosixPath(self.source.collection, self.source.name).parent)
        return self.source.fingerprint


class FrameReader:
    """Reads frames and their masks, shrunk, and keeps the latest."""

    def __init__(self, project: ProjectStore) -> None:
        self._project = project
        self.read = functools.lru_cache(_CACHED_FRAMES)(self._read)

    def _read(self, frame: TrainingFrame) -> tuple[np.ndarray, np.ndarray]:
        with self._project.sources.open(frame.source) as frames:
            image = frames[frame.frame]
        if frame.review is None:
            return shrink(image, np.zeros(image.shape[:2], bool))
        stored = self._project.reviews.mask(frame.review)
        return shrink(image, decode_mask(self._project.frames.record(frame.key).checked(stored)))


@dataclass(frozen=True)
class FrameExample:
    reader: FrameReader
    frame: TrainingFrame

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        return self.reader.read(self.frame)
