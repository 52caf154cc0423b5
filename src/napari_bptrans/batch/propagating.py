"""The job behind the Propagate action."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from napari_bptrans.errors import PromptError
from napari_bptrans.inference.predictor import Segmenter
from napari_bptrans.masks.codec import decode_mask, encode_mask
from napari_bptrans.progress import Job, Progress, count
from napari_bptrans.project.records import State
from napari_bptrans.review.source_stack import Reel

NEIGHBOURLY = 250  # Reviewed frames up to this far apart are taken to show the same stretch.


@dataclass
class Carried:
    """Filled as the job goes, so a cancelled one keeps what it has. All are a reel's indices."""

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
    """A reel's masks, read as they are needed. An unusable frame counts as empty."""

    def __init__(self, reel: Reel, indices: list[int]) -> None:
        self._reel, self._indices = reel, indices

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)

    def __getitem__(self, index: int) -> np.ndarray:
        record = self._reel.project.frames.record(self._reel.key(index))
        return (
            decode_mask(record.answer.mask) if record.answer and record.has_polyp else np.empty(0)
        )


def choose_anchors(glance: np.ndarray, index: int, chosen: range | None) -> tuple[list[int], range]:
    """The frames to start from, and how far to go.

    They are the reviewed frames of a chosen range, or else those that chain up to ``index``.
    The frame at ``index`` joins them if it has a mask.
    """
    fixed = glance["state"] >= State.CORRECTED
    fixed[index] |= glance["polyp"][index] and not fixed[chosen or index].any()
    places = np.flatnonzero(fixed)
    if chosen:
        anchors, within = places[(places >= chosen.start) & (places < chosen.stop)], chosen
    else:
        chains = np.split(places, np.flatnonzero(np.diff(places) > NEIGHBOURLY) + 1)
        anchors = next((c for c in chains if index in c and glance["polyp"][index]), places[:0])
        beyond = np.setdiff1d(places, anchors)
        start = beyond[beyond < index].max(initial=-1) + 1
        within = range(start, beyond[beyond > index].min(initial=len(glance)))
    if not glance["polyp"][anchors].any():
        raise PromptError("There is no mask to propagate. Outline a polyp on this frame first.")
    return anchors.tolist(), within


def propagate_reel(
    reel: Reel, segmenter: Segmenter, anchors: list[int], within: range, carried: Carried
) -> Job[Carried]:
    yield from segmenter.loading_refiner()
    carried.origin = f"propagated with {segmenter.origin}"
    with reel.reader() as frames:
        for index, result in segmenter.propagating(frames, _Anchors(reel, anchors), within):
            if result is not None:
                carried.masks[index] = encode_mask(result.labels)
                carried.confidences[index] = result.confidence
            yield Progress("Propagating", detail=f"frame {index:,}")
    return carried
