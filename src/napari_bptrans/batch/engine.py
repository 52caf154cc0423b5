"""From frames of sources to predictions that are ready to store. It never touches the project."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from napari_bptrans.errors import SourceError
from napari_bptrans.inference.predictor import Predictor
from napari_bptrans.inference.result import Detection
from napari_bptrans.inference.settings import OperatingPoint
from napari_bptrans.masks.codec import encode_mask, has_polyp
from napari_bptrans.masks.logit_map import LogitMap
from napari_bptrans.project.records import FrameId, Prediction
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.sources.frames import Frames


class FrameChunk(NamedTuple):
    """Some frames of one source, in rising order."""

    source: SourceRecord
    frames: Sequence[int]


class FrameResult(NamedTuple):
    """A frame's prediction, or the reason why it has none."""

    key: FrameId
    answer: Prediction | str


class Engine(Protocol):
    """Predicts frames, here or elsewhere. ``where`` is shown."""

    @property
    def operating_point(self) -> OperatingPoint: ...

    @property
    def where(self) -> str: ...

    def predict(self, chunks: Iterable[FrameChunk]) -> Generator[FrameResult | None]:
        """One outcome for each frame, in any order; None while it waits, so that Cancel works."""
        ...


@dataclass(frozen=True)
class LocalEngine:
    predictor: Predictor
    open_source: Callable[[SourceRecord], Frames] = SourceRecord.open

    @property
    def operating_point(self) -> OperatingPoint:
        return self.predictor.operating_point

    @property
    def where(self) -> str:
        return self.predictor.device

    def predict(self, chunks: Iterable[FrameChunk]) -> Generator[FrameResult]:
        """One stream over all pieces, so that stills fill batches as a clip's frames do."""
        keys: deque[FrameId] = deque()
        failures: deque[FrameResult] = deque()

        def frames() -> Iterator[np.ndarray]:
            for source, indices in chunks:
                for index, frame in self._read(source, indices):
                    if isinstance(frame, str):
                        failures.append(FrameResult(FrameId(source.id, index), frame))
                    else:
                        keys.append(FrameId(source.id, index))
                        yield frame

        for result in self.predictor.segment_many(frames()):
            yield FrameResult(keys.popleft(), _prediction(result, self.predictor.origin))
        yield from failures

    def _read(
        self, source: SourceRecord, indices: Sequence[int]
    ) -> Iterator[tuple[int, np.ndarray | str]]:
        try:
            frames = self.open_source(source)
        except SourceError as error:
            message = str(error)
            yield from ((index, message) for index in indices)
            return
        with frames:
            for index in indices:
                try:
                    yield index, frames[index]
                except SourceError as error:
                    yield index, str(error)


def expected_error(confidence: float, outlined: LogitMap | None) -> float:
    """The 1 - Dice to expect of a mask that is drawn from a map, or of no mask."""
    return confidence if outlined is None else 1 - confidence * outlined.expected_dice()


def _prediction(result: Detection, origin: str) -> Prediction:
    mask, evidence = encode_mask(result.labels), result.evidence_map
    return Prediction(
        origin=origin,
        mask=mask,
        confidence=result.confidence,
        expected_error=expected_error(result.confidence, evidence if has_polyp(mask) else None),
        sharpness=result.appearance.sharpness,
        descriptor=result.appearance.descriptor,
        logit_map=evidence.encode(),
    )
