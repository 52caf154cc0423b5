import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_bptrans.masks.box import Box
from napari_bptrans.masks.logit_map import LogitMap, correct_probabilities
from napari_bptrans.masks.metrics import score_frame, summarise


def square(left, side=10):
    mask = np.zeros((40, 40), bool)
    mask[:side, left : left + side] = True
    return mask


def test_endocv_metrics_by_hand():
    score = score_frame(square(0), square(5) | square(15))
    assert score[:5] == pytest.approx((1 / 3, 0.2, 0.5, 0.25, 5 * 0.125 / 2.25))
    assert (score.accuracy, score.hausdorff) == (1 - 200 / 1600, 15)


def test_polyp_frames_and_false_alarms_are_reported_apart():
    none = square(0, 0)
    pairs = [(none, none), (square(0, 1), none), (square(0), square(0)), (none, square(0))]
    scores = summarise([score_frame(*pair) for pair in [*pairs, (none, none)]])
    assert (scores.dice, scores.polyp_dice) == pytest.approx((0.6, 0.5))
    assert (scores.false_alarm_rate, scores.missed_rate) == pytest.approx((1 / 3, 0.5))


@given(st.integers(0, 999), st.integers(20, 300), st.integers(20, 300))
def test_enlarging_only_the_box_equals_enlarging_everything(seed, height, width):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(16, 16)), 2)
    logits = (30 * (field - np.quantile(field, 0.9))).astype(np.float32)
    view = Box(3, 7, 3 + height, 7 + width)
    whole = torch.nn.functional.interpolate(
        torch.tensor(logits)[None, None], view.shape, mode="bilinear"
    )[0, 0].numpy()
    mask = LogitMap(logits, view).mask((height + 9, width + 9))
    assert (np.abs(whole[mask[view.slices] != (whole > 0)]) < 1e-3).all()
    assert mask.sum() == mask[view.slices].sum()


def test_a_gentle_slope_is_vaguer_than_a_steep_one():
    ramp = np.linspace(-1, 1, 32, dtype=np.float32)[None].repeat(32, 0)
    logit_map = LogitMap(np.vstack([3 * ramp[:16], 60 * ramp[16:]]), Box(0, 0, 320, 320))
    gentle, steep = LogitMap.decode(logit_map.encode()).vagueness(np.array([[50, 160], [270, 160]]))
    assert gentle > 5 * steep


def test_pcs_divides_by_each_side_s_share_and_survives_an_empty_side():
    logits = np.array([[1.0, -1, -1, -3]])
    assert correct_probabilities(logits) == pytest.approx(np.array([[4, -4 / 3, -4 / 3, -4]]))
    assert np.array_equal(correct_probabilities(-np.abs(logits)), -np.abs(logits))
