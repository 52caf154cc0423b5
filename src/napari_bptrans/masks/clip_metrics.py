"""Scores of a clip's masks over time. docs/video.md defines them."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_bptrans.masks.polyps import each_polyp
from napari_bptrans.masks.tracking import GAP_SECONDS, Sighting, link_tracks


class ClipScore(NamedTuple):
    """Counts, which add up over clips."""

    seconds: float
    lesions: int
    lesions_found: int
    false_episodes: int
    blinks: int
    id_switches: int
    frames_hit: int
    frames_with_main_id: int


@dataclass(frozen=True)
class ClipScores:
    """``main_id_share`` is None where no mask touches a polyp."""

    clips: int
    lesions: int
    lesions_found: int
    false_episodes: int
    false_episodes_per_minute: float
    blinks: int
    id_switches: int
    main_id_share: float | None


class ClipScorer:
    """Takes a clip's masks in order, and keeps a few numbers of each."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._shape = (1, 1)
        self._has_polyp: list[bool] = []
        self._sightings: list[Sighting] = []
        self._is_hit: list[bool] = []

    def add(self, labels: np.ndarray, truth: np.ndarray) -> None:
        for _, box, mask in each_polyp(labels):
            self._sightings.append(Sighting(len(self._has_polyp), box, int(mask.sum())))
            self._is_hit.append(bool(truth[box.slices][mask].any()))
        self._has_polyp.append(bool(truth.any()))
        self._shape = labels.shape[0], labels.shape[1]

    def score(self, descriptors: Mapping[int, bytes]) -> ClipScore:
        has_polyp = np.array(self._has_polyp)
        times = np.arange(len(has_polyp)) / self._rate
        has_mask = np.zeros_like(has_polyp)
        has_mask[[sighting.frame for sighting in self._sightings]] = True
        ids: dict[int, set[int]] = {}
        tracks = link_tracks(self._sightings, times, descriptors, self._shape)
        for sighting, track, is_hit in zip(self._sightings, tracks, self._is_hit, strict=True):
            if is_hit:
                ids.setdefault(sighting.frame, set()).add(track)
        lesions = [
            [ids[frame] for frame in frames.tolist() if frame in ids]
            for frames in self._episodes(has_polyp)
        ]
        return ClipScore(
            seconds=len(times) / self._rate,
            lesions=len(lesions),
            lesions_found=sum(map(bool, lesions)),
            false_episodes=sum(not has_polyp[frames].any() for frames in self._episodes(has_mask)),
            blinks=int((np.diff(has_mask) & has_polyp[1:] & has_polyp[:-1]).sum()),
            id_switches=sum(map(_id_switches, lesions)),
            frames_hit=len(ids),
            frames_with_main_id=sum(map(_frames_with_main_id, lesions)),
        )

    def _episodes(self, is_present: np.ndarray) -> list[np.ndarray]:
        if not (frames := np.flatnonzero(is_present)).size:
            return []
        gaps = (np.diff(frames) - 1) / self._rate
        return np.split(frames, np.flatnonzero(gaps > GAP_SECONDS) + 1)


def _id_switches(ids: Sequence[set[int]]) -> int:
    """One id gives way to another. A second polyp that only comes or goes is no switch."""
    return sum(min(len(old - new), len(new - old)) for old, new in itertools.pairwise(ids))


def _frames_with_main_id(ids: Sequence[set[int]]) -> int:
    return max(Counter(track for frame in ids for track in frame).values(), default=0)


def summarise_clips(scores: Sequence[ClipScore]) -> ClipScores:
    total = ClipScore._make(map(sum, zip(*scores, strict=True)))
    return ClipScores(
        clips=len(scores),
        lesions=total.lesions,
        lesions_found=total.lesions_found,
        false_episodes=total.false_episodes,
        false_episodes_per_minute=60 * total.false_episodes / total.seconds,
        blinks=total.blinks,
        id_switches=total.id_switches,
        main_id_share=total.frames_with_main_id / total.frames_hit if total.frames_hit else None,
    )
