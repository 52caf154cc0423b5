"""Decides which frames of a clip hold a polyp, from the evidence of the frames around them.

A frame's margin is the logit of its confidence less that of the threshold, so nothing here
depends on a model's calibration. Margins count by the second: the more frames a second a video
has, the more alike they are, and the less each one adds.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from napari_bptrans.masks.cuts import find_cuts
from napari_bptrans.masks.tracking import GAP_SECONDS

_MARGIN_LIMIT = 6.0  # No frame is trusted further, either way.
_SWITCH_COST = 0.35  # Margin x seconds, each time that a polyp comes or goes.
_SURE_MARGIN, _SURE_SECONDS = 3.0, 0.09  # Such a sighting stays. It is one frame at 10 a second.
# Near a good sighting a polyp is likely, so less evidence will do.
_SIGHTING_SECONDS = 0.1  # On each side: a sighting's strength is its mean margin over this.
_SUPPORT_FADE = 1.5  # What a sighting's strength loses in a second.
_SUPPORT_SHARE = 0.5  # Of the strength on each side, added to a frame's margin.
_MOST_AT_AN_END = 1.0  # With a sighting on one side only, the polyp may well have left.
_MOST_SUPPORT = 4.5  # So half a second of frames that surely show no polyp stay empty.
_SHORTEST_SHOT = 3  # Frames. Two unrelated ones may look alike by chance.
_SHOT_SECONDS = 100.0  # Put between shots on the clock, so that nothing reaches across.
_SHORTEST_STEP = 1e-3  # Seconds, where timestamps repeat.


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What is known of the frames that a model or a person has seen, in order.

    Attributes
    ----------
    frames, seconds
        Each one's index in the clip, and its time.
    confidences
        NaN where only a person has seen the frame.
    descriptors
        N x 64 uint8, and all 0 where there is none.
    reviews
        1 where a person says "polyp", -1 for "no polyp", and otherwise 0.
    """

    frames: np.ndarray
    seconds: np.ndarray
    confidences: np.ndarray
    descriptors: np.ndarray
    reviews: np.ndarray


@dataclass(frozen=True)
class Shots:
    """A clip divided at its cuts and its unseen frames. Evidence counts within its own shot.

    Attributes
    ----------
    numbers
        Each frame's shot.
    clock
        Seconds that always rise, and leap between shots.
    durations
        The seconds for which each frame stands.
    """

    numbers: np.ndarray
    clock: np.ndarray
    durations: np.ndarray


def find_shots(evidence: Evidence) -> Shots:
    steps = np.abs(np.diff(evidence.seconds, prepend=-np.inf)).clip(_SHORTEST_STEP)
    starts = (np.diff(evidence.frames, prepend=-2) > 1) | (steps > GAP_SECONDS)
    starts |= _may_follow_cut(evidence)
    numbers = np.cumsum(starts) - 1
    starts |= np.bincount(numbers)[numbers] < _SHORTEST_SHOT
    steps[starts] = _SHOT_SECONDS
    durations = np.minimum(steps, np.r_[steps[1:], _SHOT_SECONDS])
    return Shots(np.cumsum(starts) - 1, np.cumsum(steps), durations.clip(max=GAP_SECONDS))


def _may_follow_cut(evidence: Evidence) -> np.ndarray:
    """Frames with no descriptor are in a shot only if the pictures on both sides of them are."""
    descriptors = evidence.descriptors
    # Where a model has seen the frame, all 0 is a black picture.
    described = np.flatnonzero(descriptors.any(axis=1) | np.isfinite(evidence.confidences))
    cuts = np.r_[find_cuts(descriptors[described]), True]
    cuts[0] = True
    return cuts[np.searchsorted(described, np.arange(len(descriptors)))]


def decide(evidence: Evidence, shots: Shots, threshold: float) -> np.ndarray:
    """Whether each frame holds a polyp. One that is alone in its shot is held to the threshold."""
    margins = np.nan_to_num(logit(evidence.confidences) - logit(threshold))
    is_reviewed = evidence.reviews != 0
    margins = np.where(is_reviewed, evidence.reviews * _MARGIN_LIMIT, margins)
    margins = margins.clip(-_MARGIN_LIMIT, _MARGIN_LIMIT)
    gains = (margins + _support(margins, evidence.reviews, shots)) * shots.durations
    gains[_sure_sightings(margins, shots)] = np.inf
    gains[is_reviewed] = evidence.reviews[is_reviewed] * np.inf
    costs = np.where(np.diff(shots.numbers, prepend=-1), 0, _SWITCH_COST)
    is_alone = (np.bincount(shots.numbers)[shots.numbers] == 1) & ~is_reviewed
    states = _trimmed(_viterbi(gains, costs), gains, shots)
    return np.where(is_alone, evidence.confidences >= threshold, states)


def _support(margins: np.ndarray, reviews: np.ndarray, shots: Shots) -> np.ndarray:
    """What sightings before and after add. A gap has both, and the end of an episode only one."""
    clock = shots.clock
    first = np.searchsorted(clock, clock - _SIGHTING_SECONDS - _SHORTEST_STEP)
    stop = np.searchsorted(clock, clock + _SIGHTING_SECONDS + _SHORTEST_STEP)
    running = np.r_[0, np.cumsum(margins)]
    strengths = np.where(reviews > 0, margins, (running[stop] - running[first]) / (stop - first))
    fade = _SUPPORT_FADE * clock
    before = np.maximum.accumulate(strengths + fade) - fade
    after = np.maximum.accumulate((strengths - fade)[::-1])[::-1] + fade
    weaker, stronger = _SUPPORT_SHARE * np.sort([before, after], axis=0).clip(0)
    return np.minimum(weaker + stronger, np.minimum(_MOST_AT_AN_END + 2 * weaker, _MOST_SUPPORT))


def _sure_sightings(margins: np.ndarray, shots: Shots) -> np.ndarray:
    is_sure = margins >= _SURE_MARGIN
    runs = _runs(is_sure, shots)
    return is_sure & (np.bincount(runs, shots.durations)[runs] >= _SURE_SECONDS)


def _viterbi(gains: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The states with the most gain, where a switch on entering frame i costs ``costs[i]``."""
    # With two states, it is enough to know how far "polyp" leads.
    leads, lead = np.empty(len(gains)), 0.0
    for index in range(len(gains)):
        cost = costs.item(index)
        leads[index] = lead = min(max(lead, -cost), cost) + gains.item(index)
    # A frame takes the state of the next, unless its own lead would pay for a switch.
    settled = np.flatnonzero(np.abs(leads) >= np.r_[costs[1:], 0])
    return leads[settled[np.searchsorted(settled, np.arange(len(gains)))]] >= 0


def _trimmed(states: np.ndarray, gains: np.ndarray, shots: Shots) -> np.ndarray:
    """Ending at a cut is free, which would draw a run out to it over frames with no polyp."""
    runs, is_gain = _runs(states, shots), gains >= 0
    has_gain_before = np.maximum.accumulate(np.where(is_gain, runs, -1)) == runs
    has_gain_after = np.minimum.accumulate(np.where(is_gain, runs, np.inf)[::-1])[::-1] == runs
    return states & has_gain_before & has_gain_after


def _runs(values: np.ndarray, shots: Shots) -> np.ndarray:
    """A rising number for each stretch of equal truth values within a shot."""
    return np.cumsum(np.diff(values, prepend=False)) + shots.numbers
