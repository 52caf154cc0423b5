"""The job behind the Propagate action."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from napari_bptrans.errors import PromptError
from napari_bptrans.inference.predictor import Predictor
from napari_bptrans.masks.codec import decode_mask, encode_mask
from napari_bptrans.progress import Job, Progress, count
from napari_bptrans.project.records import State
from napari_bptrans.review.editor import Editor
from napari_bptrans.review.source_stack import SourceStack

_CHAIN_SECONDS = 10  # Reviewed frames up to this far apart are taken to show the same stretch.


@dataclass
class Propagated:
    """How sure Propagate is of each frame that it reached, by the frame's index."""

    confidences: dict[int, float] = field(default_factory=dict, repr=False)

    @property
    def frames(self) -> list[int]:
        return sorted(self.confidences)

    @property
    def weakest(self) -> int:
        """Where a correction would help most."""
        return min(self.confidences, key=self.confidences.__getitem__)

    def __repr__(self) -> str:
        return f"<{self}>"

    def __str__(self) -> str:
        if not (frames := self.frames):
            return "The polyp reached no other frame: those beside it are reviewed, or lose it."
        return (
            f"Propagated to {count(len(frames), 'frame')}, from {frames[0]:,} to "
            f"{frames[-1]:,}. A correction would help most on frame {self.weakest:,}."
        )


class _ReferenceMasks(Mapping[int, np.ndarray]):
    """A stack's masks, read as they are needed. An unusable frame counts as empty."""

    def __init__(self, stack: SourceStack, indices: list[int]) -> None:
        self._stack, self._indices = stack, indices

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)

    def __getitem__(self, index: int) -> np.ndarray:
        record = self._stack.project.frames.record(self._stack.key(index))
        return decode_mask(record.mask) if record.has_polyp else np.empty(0)


def choose_references(
    status: np.ndarray, times: np.ndarray, index: int, chosen: range | None
) -> tuple[list[int], range]:
    """The frames to start from, and how far to go.

    They are the reviewed frames of a chosen range, or else those that chain up to ``index``.
    The frame at ``index`` joins them if it has a mask.
    """
    is_fixed = status["state"] >= State.CORRECTED
    if status["polyp"][index] and not is_fixed[chosen or index].any():
        is_fixed[index] = True
    fixed = np.flatnonzero(is_fixed)
    references, within = fixed[:0], range(0)
    if chosen:
        references, within = fixed[(fixed >= chosen.start) & (fixed < chosen.stop)], chosen
    elif status["polyp"][index]:
        chains = np.split(fixed, np.flatnonzero(np.abs(np.diff(times[fixed])) > _CHAIN_SECONDS) + 1)
        references = next(chain for chain in chains if index in chain)
        beyond = np.setdiff1d(fixed, references)
        start = beyond[beyond < index].max(initial=-1) + 1
        within = range(start, beyond[beyond > index].min(initial=len(status)))
    if not status["polyp"][references].any():
        raise PromptError("There is no mask to propagate. Outline a polyp on this frame first.")
    return references.tolist(), within


def propagate_stack(
    stack: SourceStack,
    editor: Editor,
    loading: Job[Predictor],
    index: int,
    chosen: range | None = None,
) -> Job[Propagated]:
    """Carry the mask at ``index`` to the frames around it. A cancelled job keeps what it has."""
    stack.refresh()
    references, within = choose_references(stack.frame_status, stack.times, index, chosen)
    predictor = yield from loading
    yield from predictor.load_refiner_job()
    masks, propagated = {}, Propagated()
    try:
        with stack.reader() as frames:
            steps = predictor.propagate_job(frames, _ReferenceMasks(stack, references), within)
            for reached, result in steps:
                if result is not None:
                    masks[stack.key(reached)] = encode_mask(result.labels)
                    propagated.confidences[reached] = result.confidence
                yield Progress("Propagating", detail=f"frame {reached:,}")
    finally:
        editor.put_propagated(masks, f"propagated with {predictor.origin}")
    return propagated
