"""The job behind the Propagate action."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from napari_bptrans.errors import PromptError
from napari_bptrans.inference.predictor import Predictor
from napari_bptrans.masks.codec import decode_mask, encode_mask
from napari_bptrans.progress import Job, Progress, count
from napari_bptrans.project.records import State
from napari_bptrans.review.source_stack import SourceStack

NEIGHBOURLY = 250  # Reviewed frames up to this far apart are taken to show the same stretch.


@dataclass
class Propagated:
    """Filled as the job goes, so a cancelled one keeps what it has. All are a stack's indices."""

    origin: str = ""
    masks: dict[int, bytes] = field(default_factory=dict)
    confidences: dict[int, float] = field(default_factory=dict)

    @property
    def weakest(self) -> int:
        """Where a correction would help most."""
        return min(self.confidences, key=self.confidences.__getitem__)

    def __str__(self) -> str:
        if not self.masks:
            return "The polyp reached no other frame: those beside it are reviewed, or lose it."
        return (
            f"Propagated to {count(len(self.masks), 'frame')}, from {min(self.masks):,} to "
            f"{max(self.masks):,}. A correction would help most on frame {self.weakest:,}."
        )


class _Anchors(Mapping[int, np.ndarray]):
    """A stack's masks, read as they are needed. An unusable frame counts as empty."""

    def __init__(self, stack: SourceStack, indices: list[int]) -> None:
        self._stack, self._indices = stack, indices

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)

    def __getitem__(self, index: int) -> np.ndarray:
        record = self._stack.project.frames.record(self._stack.key(index))
        return (
            decode_mask(record.answer.mask) if record.answer and record.has_polyp else np.empty(0)
        )


def choose_anchors(
    frame_status: np.ndarray, index: int, chosen: range | None
) -> tuple[list[int], range]:
    """The frames to start from, and how far to go.

    They are the reviewed frames of a chosen range, or else those that chain up to ``index``.
    The frame at ``index`` joins them if it has a mask.
    """
    fixed = frame_status["state"] >= State.CORRECTED
    fixed[index] |= frame_status["polyp"][index] and not fixed[chosen or index].any()
    places = np.flatnonzero(fixed)
    if chosen:
        anchors, within = places[(places >= chosen.start) & (places < chosen.stop)], chosen
    else:
        chains = np.split(places, np.flatnonzero(np.diff(places) > NEIGHBOURLY) + 1)
        anchors = next(
            (c for c in chains if index in c and frame_status["polyp"][index]), places[:0]
        )
        beyond = np.setdiff1d(places, anchors)
        start = beyond[beyond < index].max(initial=-1) + 1
        within = range(start, beyond[beyond > index].min(initial=len(frame_status)))
    if not frame_status["polyp"][anchors].any():
        raise PromptError("There is no mask to propagate. Outline a polyp on this frame first.")
    return anchors.tolist(), within


def propagate_stack(
    stack: SourceStack,
    predictor: Predictor,
    anchors: list[int],
    within: range,
    propagated: Propagated,
) -> Job[Propagated]:
    yield from predictor.load_refiner_job()
    propagated.origin = f"propagated with {predictor.origin}"
    with stack.reader() as frames:
        for index, result in predictor.propagate_job(frames, _Anchors(stack, anchors), within):
            if result is not None:
                propagated.masks[index] = encode_mask(result.labels)
                propagated.confidences[index] = result.confidence
            yield Progress("Propagating", detail=f"frame {index:,}")
    return propagated
