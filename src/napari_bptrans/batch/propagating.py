"""The job behind the Propagate action."""

import itertools
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from napari_bptrans.batch.adaptation import LEARNT_FRAMES, learn_polyp
from napari_bptrans.errors import PromptError
from napari_bptrans.inference.predictor import Predictor
from napari_bptrans.inference.propagation import Propagation
from napari_bptrans.inference.result import Result
from napari_bptrans.masks.codec import decode_mask, encode_mask
from napari_bptrans.progress import Job, Progress, count
from napari_bptrans.project.lesion_table import REJECTED
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.review.editor import Editor, Step
from napari_bptrans.review.lesion_linking import update_lesions
from napari_bptrans.review.lesions import stored_lesions
from napari_bptrans.review.source_stack import SourceStack
from napari_bptrans.training.data.examples import evenly_spaced

_CHAIN_SECONDS = 10  # Reviewed frames up to this far apart are taken to show the same stretch.
_PREVIEW_FRAMES = 3  # On each side.
_SAVE_SECONDS = 0.5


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
        return _labels(self._stack, index)


def _labels(stack: SourceStack, index: int) -> np.ndarray:
    record = stack.project.frames.record(stack.key(index))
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
    """Carry the mask at ``index`` over its lesion, or a chosen range. Masks are saved as they come.

    The nearest frames get a first mask from the model as it is, while its copy learns.
    """
    stack.refresh()
    status = stack.frame_status
    references, within = choose_references(status, stack.times, index, chosen)
    is_outlined = status["polyp"] & (status["state"] >= State.CORRECTED)
    start = min((i for i in references if status["polyp"][i]), key=lambda i: abs(i - index))
    predictor = yield from loading
    saver = _Saver(stack, editor, start, f"propagated with {predictor.origin}")
    with stack.reader() as frames:
        masks = _ReferenceMasks(stack, references)
        unlearnt = Propagation(predictor.segment, frames, masks)
        for way in (1, -1):
            nearest = range(start + way, start + way * (_PREVIEW_FRAMES + 1), way)
            free = itertools.takewhile(lambda i: i in within and i not in references, nearest)
            yield from saver.save(unlearnt.along(start, list(free)))

        lesion = [] if chosen else (yield from _lesion_frames(stack, start))
        outlined = sorted({start, *(i for i in (*references, *lesion) if is_outlined[i])})
        adapted = yield from learn_polyp(
            predictor, frames, masks, _to_learn(status, outlined, start)
        )
        propagation = Propagation(adapted.segment, frames, masks)
        reached = yield from saver.save(propagation.through(within))
        left = [i for i in lesion if i not in reached and status["state"][i] < State.CORRECTED]
        for visits in ([i for i in left if i > start], [i for i in reversed(left) if i < start]):
            yield from saver.save(propagation.along(start, visits, patience=math.inf))
    return saver.result()


def _lesion_frames(stack: SourceStack, index: int) -> Job[list[int]]:
    """The indices of every visit to the lesions on one frame."""
    source, key = stack.source(index), stack.key(index)
    yield from update_lesions(stack.project, [source.id])
    lesions = [x for x in stored_lesions(stack.project, source) if key.frame in x.frames]
    frames = {frame for x in lesions if x.state != REJECTED for frame in x.frames}
    return [frame + index - key.frame for frame in sorted(frames)]


def _to_learn(status: np.ndarray, outlined: list[int], start: int) -> list[int]:
    """The start, and corrections from all over. An accepted prediction would teach nothing new."""
    corrected = [i for i in outlined if i != start and status["state"][i] == State.CORRECTED]
    return [start, *evenly_spaced(corrected, LEARNT_FRAMES - 1)]


class _Saver:
    """Saves a job's masks every so often, all as one undo."""

    def __init__(self, stack: SourceStack, editor: Editor, start: int, origin: str) -> None:
        self._confidences: dict[int, float] = {}
        self._stack, self._editor, self._origin = stack, editor, origin
        self._step: Step | None = None
        self._is_undone = False
        source, self._drawn = stack.source(start), set(np.unique(_labels(stack, start)).tolist())
        hidden = stack.project.sightings.hidden_labels(source.id)
        self._rejected = {FrameId(source.id, frame): list(x) for frame, x in hidden.items()}

    def save(self, steps: Iterator[tuple[int, Result | None]]) -> Job[set[int]]:
        """Returns the indices that got a mask. A cancelled job keeps what it has."""
        reached, saved = set(), time.monotonic()
        waiting: dict[FrameId, bytes] = {}
        try:
            for index, result in steps:
                if result is not None:
                    reached.add(index)
                    waiting[self._stack.key(index)] = encode_mask(
                        self._without_rejected(index, result.labels)
                    )
                    self._confidences[index] = result.confidence
                if time.monotonic() - saved > _SAVE_SECONDS:
                    self._write(waiting)
                    waiting, saved = {}, time.monotonic()
                if self._is_undone:
                    raise PromptError("Propagate was undone, so it has stopped.")
                yield Progress("Propagating", detail=f"frame {index:,}")
        finally:
            self._write(waiting)
        return reached

    def _without_rejected(self, index: int, labels: np.ndarray) -> np.ndarray:
        """The model's other polyps come along, but not those that a person has rejected."""
        key = self._stack.key(index)
        if key not in self._rejected:
            return labels
        record = self._stack.project.frames.record(key)
        if record.prediction is None:
            return labels
        predicted = decode_mask(record.checked(record.prediction.mask))
        touching = set(np.unique(labels[np.isin(predicted, self._rejected[key])]).tolist())
        return np.where(np.isin(labels, list(touching - self._drawn)), 0, labels)

    def _write(self, masks: Mapping[FrameId, bytes]) -> None:
        if not masks or self._is_undone:
            return
        if self._step and self._step.changes:
            self._is_undone = not self._editor.add_propagated(self._step, masks, self._origin)
        else:
            self._step = self._editor.put_propagated(masks, self._origin)

    def result(self) -> Propagated:
        """Less the frames that a person has changed in the meantime."""
        self._stack.refresh()
        is_propagated = self._stack.frame_status["state"] == State.PROPAGATED
        return Propagated({i: sure for i, sure in self._confidences.items() if is_propagated[i]})
