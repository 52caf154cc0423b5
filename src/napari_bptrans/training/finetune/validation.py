"""Runs the active model and a fine-tuned one on the frames that judge between them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from napari_bptrans.inference.evaluation import detections
from napari_bptrans.inference.predictor import Predictor
from napari_bptrans.masks.appearance import near_copies, unit_vectors
from napari_bptrans.masks.codec import decode_mask, encode_mask
from napari_bptrans.masks.metrics import FrameScore, score_frame
from napari_bptrans.progress import Job, Progress
from napari_bptrans.sources.dataset import Example, find_pairs
from napari_bptrans.training.finetune.comparison import ScoredFrame
from napari_bptrans.training.finetune.frames import FrameExample, FrameReader, Kind, TrainingFrame
from napari_bptrans.training.finetune.holdout import Holdout
from napari_bptrans.training.finetune.sure_frames import SURELY_POLYP
from napari_bptrans.training.finetune.verdict import Part, Verdict, judge


class ValidationFrame(NamedTuple):
    """One of no ``part`` has no mask to go by, and only shows whether the models agree."""

    name: str
    example: Example
    part: Part | None
    kind: Kind


class Answer(NamedTuple):
    """A model's answer for a frame. The mask is encoded."""

    score: FrameScore
    confidence: float
    mask: bytes
    descriptor: bytes


def project_frames(
    holdout: Holdout, sure_polyps: Sequence[TrainingFrame], reader: FrameReader
) -> list[ValidationFrame]:
    parts = (
        (Part.SAME_VIDEOS, holdout.same_videos),
        (Part.OTHER_VIDEOS, holdout.other_videos),
        (Part.EARLIER_ROUNDS, holdout.earlier),
        (None, sure_polyps),
    )
    return [
        ValidationFrame(frame.name, FrameExample(reader, frame), part, frame.kind)
        for part, frames in parts
        for frame in frames
    ]


def dataset_frames(dataset: Path) -> list[ValidationFrame]:
    pairs = find_pairs(dataset)
    return [ValidationFrame(x.name.as_posix(), x, Part.DATASET, Kind.IMPORTED) for x in pairs]


def answers_of(predictor: Predictor, frames: Sequence[ValidationFrame]) -> Job[list[Answer]]:
    answers: list[Answer] = []
    for result, truth in detections(predictor, [frame.example for frame in frames]):
        score, mask = score_frame(result.labels, truth), encode_mask(result.labels)
        answers.append(Answer(score, result.confidence, mask, result.appearance.descriptor))
        yield Progress(f"Scoring {predictor.origin}", len(answers), len(frames))
    return answers


def verdict_on(
    frames: Sequence[ValidationFrame], old: Sequence[Answer], new: Sequence[Answer], against: str
) -> Verdict:
    scored: dict[Part, list[ScoredFrame]] = {part: [] for part in Part}
    agreements = []
    scenes = _scenes([answer.descriptor for answer in old]) if old else []
    for frame, before, after, scene in zip(frames, old, new, scenes, strict=True):
        if frame.part is not None:
            scored[frame.part].append(
                ScoredFrame(
                    frame.name,
                    before.score,
                    after.score,
                    scene,
                    is_reviewed=frame.kind != Kind.SURELY_EMPTY,
                    by_model=frame.kind == Kind.ACCEPTED,
                )
            )
        if before.confidence > SURELY_POLYP and after.score.has_mask:
            agreements.append(score_frame(decode_mask(after.mask), decode_mask(before.mask)).dice)
    return judge(scored, agreements, against)


def _scenes(descriptors: list[bytes]) -> list[int]:
    """A number for each frame, which near-copies share."""
    vectors = unit_vectors(descriptors)
    blocks = np.array_split(vectors, len(vectors) // 500 + 1)  # A validation set can be large.
    pairs = sparse.vstack([sparse.csr_array(near_copies(block, vectors)) for block in blocks])
    return sparse.csgraph.connected_components(pairs)[1].tolist()
