import numpy as np
import pytest

from napari_bptrans.masks.matching import match


def test_the_cheapest_whole_wins_over_the_cheapest_single_pair():
    assert match(np.array([[1, 2], [2, 9]]), np.inf) == [(0, 1), (1, 0)]


def test_a_pair_beyond_the_gate_neither_matches_nor_displaces_another():
    assert match(np.array([[1, 4], [4, 1000]]), 5) == [(0, 0)]


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (2, 0)])
def test_a_frame_without_polyps_has_no_pairs(shape):
    assert match(np.zeros(shape), 1) == []
