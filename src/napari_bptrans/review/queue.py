"""The frames most worth a look: likely wrong, unlike each other, and from many sources."""

import functools
import heapq

import numpy as np

from napari_bptrans.masks.appearance import near_copies, unit_vectors
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.project.store import ProjectStore

_NEIGHBOUR_SECONDS = 0.13  # On each side: three frames of ordinary video.
_DISCORD_WEIGHT = 0.7  # The chance that a frame is wrong if all its neighbours say otherwise.
_SHARPNESS = (0.1, 0.3)  # From red-out or blur, to a picture that can be judged.
_BLURRED_WORTH = 0.2  # Nobody can do much for such a frame.
_TO_CORRECT_WORTH = 1e6  # What a person has called wrong comes before all else.
_CANDIDATES = 20  # For each place in the queue.
_AFTER_NEAR_COPY = 0.5  # What is left of a frame's worth once a near-copy is queued,
_AFTER_SAME_SOURCE = 0.99  # and for each queued frame of its source.


def legibility(sharpness: np.ndarray) -> np.ndarray:
    """1 for a picture that can be judged, and less for blur and red-out."""
    return np.interp(sharpness, _SHARPNESS, [_BLURRED_WORTH, 1])


def _discord(status: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For one video's `FRAME_STATUS` rows: the share of their neighbours that say otherwise."""
    frames, polyp = status["frame"], status["polyp"]
    seconds = times[frames]
    # However slow a video is, the frames on either side are neighbours.
    first = np.minimum(
        np.searchsorted(seconds, seconds - _NEIGHBOUR_SECONDS), np.searchsorted(frames, frames - 1)
    )
    stop = np.maximum(
        np.searchsorted(seconds, seconds + _NEIGHBOUR_SECONDS, "right"),
        np.searchsorted(frames, frames + 1, "right"),
    )
    running = np.r_[0, np.cumsum(polyp)]
    others = stop - first - 1
    # A lone detection is probably false, and a gap among detections probably a miss.
    around = (running[stop] - running[first] - polyp) / np.maximum(others, 1)
    return np.where(others > 0, np.abs(polyp - around), 0)


def worth(status: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """The error to expect of one video's `FRAME_STATUS` rows, or with no times, of stills'."""
    polyp, discord = status["polyp"], 0 if times is None else _discord(status, times)
    error = 1 - (1 - status["expected_error"]) * (1 - _DISCORD_WEIGHT * discord)
    is_waiting = np.isin(status["state"], (State.PREDICTED, State.PROPAGATED))
    # A person has rejected the lesion on such a frame.
    is_waiting &= polyp | ((status["state"] == State.PREDICTED) & ~status["detected"])
    expected = error * legibility(status["sharpness"]) * is_waiting
    return np.where(status["to_correct"], _TO_CORRECT_WORTH, expected)


def review_queue(project: ProjectStore, length: int = 200) -> Job[list[FrameId]]:
    """Unreviewed frames of the whole project, the most telling first."""
    kept = length * _CANDIDATES
    best: list[tuple[float, FrameId]] = []
    is_available = functools.cache(lambda n: project.sources.is_available(project.sources[n]))
    for first in project.sources.stack_names():
        yield Progress("Ranking frames")
        source = project.sources[first]
        if source.is_still and source.path:
            status, times = project.frames.collection_status(source.collection), None
        else:
            status, times = project.frames.frame_status(first), project.sources.times(source)
        if not len(status):
            continue
        scores = worth(status, times)
        for row in np.argsort(-scores)[: min(kept, np.count_nonzero(scores))]:
            key = FrameId(int(status["source"][row]), int(status["frame"][row]))
            if len(best) == kept and scores[row] <= best[0][0]:
                break
            if is_available(key.source):
                heapq.heappush(best, (float(scores[row]), key))
            if len(best) > kept:
                heapq.heappop(best)
    if not best:
        return []
    keys = [key for _, key in best]
    scores = np.array([score for score, _ in best])
    sources = np.array([key.source for key in keys])
    looks = unit_vectors(project.frames.descriptors(keys))
    queue = []
    for _ in range(min(length, len(keys))):
        chosen = int(scores.argmax())
        queue.append(keys[chosen])
        scores[near_copies(looks, looks[chosen])] *= _AFTER_NEAR_COPY
        scores[sources == sources[chosen]] *= _AFTER_SAME_SOURCE
        scores[chosen] = -np.inf
    return queue
