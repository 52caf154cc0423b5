"""The frames most worth a look: likely wrong, unlike each other, and from many sources."""

import heapq

import numpy as np

from napari_bptrans.masks.appearance import directions, near_copies
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.records import Key, State
from napari_bptrans.project.store import Project

_NEIGHBOURS = 3  # On each side.
_CANDIDATES = 20  # For each place in the queue.
_AFTER_NEAR_COPY = 0.5
_AFTER_SAME_SOURCE = 0.99


def worth(glance: np.ndarray) -> np.ndarray:
    """For one source's `GLANCE` rows: the error to expect, less for blur and red-out."""
    frames, polyp = glance["frame"], glance["polyp"]
    first = np.searchsorted(frames, frames - _NEIGHBOURS)
    stop = np.searchsorted(frames, frames + _NEIGHBOURS, "right")
    running = np.r_[0, np.cumsum(polyp)]
    others = stop - first - 1
    # A lone detection is probably false, and a gap among detections probably a miss.
    around = (running[stop] - running[first] - polyp) / np.maximum(others, 1)
    discord = np.where(others > 0, np.abs(polyp - around), 0)
    error = 1 - (1 - glance["doubt"]) * (1 - 0.7 * discord)
    return (
        error
        * np.interp(glance["clarity"], [0.1, 0.3], [0.2, 1])
        * ((glance["state"] == State.PREDICTED) | (glance["state"] == State.PROPAGATED))
    )


def review_queue(project: Project, length: int = 200) -> Job[list[Key]]:
    """Unreviewed frames of the whole project, the most telling first."""
    kept = length * _CANDIDATES
    best: list[tuple[float, Key]] = []
    for source in project.sources:
        yield Progress("Ranking frames")
        glance = project.frames.glance(source.id)
        if not (len(glance) and project.sources.is_at_hand(source)):
            continue
        scores = worth(glance)
        for row in np.argsort(-scores)[: min(kept, np.count_nonzero(scores))]:
            entry = float(scores[row]), Key(source.id, int(glance["frame"][row]))
            (heapq.heappush if len(best) < kept else heapq.heappushpop)(best, entry)
    if not best:
        return []
    keys = [key for _, key in best]
    scores = np.array([score for score, _ in best])
    sources = np.array([key.source for key in keys])
    looks = directions(project.frames.sketches(keys))
    queue = []
    for _ in range(min(length, len(keys))):
        chosen = int(scores.argmax())
        queue.append(keys[chosen])
        scores[near_copies(looks, looks[chosen])] *= _AFTER_NEAR_COPY
        scores[sources == sources[chosen]] *= _AFTER_SAME_SOURCE
        scores[chosen] = -np.inf
    return queue
