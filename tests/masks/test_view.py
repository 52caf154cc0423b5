import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from making import dice, synthetic
from PIL import Image, ImageDraw

from napari_bptrans.masks.view import field_of_view


def picture(size, index=24):
    return Image.fromarray(synthetic(index)[0]).resize(size)


def screen(size, corner, colour="black"):
    whole = Image.new("RGB", (1920, 1080), colour)
    whole.paste(picture(size), corner)
    return whole


def assert_view(whole, size, corner):
    (left, top), (width, height) = corner, size
    expected = top, left, top + height, left + width
    assert field_of_view(np.asarray(whole)) == pytest.approx(expected, abs=0.04 * width)


@pytest.mark.parametrize("colour", ["black", "white", "grey", "navy", "tan"])
@pytest.mark.parametrize(
    ("size", "corner"), [((480, 400), (700, 300)), ((480, 400), (1440, 0)), ((960, 810), (900, 90))]
)
def test_it_is_found_anywhere_on_any_background_beside_text(colour, size, corner):
    whole = screen(size, corner, colour)
    for top in range(20, 900, 44):
        ImageDraw.Draw(whole).text((20, top), "ID 0123456 12:30:59", "orange", font_size=32)
    assert_view(whole, size, corner)


def test_a_noisy_background_is_still_a_background():
    noise = np.random.default_rng(0).integers(0, 6, (1080, 1920, 3), np.uint8)
    whole = np.minimum(screen((480, 400), (700, 300), "grey"), 250) + noise
    assert_view(whole, (480, 400), (700, 300))


def test_a_pale_panel_that_touches_the_view_is_left_out():
    whole = screen((960, 810), (900, 90))
    whole.paste("ivory", (60, 60, 910, 1000))
    assert_view(whole, (960, 810), (900, 90))


@pytest.mark.parametrize("left", [800, 740, 600], ids=["apart", "touching", "overlapping"])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_large_inset_is_left_out(left, mirrored):
    whole = screen((1100, 1000), (left, 40))
    inset = picture((720, 600), 52).point(lambda value: 0.6 * value)
    whole.paste(inset.transpose(Image.Transpose.ROTATE_180), (20, 440))
    if mirrored:
        whole, left = whole.transpose(Image.Transpose.FLIP_LEFT_RIGHT), 1920 - 1100 - left
    assert_view(whole, (1100, 1000), (left, 40))


@pytest.mark.parametrize(
    "dark", [(1150, 0, 1330, 1080), (0, 600, 1100, 1080)], ids=["shadow", "blanked corner"]
)
def test_a_dark_part_does_not_make_two_pictures_of_one(dark):
    whole = screen((1400, 1000), (500, 40))
    whole.paste("black", dark)
    top, left, bottom, right = field_of_view(np.asarray(whole))
    assert (bottom - top, right - left) == pytest.approx((1000, 1400), abs=60)


def test_a_small_patch_of_light_in_a_dark_frame_is_no_view():
    glow = np.exp(-((np.hypot(*np.ogrid[-540:540, -960:960]) / 90) ** 2))
    frame = (glow[..., None] * (220, 110, 80)).astype(np.uint8)
    assert field_of_view(frame) == (0, 0, 1080, 1920)


def test_glare_along_one_side_stays_in_the_view():
    whole = screen((1300, 1080), (600, 0))
    ImageDraw.Draw(whole).ellipse((1500, 100, 1900, 980), "white")
    assert field_of_view(np.asarray(whole)).right >= 1900


@given(
    st.tuples(st.integers(90, 400), st.integers(90, 400)),
    st.lists(st.tuples(*[st.integers(0, 255)] * 7), max_size=5),
)
def test_any_arrangement_of_panels_gives_a_box_inside_the_frame(shape, panels):
    frame = np.zeros((*shape, 3), np.uint8)
    for top, left, height, width, *colour in panels:
        frame[top : top + height, left : left + width] = colour
    top, left, bottom, right = field_of_view(frame)
    assert 0 <= top < bottom <= shape[0]
    assert 0 <= left < right <= shape[1]


def test_a_small_view_gets_the_mask_that_it_gets_alone(segmenter):
    labels = segmenter.segment(np.asarray(screen((480, 400), (700, 300), "white"))).labels
    alone = segmenter.segment(np.asarray(picture((480, 400)))).labels
    assert dice(labels, np.pad(alone, [(300, 380), (700, 740)])) > 0.97


def test_a_size_at_which_the_last_sample_rounds_onto_the_edge():
    assert field_of_view(np.asarray(picture((512, 216)))).shape[0] <= 216
