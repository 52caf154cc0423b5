import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from making import dice, disc, label_images, synthetic
from scipy import ndimage
from skimage import draw

from napari_bptrans.masks.codec import decode_mask, encode_mask, has_polyp
from napari_bptrans.masks.dragging import drag_outline
from napari_bptrans.masks.key_points import gate_target, key_points, outlines
from napari_bptrans.masks.polyps import label_components
from napari_bptrans.masks.view import field_of_view


@given(label_images)
def test_codec_is_exact(labels):
    blob = encode_mask(labels)
    assert np.array_equal(decode_mask(blob), labels)
    assert has_polyp(blob) == labels.any()


@given(label_images)
def test_outlines_are_the_boundary_pixels_in_order(labels):
    mask = labels > 0
    traced = np.zeros_like(mask)
    for outline in outlines(mask):
        traced[tuple(outline.T)] = True
        assert np.abs(outline - np.roll(outline, 1, axis=0)).max() <= 1
    assert np.array_equal(traced, mask & ~ndimage.binary_erosion(mask))


@given(label_images)
def test_every_polyp_has_key_points_on_its_own_outline(labels):
    points = key_points(labels).astype(int)
    owners = labels[tuple(points.T)]
    assert set(owners) == set(np.unique(labels)) - {0}
    for (y, x), label in zip(points, owners, strict=True):
        assert not ndimage.binary_erosion(labels == label)[y, x]


@pytest.mark.parametrize("radius", [9, 60, 400])
def test_key_points_trace_the_shape(radius):
    shape = (1080, 1920)
    mask = disc(shape, (500, 900), radius) | disc(shape, (500, 900 + radius), radius // 2)
    points = key_points(mask.astype(np.uint8))
    assert 8 <= len(points) <= 64
    assert dice(draw.polygon2mask(shape, points), mask) > 0.93


def test_the_gate_is_taught_corners_and_users_see_the_same_ones():
    mask = np.zeros((512, 512), bool)
    mask[112:401, 112:401] = True
    corners = {(3, 3), (3, 12), (12, 3), (12, 12)}
    assert set(map(tuple, np.argwhere(gate_target(mask, 16)))) == corners
    shown = set(map(tuple, key_points(mask.astype(np.uint8))))
    assert {(112, 112), (112, 400), (400, 112), (400, 400)} <= shown


@pytest.mark.parametrize("radius", [0, 10])
def test_a_small_polyp_still_marks_the_gate(radius):
    target = gate_target(disc((352, 352), (113, 209), radius), 11)
    assert np.argwhere(target).tolist() == [[3, 6]]


def test_an_empty_mask_has_no_key_points_and_no_gate_target():
    assert key_points(np.zeros((64, 64), np.uint8)).shape == (0, 2)
    assert not gate_target(np.zeros((64, 64), bool), 2).any()


def test_polyps_are_numbered_largest_first():
    labels = label_components(disc((50, 90), (10, 10), 4) | disc((50, 90), (30, 60), 12))
    assert (labels[30, 60], labels[10, 10]) == (1, 2)


@given(st.integers(0, 1000), st.sampled_from([-12, 15]))
def test_a_drag_moves_the_outline_there_and_nowhere_else(choice, distance):
    centre, shape = np.array([80, 80]), (160, 260)
    labels = (disc(shape, centre, 50) + 2 * disc(shape, (80, 220), 20)).astype(np.uint8)
    points = key_points(labels)
    own = np.flatnonzero(points[:, 1] < 150)
    moved = own[choice % len(own)]
    targets = points.copy()
    targets[moved] += (points[moved] - centre) / 50 * distance
    dragged = drag_outline(labels, points, targets)
    edge = np.concatenate(outlines(dragged == 1))
    assert np.hypot(*(edge - targets[moved]).T).min() < 1.5
    assert np.hypot(*(np.argwhere(dragged != labels) - points[moved]).T).max() < 45
    assert ndimage.label(dragged == 1)[1] == 1


def test_dragging_a_hole_outwards_widens_it():
    labels = (disc((99, 99), (50, 50), 45) & ~disc((99, 99), (50, 50), 15)).astype(np.uint8)
    points = key_points(labels)
    moved = np.hypot(*(points - 50).T).argmin()
    targets = points.copy()
    targets[moved] = 50 + (points[moved] - 50) * 1.6
    dragged = drag_outline(labels, points, targets)
    assert not dragged[tuple((50 + (points[moved] - 50) * 1.3).round().astype(int))]
    assert (dragged <= labels).all()


def test_the_view_leaves_out_margins_text_and_side_panels():
    screen = np.full((270, 480, 3), 16, np.uint8)
    screen[30:246, 200:456] = np.maximum(synthetic(20)[0], 16)
    screen[140:, :205] = (40, 180, 140)
    screen[20:60:6, 10:90] = 255
    assert np.abs(np.subtract(field_of_view(screen), (33, 204, 243, 452))).max() <= 8


@pytest.mark.parametrize("shape", [(200, 300, 3), (5, 5, 3), (1, 900, 3)])
def test_the_view_of_a_blank_is_the_whole_frame(shape):
    assert field_of_view(np.zeros(shape, np.uint8)) == (0, 0, *shape[:2])
