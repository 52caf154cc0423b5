"""What a project knows of a frame and of a source. All of it is immutable."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from napari_bptrans.errors import SourceError
from napari_bptrans.masks.codec import has_polyp
from napari_bptrans.sources.fingerprint import fingerprint
from napari_bptrans.sources.frames import Frames
from napari_bptrans.sources.opening import open_file

BY_HAND = "hand"
IMPORTED = "import"


class State(IntEnum):
    """The numbers are part of the project format. From CORRECTED up, it is human work."""

    UNSEEN = 0
    PREDICTED = 1
    PROPAGATED = 2
    CORRECTED = 3
    ACCEPTED = 4
    UNUSABLE = 5

    def __str__(self) -> str:
        return self.name.lower()


CONFIRMED = (State.CORRECTED, State.ACCEPTED)  # The only frames that training reads.


class FrameId(NamedTuple):
    """A frame of a project: its source's id, and its index in that source."""

    source: int
    frame: int


class Prediction(NamedTuple):
    """A model's answer for a frame. Masks and heat are encoded (`masks.codec`, `masks.logit_map`).

    ``expected_error`` is the error, 1 - Dice, that the model itself expects; ``sharpness`` and ``descriptor``
    are `masks.appearance`'s.
    """

    origin: str
    mask: bytes
    confidence: float
    expected_error: float
    sharpness: float
    descriptor: bytes
    logit_map: bytes | None


class ReviewRecord(NamedTuple):
    """A person's answer for a frame, or one propagated from it.

    An accepted prediction keeps its model as ``origin``.
    """

    state: State
    origin: str
    mask: bytes


class FrameRecord(NamedTuple):
    """Both answers for a frame. A review hides the prediction, and never replaces it."""

    key: FrameId
    prediction: Prediction | None = None
    review: ReviewRecord | None = None

    @property
    def answer(self) -> ReviewRecord | Prediction | None:
        return self.review or self.prediction

    @property
    def state(self) -> State:
        if self.review:
            return self.review.state
        return State.PREDICTED if self.prediction else State.UNSEEN

    @property
    def is_human(self) -> bool:
        return self.state >= State.CORRECTED

    @property
    def has_polyp(self) -> bool:
        if self.answer is None or self.state == State.UNUSABLE:
            return False
        return has_polyp(self.answer.mask)


@dataclass(frozen=True, slots=True)
class SourceRecord:
    """A file of a project, or an array that had none.

    Attributes
    ----------
    name
        Its path inside the input folder.
    stem
        Its name in exports, which no other source of the project shares.
    collection
        The input folder of a still; the stills of one collection browse as one stack.
    damage
        Why the file seems to hold more frames than could be read.
    """

    id: int
    path: Path | None
    name: str
    stem: str
    collection: str
    is_still: bool
    frames: int
    height: int
    width: int
    size: int
    fingerprint: str
    damage: str

    def title(self, frame: int) -> str:
        return self.name if self.is_still else f"{self.name}, frame {frame:,}"

    def changed(self) -> SourceError:
        return SourceError(
            f"{self.path} has changed since it was labelled, so its masks may no longer fit. "
            "Put the original back, or rename this file to label it as a new source."
        )

    def check_unchanged(self) -> None:
        """Refuse a file that is not the one that the masks were made on."""
        if self.path and self.path.is_file() and fingerprint(self.path) != self.fingerprint:
            raise self.changed()

    def open(self) -> Frames:
        if self.path is None:
            raise SourceError(
                f"{self.name} came from a layer with no file. Add that layer to napari again."
            )
        if not self.path.is_file():
            raise SourceError(
                f"{self.path} is missing. If it moved, open or segment it from its new place "
                "with this project, and its masks will follow."
            )
        self.check_unchanged()
        return open_file(self.path)
