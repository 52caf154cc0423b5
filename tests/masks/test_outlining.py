import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from making import disc
from scipy import ndimage

from napari_bptrans.masks.box import Box
from napari_bptrans.masks.codec import encode_mask
from napari_bptrans.masks.logit_map import LogitMap
from napari_bptrans.masks.outlining import encode_polyps, evidence_map, outline_polyps
from napari_bptrans.masks.polyps import without_specks


def test_a_lesser_part_joins_a_polyp_is_one_or_is_dropped():
    parts = {
        "polyp": ((25, 25), 12, 8),
        "fragment": ((25, 42), 3, 8),
        "second polyp": ((62, 62), 6, 7),
        "weak blob": ((62, 15), 5, 1),
        "speck": ((8, 70), 1, 8),
    }
    logits = np.full((80, 80), -8, np.float32)
    for centre, radius, height in parts.values():
        logits[disc(logits.shape, centre, radius)] = height
    labels = outline_polyps(LogitMap(logits, Box(0, 0, 800, 800)), (800, 900))
    assert [labels[10 * y + 5, 10 * x + 5] for (y, x), _, _ in parts.values()] == [1, 1, 2, 0, 0]


@given(st.integers(0, 999), st.floats(0.3, 4), st.floats(-30, 5), st.sampled_from([40, 300, 900]))
def test_no_polyp_is_a_speck_and_the_store_draws_the_same_mask(seed, smoothing, level, side):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(40, 40)), smoothing)
    logits = (4 * field / field.std() + level).astype(np.float32)
    evidence, shape = evidence_map(LogitMap(logits, Box(3, 5, side, side))), (side, side + 9)
    labels = outline_polyps(evidence, shape)
    areas = np.bincount(labels.ravel())[1:]
    assert (areas >= max(20, labels.size / 10_000)).all()
    assert (np.diff(areas) <= 0).all()
    assert encode_polyps(LogitMap.decode(evidence.encode()), shape) == encode_mask(labels)


def test_a_map_with_no_positive_logit_is_outlined_at_its_peak():
    logits = np.where(disc((40, 40), (10, 30), 5), -12, -20).astype(np.float32)
    labels = outline_polyps(evidence_map(LogitMap(logits, Box(0, 0, 400, 400))), (400, 400))
    assert labels[105, 305]
    assert not labels[200:].any()


def test_a_propagated_polyp_loses_its_specks_and_keeps_its_label():
    polyp = 3 * disc((99, 99), (50, 50), 9).astype(np.uint8)
    speckled = polyp.copy()
    speckled[2:5, 2:5], speckled[90, 90] = 3, 1
    assert np.array_equal(without_specks(speckled), polyp)
