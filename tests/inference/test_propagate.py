import numpy as np
import pytest
from making import dice, disc, noise, synthetic
from scipy import ndimage

from napari_bptrans import BPTransError

FRAME, MASK = synthetic(24)


def panned(image, steps):
    return np.stack([np.roll(image, (-step, -2 * step), (0, 1)) for step in steps])


def test_it_goes_both_ways_keeps_the_label_and_stops_where_the_polyp_ends(segmenter):
    frames, masks = zip(*(synthetic(index) for index in range(0, 60, 2)), strict=True)
    found = list(segmenter.propagate(frames, {15: masks[15] * 5}))
    assert sorted(index for index, _ in found) == [i for i in range(6, 24) if i != 15]
    for index, result in found:
        assert np.unique(result.labels).tolist() == [0, 5]
        assert dice(result.labels, masks[index]) > 0.9


def test_it_carries_what_the_model_would_not_draw(segmenter):
    half, unseen = MASK & (np.indices(MASK.shape)[1] < 170), disc(MASK.shape, (150, 60), 20)
    labels = half + 2 * unseen
    found = dict(segmenter.propagate(panned(FRAME, range(7)), {0: labels}))
    for label in (1, 2):
        assert dice(found[6].labels == label, panned(labels, [6])[0] == label) > 0.85


def test_it_blends_between_two_corrections(segmenter):
    small, large = (disc(MASK.shape, (150, 60), radius) for radius in (16, 28))
    found = dict(segmenter.propagate([FRAME] * 7, {0: small, 6: large}))
    areas = [small.sum(), *(found[index].labels.sum() for index in range(1, 6)), large.sum()]
    assert (np.diff(areas) > 0).all()


@pytest.mark.parametrize(
    "lost",
    [np.zeros_like(FRAME), np.full_like(FRAME, (200, 60, 30)), noise(0, MASK.shape), noise(0)],
)
def test_it_stops_when_the_picture_is_lost(segmenter, lost):
    frames = [FRAME] * 3 + [lost] * 5 + [FRAME]
    assert [index for index, _ in segmenter.propagate(frames, {0: MASK})] == [1, 2]


def test_no_polyp_is_a_barrier(segmenter):
    found = dict(segmenter.propagate([FRAME] * 6, {0: MASK, 3: np.zeros_like(MASK)}))
    assert sorted(found) == [1, 2]


@pytest.mark.parametrize(
    ("masks", "words"),
    [
        ({}, "no mask"),
        ({0: MASK & False}, "no mask"),
        ({2: MASK}, "no frame 2"),
        ({0: MASK[1:]}, "shape"),
    ],
)
def test_an_unusable_start_gets_a_clear_answer(segmenter, masks, words):
    with pytest.raises(BPTransError, match=words):
        list(segmenter.propagate([FRAME] * 2, masks))


def test_a_correction_is_kept_across_a_jump(segmenter):
    """The person outlines more than the model does, and the next picture is turned over."""
    wider = ndimage.binary_dilation(MASK, iterations=9)
    jumped, truth = FRAME[::-1, ::-1], wider[::-1, ::-1]
    ((_, carried),) = segmenter.propagate([FRAME, jumped], {0: wider})
    before = dice(segmenter.segment(jumped).labels, truth)
    assert 1 - dice(carried.labels, truth) < 0.6 * (1 - before)


def test_the_model_itself_learns_nothing(segmenter):
    before = segmenter.segment(FRAME).labels
    list(segmenter.propagate([FRAME] * 2, {0: ~MASK}))
    assert np.array_equal(segmenter.segment(FRAME).labels, before)
