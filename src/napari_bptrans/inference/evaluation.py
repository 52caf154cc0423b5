"""Scores a predictor on labelled frames, each at its own size, alone or as clips."""

import functools
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from napari_bptrans.inference.deciding import Evidence, decide, find_shots
from napari_bptrans.inference.predictor import Predictor
from napari_bptrans.inference.result import Detection
from napari_bptrans.inference.settings import OperatingPoint
from napari_bptrans.inference.steadying import CACHED_MAPS, choose_guides, steadied
from napari_bptrans.masks.clip_metrics import ClipScore, ClipScorer
from napari_bptrans.masks.codec import decode_mask, encode_mask
from napari_bptrans.masks.cuts import as_rows
from napari_bptrans.masks.logit_map import LogitMap
from napari_bptrans.masks.metrics import FrameScore, score_frame
from napari_bptrans.masks.outlining import outline_polyps
from napari_bptrans.progress import Job, Progress
from napari_bptrans.sources.dataset import Example, Pair
from napari_bptrans.sources.files import natural_order


class SeenFrame(NamedTuple):
    """The evidence that a project would store of a frame, and its encoded true mask."""

    confidence: float
    descriptor: bytes
    logit_map: bytes
    truth: bytes


def evaluate(predictor: Predictor, examples: Sequence[Example]) -> Job[list[FrameScore]]:
    scores = []
    for result, truth in detections(predictor, examples):
        scores.append(score_frame(result.labels, truth))
        yield Progress(f"Evaluating on {predictor.device}", len(scores), len(examples))
    return scores


def group_clips(pairs: Sequence[Pair]) -> list[list[Pair]]:
    """The pairs of each subfolder, in natural order."""
    clips = defaultdict(list)
    for pair in sorted(pairs, key=lambda pair: natural_order(pair.name)):
        clips[pair.group].append(pair)
    return list(clips.values())


def evaluate_clips(
    predictor: Predictor, clips: Sequence[Sequence[Example]], rate: float
) -> Job[tuple[list[FrameScore], list[ClipScore]]]:
    """Each clip is decided over time, as a video of ``rate`` frames a second."""
    frame_scores: list[FrameScore] = []
    clip_scores, total = [], sum(map(len, clips))
    for clip in clips:
        seen = []
        for frame in see_frames(predictor, clip):
            seen.append(frame)
            done = len(frame_scores) + len(seen)
            yield Progress(f"Evaluating on {predictor.device}", done, total)
        of_frames, of_clip = score_clip(seen, rate, predictor.operating_point)
        frame_scores += of_frames
        clip_scores.append(of_clip)
    return frame_scores, clip_scores


def see_frames(predictor: Predictor, examples: Sequence[Example]) -> Iterator[SeenFrame]:
    for result, truth in detections(predictor, examples):
        logit_map = result.evidence_map.encode()
        descriptor = result.appearance.descriptor
        yield SeenFrame(result.confidence, descriptor, logit_map, encode_mask(truth > 0))


def score_clip(
    seen: Sequence[SeenFrame], rate: float, point: OperatingPoint, *, alone: bool = False
) -> tuple[list[FrameScore], ClipScore]:
    """``alone`` judges each frame by itself, for comparison."""
    frame_scores, scorer = [], ClipScorer(rate)
    maps = _maps_alone(seen, point) if alone else _maps_over_time(seen, rate, point)
    for frame, logit_map in zip(seen, maps, strict=True):
        truth = decode_mask(frame.truth)
        shape = truth.shape[0], truth.shape[1]
        labels = outline_polyps(logit_map, shape) if logit_map else np.zeros_like(truth)
        frame_scores.append(score_frame(labels, truth))
        scorer.add(labels, truth)
    return frame_scores, scorer.score({i: frame.descriptor for i, frame in enumerate(seen)})


def _maps_alone(seen: Sequence[SeenFrame], point: OperatingPoint) -> Iterator[LogitMap | None]:
    for frame in seen:
        yield LogitMap.decode(frame.logit_map) if frame.confidence >= point.threshold else None


def _maps_over_time(
    seen: Sequence[SeenFrame], rate: float, point: OperatingPoint
) -> Iterator[LogitMap | None]:
    """The map that each frame's mask is drawn from, or None where it gets no mask."""
    evidence = Evidence(
        frames=np.arange(len(seen)),
        seconds=np.arange(len(seen)) / rate,
        confidences=np.array([frame.confidence for frame in seen]),
        descriptors=as_rows(b"".join(frame.descriptor for frame in seen)),
        reviews=np.zeros(len(seen), int),
    )
    shots = find_shots(evidence)
    guides = choose_guides(evidence, shots, point.own_threshold)

    @functools.lru_cache(CACHED_MAPS)
    def logit_map_of(index: int) -> LogitMap:
        return LogitMap.decode(seen[index].logit_map)

    for index, is_drawn in enumerate(decide(evidence, shots, point.threshold)):
        if is_drawn:
            is_weak = seen[index].confidence < point.own_threshold
            steady = steadied(index, guides[index], logit_map_of, is_weak=is_weak)
            yield steady or logit_map_of(index)
        else:
            yield None


def detections(
    predictor: Predictor, examples: Sequence[Example]
) -> Iterator[tuple[Detection, np.ndarray]]:
    truths: deque[np.ndarray] = deque()

    def images() -> Iterator[np.ndarray]:
        for example in examples:
            image, truth = example.read()
            truths.append(truth)
            yield image

    return ((result, truths.popleft()) for result in predictor.segment_many(images()))
