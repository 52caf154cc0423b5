import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

from napari_bptrans.inference.deciding import Evidence, decide, find_shots

margin_lists = st.lists(st.floats(-9, 9).filter(lambda m: abs(m) > 0.01), min_size=1, max_size=60)
PICTURES = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)


def decided(margins, rate=30, *, scenes=0, reviews=0, frames=None, threshold=0.6, shift=0):
    count = len(margins)
    frames = np.arange(count) if frames is None else np.array(frames)
    evidence = Evidence(
        frames=frames,
        seconds=frames / rate,
        confidences=expit(np.add(margins, logit(threshold))),
        descriptors=PICTURES[np.broadcast_to(scenes, count)],
        reviews=np.broadcast_to(reviews, count),
    )
    return decide(evidence, find_shots(evidence), expit(logit(threshold) + shift))


def stretches(rate, *parts):
    """Each part is a value, and for how many seconds it lasts."""
    return np.concatenate([[value] * round(seconds * rate) for value, seconds in parts])


@pytest.mark.parametrize("threshold", [0.3, 0.8])
@pytest.mark.parametrize("rate", [10, 30, 60])
def test_every_rate_and_threshold_gives_the_same_episodes(rate, threshold):
    story = [
        *[(-6, 1, False), (1.5, 0.2, False), (-6, 3, False)],  # A false alarm.
        *[(5, 0.1, True), (-6, 3, False)],  # Brief but sure.
        *[(4, 1, True), (-2, 0.8, True), (4, 1, True), (-8, 0.1, True), (4, 1, True)],
        *[(-8, 1.5, False), (4, 1, True), (-6, 4, False)],  # Surely out of sight.
        *[(0.7, 2, True), (-6, 1, False)],  # Faint, for long.
    ]
    margins = stretches(rate, *((margin, seconds) for margin, seconds, _ in story))
    expected = stretches(rate, *((is_drawn, seconds) for _, seconds, is_drawn in story))
    assert np.array_equal(decided(margins, rate, threshold=threshold), expected)


@given(margin_lists)
def test_unrelated_frames_are_judged_alone(margins):
    alone = np.array(margins) > 0
    assert np.array_equal(decided(margins, scenes=np.arange(len(margins))), alone)
    assert np.array_equal(decided(margins, frames=range(0, 2 * len(margins), 2)), alone)
    assert np.array_equal(decided(margins, rate=0.2), alone)


@given(margin_lists, margin_lists)
def test_nothing_reaches_across_a_cut(first, second):
    joined = decided(first + second, scenes=[0] * len(first) + [1] * len(second))
    assert np.array_equal(joined, np.r_[decided(first), decided(second)])


def test_an_episode_is_not_drawn_out_to_the_end_of_its_clip():
    assert decided([-5] * 2 + [8] * 10 + [-5] * 2).tolist() == [0] * 2 + [1] * 10 + [0] * 2


def test_an_episode_does_not_spread_over_frames_just_under_the_threshold():
    found = decided(stretches(30, (-1.5, 1), (8, 1), (-1.5, 1)))
    assert found[30:60].all()
    assert not found[:27].any()
    assert not found[63:].any()


@given(margin_lists, st.floats(0, 4))
def test_a_lower_threshold_never_takes_a_mask_away(margins, shift):
    assert (decided(margins, shift=-shift) >= decided(margins)).all()


@given(st.lists(st.tuples(st.floats(-9, 9), st.sampled_from([0, 0, 1, -1])), min_size=1))
def test_a_review_is_never_overruled(frames):
    margins, reviews = map(np.array, zip(*frames, strict=True))
    found = decided(margins, reviews=reviews)
    assert np.array_equal(found[reviews != 0], reviews[reviews != 0] > 0)
