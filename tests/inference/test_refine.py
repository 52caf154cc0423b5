import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from making import dice, disc, synthetic

from napari_bptrans import BPTransError, Segmenter
from napari_bptrans.masks.box import bounding_box
from napari_bptrans.masks.prompts import simulated_click
from napari_bptrans.model.catalogue import find_refiner
from napari_bptrans.progress import finish

FRAME, MASK = synthetic(24)
MIDDLE = tuple(np.argwhere(MASK).mean(0).astype(int))
TOP, LEFT, BOTTOM, RIGHT = bounding_box(MASK)
OTHER = disc(MASK.shape, (40, 50), 14)


def test_one_click_or_one_box_outlines_a_missed_polyp_and_spares_another(segmenter):
    for prompt in ({"clicks": [(*MIDDLE, True)]}, {"box": (BOTTOM, RIGHT, TOP, LEFT)}):
        assert dice(segmenter.refine(FRAME, **prompt).labels, MASK) > 0.9
        given = OTHER * np.uint8(1)
        result = segmenter.refine(FRAME, given, **prompt)
        assert np.array_equal(result.labels == 1, OTHER)
        assert dice(result.labels == 2, MASK) > 0.9
        assert np.array_equal(given, OTHER)
        assert len(result.key_points) >= 16


@pytest.mark.parametrize("grown", [False, True])
def test_a_click_mends_a_painted_polyp_which_keeps_its_label(segmenter, grown):
    lump = disc(MASK.shape, (MIDDLE[0], LEFT), 28)
    painted = MASK | lump if grown else MASK & ~lump
    click = simulated_click(painted, MASK)
    labels = segmenter.refine(FRAME, (painted | OTHER) * 7, [click]).labels
    assert np.unique(labels).tolist() == [0, 7]
    assert labels[OTHER].all()
    assert dice(labels * ~OTHER, MASK) > max(0.95, dice(painted, MASK))


def test_a_click_removes_a_false_alarm(segmenter):
    labels = segmenter.refine(FRAME, MASK + 2 * OTHER, [(40, 50, False)]).labels
    assert np.array_equal(labels == 1, MASK)
    assert (labels == 2).sum() < OTHER.sum() / 4


def test_a_box_redraws_the_polyp_in_it(segmenter):
    rough = np.roll(MASK, 9, axis=1) * 3
    labels = segmenter.refine(FRAME, rough, box=(TOP, LEFT, BOTTOM - 1, RIGHT - 1)).labels
    assert dice(labels == 3, MASK) > 0.9
    assert labels.sum() == labels[TOP:BOTTOM, LEFT:RIGHT].sum()


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.integers(0, 215), st.integers(0, 255), st.booleans()), min_size=1, max_size=5
    ),
    st.booleans(),
    st.booleans(),
)
def test_every_click_is_obeyed(segmenter, clicks, from_mask, one_by_one):
    labels = MASK if from_mask else None
    for count in range(1 if one_by_one else len(clicks), len(clicks) + 1):
        labels = segmenter.refine(FRAME, labels, clicks[:count]).labels
    for spot, is_polyp in {(y, x): is_polyp for y, x, is_polyp in clicks}.items():
        assert bool(labels[spot]) == is_polyp


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        ({"clicks": [(216, 5, True)]}, "outside the image"),
        ({"clicks": [(-1, 5, True)]}, "outside the image"),
        ({"clicks": [(5, 5)]}, "not a click"),
        ({"clicks": [(np.nan, 5, True)]}, "not a click"),
        ({"box": (9, 9, 9, 9)}, "empty"),
        ({"box": (300, 300, 400, 400)}, "outside"),
        ({"labels": np.zeros((4, 4)), "box": (1, 1, 9, 9)}, "shape"),
        ({"labels": MASK * 0.5, "box": (1, 1, 9, 9)}, "whole numbers"),
        ({}, "a click or a box"),
    ],
)
def test_an_unusable_prompt_gets_a_clear_answer(segmenter, prompt, words):
    with pytest.raises(BPTransError, match=words):
        segmenter.refine(FRAME, **prompt)


def test_the_refiner_is_not_taken_for_a_model():
    with pytest.raises(BPTransError, match="refiner"):
        Segmenter.load(finish(find_refiner()).path)
