"""The frames most worth a look: likely wrong, unlike each other, and from many sources."""

import heapq

import numpy as np

from napari_bptrans.masks.appearance import directions, near_copies
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.project.store import ProjectStore

_NEIGHBOURS = 3  # On each side.
_CANDIDATES = 20  # For each place in the queue.
_AFTER_NEAR_COPY = 0.5
_AFTER_SAME_SOURCE = 0.99


def worth(frame_status: np.ndarray) -> np.ndarray:
    """For one source's `FRAME_STATUS` rows: the error to expect, less for blur and red-out."""
    frames, polyp = frame_status["frame"], frame_status["polyp"]
    first = np.searchsorted(frames, frames - _NEIGHBOURS)
    stop = np.searchsorted(frames, frames + _NEIGHBOURS, "right")
    running = np.r_[0, np.cumsum(polyp)]
    others = stop - first - 1
    # A lone detection is probably false, and a gap among detections probably a miss.
    around = (running[stop] - running[first] - polyp) / np.maximum(others, 1)
    discord = np.where(others > 0, np.abs(polyp - around), 0)
    error = 1 - (1 - frame_status["expected_error"]) * (1 - 0.7 * discord)
    return (
        error
        * np.interp(frame_status["sharpness"], [0.1, 0.3], [0.2, 1])
        * ((frame_status["state"] == State.PREDICTED) | (frame_status["state"] == State.PROPAGATED))
    )


def review_queue(project: ProjectStore, length: int = 200) -> Job[list[FrameId]]:
    """Unreviewed frames of the whole project, the most telling first."""
    kept = length * _CANDIDATES
    best: list[tuple[float, FrameId]] = []
    for source in project.sources:
        yield Progress("Ranking frames")
        frame_status = project.frames.frame_status(source.id)
        if not (len(frame_status) and project.sources.is_available(source)):
            continue
        scores = worth(frame_status)
        for row in np.argsort(-scores)[: min(kept, np.count_nonzero(scores))]:
            entry = float(scores[row]), FrameId(source.id, int(frame_status["frame"][row]))
            (heapq.heappush if len(best) < kept else heapq.heappushpop)(best, entry)
    if not best:
        return []
    keys = [key for _, key in best]
    scores = np.array([score for score, _ in best])
    sources = np.array([key.source for key in keys])
    looks = directions(project.frames.descriptors(keys))
    queue = []
    for _ in range(min(length, len(keys))):
        chosen = int(scores.argmax())
        queue.append(keys[chosen])
        scores[near_copies(looks, looks[chosen])] *= _AFTER_NEAR_COPY
        scores[sources == sources[chosen]] *= _AFTER_SAME_SOURCE
        scores[chosen] = -np.inf
    return queue
