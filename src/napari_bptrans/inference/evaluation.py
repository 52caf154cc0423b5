"""Scores a predictor on labelled frames, each at its own size."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from napari_bptrans.inference.predictor import Predictor
from napari_bptrans.masks.metrics import FrameScore, score_frame
from napari_bptrans.progress import Job, Progress
from napari_bptrans.sources.dataset import Example


def evaluate(predictor: Predictor, examples: Sequence[Example]) -> Job[list[FrameScore]]:
    truths: deque[np.ndarray] = deque()

    def images() -> Iterator[np.ndarray]:
        for example in examples:
            image, truth = example.read()
            truths.append(truth)
            yield image

    scores = []
    for result in predictor.segment_many(images()):
        scores.append(score_frame(result.labels, truths.popleft()))
        yield Progress(f"Evaluating on {predictor.device}", len(scores), len(examples))
    return scores
