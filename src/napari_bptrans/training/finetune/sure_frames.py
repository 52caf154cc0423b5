"""Unreviewed frames that the model is sure of. They are used in memory, and never stored.

Empty ones keep a fine-tuned model silent. One that hides a missed polyp would teach the miss, so
a frame must pass every test here.
"""

import heapq
import itertools
import zlib
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

import numpy as np
from scipy import ndimage

from napari_bptrans.inference.predictor import Predictor
from napari_bptrans.masks.appearance import appearance_of, unit_vectors
from napari_bptrans.masks.view import field_of_view
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.records import State
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.episodes import is_within
from napari_bptrans.training.finetune.frames import FrameReader, Kind, TrainingFrame

_EMPTY_FRAMES, _POLYP_FRAMES = 96, 16
_SURELY_EMPTY, _POSSIBLE, SURELY_POLYP = 0.15, 0.3, 0.95  # Confidences.
_NEAR_SECONDS = 2.0  # A polyp that was seen this recently may still be in view.
_NEAR_FRAMES = 2  # So may one this many frames or files away, however slow the video.
_LOOKS_ALIKE = 0.8  # The correlation of two descriptors.
_COMPARED_FRAMES = 200


def sure_frames(project: ProjectStore) -> Job[list[TrainingFrame]]:
    """A sample of each kind by the stored predictions, spread evenly over videos and folders."""
    kinds = {Kind.SURELY_EMPTY: _EMPTY_FRAMES, Kind.SURELY_POLYP: _POLYP_FRAMES}
    ranked: dict[Kind, list[tuple[float, TrainingFrame]]] = {kind: [] for kind in kinds}
    for sources in _sequences(project):
        yield Progress("Looking for unreviewed frames with no polyp")
        status = np.concatenate([project.frames.frame_status(source.id) for source in sources])
        if not len(status):
            continue
        by_id = {source.id: source for source in sources}
        seconds = project.sources.times(sources[0])[status["frame"]]
        is_waiting = (status["state"] == State.PREDICTED) & (status["sharpness"] > 0)
        is_waiting &= ~status["to_correct"]
        is_near = _near_a_polyp(status, None if sources[0].is_still else seconds)
        candidates = {
            Kind.SURELY_EMPTY: ~is_near & (status["confidence"] < _SURELY_EMPTY),
            Kind.SURELY_POLYP: status["polyp"] & (status["confidence"] > SURELY_POLYP),
        }
        random = np.random.default_rng(zlib.crc32(sources[0].fingerprint.encode()))
        for kind, most in kinds.items():
            rows = random.permutation(np.flatnonzero(candidates[kind] & is_waiting))[:most]
            for rank, row in enumerate(rows):
                source, index = by_id[status["source"][row]], int(status["frame"][row])
                frame = TrainingFrame(source=source, frame=index, seconds=seconds[row], kind=kind)
                ranked[kind].append((rank + random.random(), frame))
            ranked[kind] = heapq.nsmallest(most, ranked[kind], key=lambda entry: entry[0])
    return [frame for entries in ranked.values() for _, frame in entries]


def _sequences(project: ProjectStore) -> Iterator[list[SourceRecord]]:
    """Each video, and the stills of each folder in order, since they may be a video's frames."""

    def sequence_of(source: SourceRecord) -> object:
        return (source.collection, PurePosixPath(source.name).parent) if source.is_still else source

    at_hand = filter(project.sources.is_available, project.sources)
    return (list(sources) for _, sources in itertools.groupby(at_hand, sequence_of))


def _near_a_polyp(status: np.ndarray, seconds: np.ndarray | None) -> np.ndarray:
    is_unjudged = status["state"] < State.CORRECTED
    is_possible = is_unjudged & (status["detected"] | (status["confidence"] >= _POSSIBLE))
    is_sighting = status["polyp"] | is_possible | status["to_correct"]
    is_near = ndimage.maximum_filter1d(is_sighting, 2 * _NEAR_FRAMES + 1)
    if seconds is not None:
        is_near |= is_within(_NEAR_SECONDS, np.sort(seconds[is_sighting]), seconds)
    return is_near


def confirm_empty(
    frames: Sequence[TrainingFrame],
    outlined: Sequence[TrainingFrame],
    reader: FrameReader,
    parent: Predictor,
) -> Job[list[TrainingFrame]]:
    """Those that the parent itself is sure of, and that look like no frame with a polyp."""
    if not frames:
        return []
    corrections_first = sorted(outlined, key=lambda frame: frame.kind != Kind.CORRECTED)
    polyps = yield from _descriptors(corrections_first[:_COMPARED_FRAMES], reader)
    confirmed = []
    results = parent.segment_many(reader.read(frame)[0] for frame in frames)
    for done, (frame, result) in enumerate(zip(frames, results, strict=True)):
        yield Progress("Checking frames with no polyp", done, len(frames))
        likeness = polyps @ unit_vectors([result.appearance.descriptor])[0]
        if result.confidence < _SURELY_EMPTY and likeness.max() < _LOOKS_ALIKE:
            confirmed.append(frame)
    return confirmed


def _descriptors(frames: Sequence[TrainingFrame], reader: FrameReader) -> Job[np.ndarray]:
    """The frames' `unit_vectors`, from their pixels: an imported frame has none stored."""
    found: list[bytes] = []
    for frame in frames:
        yield Progress("Reading reviewed frames", len(found), len(frames))
        image = reader.read(frame)[0]
        found.append(appearance_of(image, field_of_view(image)).descriptor)
    return unit_vectors(found)
