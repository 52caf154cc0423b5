import re

import numpy as np
import pytest
import tifffile
from making import dice, disc, noise, write_dataset, write_image
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from scipy import ndimage

from napari_bptrans import BPTransError
from napari_bptrans.sources.dataset import find_pairs
from napari_bptrans.sources.mask_files import LABELS_NOTE, read_labels, read_mask

SHAPE = (60, 80)
MASK = disc(SHAPE, (30, 30), 20)
SECOND = disc(SHAPE, (30, 62), 14) & ~MASK  # It touches the first.


def coloured():
    pixels = np.zeros((*MASK.shape, 3), np.uint8)
    pixels[:30, :, 0], pixels[30:, :, 1] = 255, 128
    return pixels * MASK[..., None]


MASK_SAVERS = {
    "0-255.png": lambda: Image.fromarray(MASK * np.uint8(255)),
    "0-1.png": lambda: Image.fromarray(MASK.astype(np.uint8)),
    "16-bit.png": lambda: Image.fromarray(MASK * np.uint16(65535)),
    "1-bit.png": lambda: Image.fromarray(MASK),
    "1-bit.tif": lambda: Image.fromarray(MASK),
    "float.tif": lambda: Image.fromarray(MASK * np.float32(0.8) + np.float32(0.1)),
    "ringing.jpg": lambda: Image.fromarray(MASK * np.uint8(255)),
    "soft-edge.png": lambda: Image.fromarray(
        np.where(MASK, 255, disc(MASK.shape, (30, 30), 21) * 60).astype("u1")
    ),
    "red-green.png": lambda: Image.fromarray(coloured()),
    "red-green.jpg": lambda: Image.fromarray(np.where(coloured() > 0, 255, 0).astype("u1")),
    "palette.png": lambda: Image.fromarray(coloured()).quantize(4),
    "opaque.png": lambda: Image.fromarray(MASK * np.uint8(255)).convert("RGBA"),
    "alpha-on-white.png": lambda: Image.fromarray(
        np.dstack([MASK | True] * 3 + [MASK]) * np.uint8(255)
    ),
    "alpha-on-black.png": lambda: Image.fromarray(
        np.dstack([MASK & False] * 3 + [MASK]) * np.uint8(255)
    ),
    "see-through.png": lambda: Image.fromarray(np.dstack([coloured(), MASK * np.uint8(100)])),
}


@pytest.mark.parametrize("name", MASK_SAVERS)
def test_masks_have_their_true_area(tmp_path, name):
    MASK_SAVERS[name]().save(tmp_path / name)
    wrong = ((read_mask(tmp_path / name) > 0) != MASK).sum()
    assert wrong <= (40 if name == "red-green.jpg" else 0)


def test_a_jpeg_mask_of_zeros_and_ones_is_ambiguous(tmp_path):
    with pytest.raises(BPTransError, match="Save it as PNG"):
        read_mask(write_image(tmp_path / "a.jpg", MASK.astype(np.uint8), quality=100))


def test_pairs_go_by_name_and_faults_are_named(tmp_path):
    write_dataset(tmp_path, {name: (noise(0, MASK.shape), MASK) for name in ("x/1", "x/10")})
    (tmp_path / "masks/x/1.png").rename(tmp_path / "masks/x/1_mask.png")
    assert [(p.image.name, p.mask.name) for p in find_pairs(tmp_path)] == [
        ("1.png", "1_mask.png"),
        ("10.png", "10.png"),
    ]
    write_image(tmp_path / "masks/x/10.png", MASK[1:])
    with pytest.raises(BPTransError, match=r"10\.png is 80 x 59"):
        find_pairs(tmp_path)[1].read()
    twin = write_image(tmp_path / "images/x/10.jpg", noise(0))
    with pytest.raises(BPTransError, match=r"10\.jpg.*10\.png"):
        find_pairs(tmp_path)
    twin.rename(twin.with_stem("11"))
    with pytest.raises(BPTransError, match=r"11\.jpg has no mask"):
        find_pairs(tmp_path)


def paint(ground, *polyps, blur=0):
    """``polyps`` are pairs of a region and its colour."""
    pixels = np.full((*SHAPE, 3), ground, float)
    for region, colour in polyps:
        pixels[region] = colour
    return ndimage.gaussian_filter(pixels, (blur, blur, 0)).round().astype(np.uint8)


def polyp_count(labels):
    return len(np.unique(labels[labels > 0]))


GROUNDS = {
    "cyan": ((0, 255, 255), (255, 0, 255)),
    "white": (255, (255, 0, 0)),
    "255": (255, 0),
    "68,1,84": ((68, 1, 84), (253, 231, 36)),
    "16": (16, 235),
    "1": (1, 2),
    "2": (2, 1),
    "#0000ff": ((0, 0, 255), 0),
}
PLACES = {
    "middle": MASK,
    "edge": disc(SHAPE, (0, 40), 20),
    "corner": disc(SHAPE, (0, 0), 30),
    "large": disc(SHAPE, (30, 40), 29),
    "none": np.zeros(SHAPE, bool),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("name", GROUNDS)
def test_another_background_is_refused_with_a_value_that_works(tmp_path, name, place):
    ground, colour = GROUNDS[name]
    path = write_image(tmp_path / "a.png", paint(ground, (PLACES[place], colour)))
    with pytest.raises(BPTransError, match=r"a\.png.*--background") as refusal:
        read_mask(path)
    offered = re.search(r"--background ([\d,]+),", str(refusal.value))[1]
    for background in (name, offered):
        assert np.array_equal(read_labels(path, background).labels, PLACES[place])


@pytest.mark.parametrize("place", ["middle", "edge", "none"])
@pytest.mark.parametrize("form", ["a.jpg", "smoothed.png"])
@pytest.mark.parametrize("name", ["cyan", "white", "255", "68,1,84", "16"])
def test_another_background_with_blended_edges_is_never_a_polyp(tmp_path, name, form, place):
    ground, colour = GROUNDS[name]
    pixels = paint(ground, (PLACES[place], colour), blur=0.8 if form == "smoothed.png" else 0)
    path = write_image(tmp_path / form, pixels)
    if name == "16" and place != "none":
        assert dice(read_mask(path), PLACES[place]) > 0.97  # Dark enough to need no name.
    else:
        with pytest.raises(BPTransError, match="--background"):
            read_mask(path)
    labels = read_labels(path, name).labels
    assert ((labels > 0) != PLACES[place]).sum() <= 0.05 * PLACES[place].sum()
    assert polyp_count(labels) == (place != "none")


def test_a_class_for_tissue_inside_a_black_frame_is_no_polyp(tmp_path):
    view = disc(SHAPE, (30, 40), 42)
    path = write_image(tmp_path / "a.png", paint(0, (view, 1), (MASK, 2)))
    with pytest.raises(BPTransError, match="--background 1,"):
        read_mask(path)
    assert np.array_equal(read_mask(path, "1"), MASK)


def test_a_background_may_be_a_palette_index(tmp_path):
    image = Image.fromarray(MASK + np.uint8(1))
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    image.save(tmp_path / "a.png")
    assert np.array_equal(read_mask(tmp_path / "a.png", "1"), MASK)


@pytest.mark.parametrize("background", ["cyan", "white"])
def test_a_wrongly_named_background_is_refused(tmp_path, background):
    with pytest.raises(BPTransError, match="--background 0,"):
        read_mask(write_image(tmp_path / "a.png", MASK), background)


@pytest.mark.parametrize("background", ["cyna", "1,2", "nan", ""])
def test_a_background_that_is_no_colour_is_refused_at_once(tmp_path, background):
    write_dataset(tmp_path, {"a": (noise(0, SHAPE), MASK)})
    with pytest.raises(BPTransError, match="--background cannot be"):
        find_pairs(tmp_path, background)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize(
    ("centre", "radius"), [((30, 40), 46), ((0, 0), 50), ((0, 0), 85), ((30, 0), 70), ((0, 40), 55)]
)
def test_a_polyp_may_fill_most_of_a_black_frame(tmp_path, centre, radius, suffix):
    polyp = disc(SHAPE, centre, radius)
    path = write_image(tmp_path / f"a{suffix}", polyp * np.uint8(255))
    assert np.array_equal(read_mask(path), polyp)


def test_naming_black_confirms_a_polyp_that_is_the_whole_frame(tmp_path):
    assert read_mask(write_image(tmp_path / "a.png", np.ones(SHAPE, bool)), "black").all()


@pytest.mark.parametrize("place", ["middle", "edge", "none"])
@pytest.mark.parametrize("meant", ["as stored", "as shown"])
@pytest.mark.parametrize("white", [True, np.uint8(1), np.uint8(255), np.uint16(65535)])
def test_min_is_white_tiff(tmp_path, white, meant, place):
    stored = PLACES[place] if meant == "as stored" else ~PLACES[place]
    tifffile.imwrite(tmp_path / "a.tif", stored * white, photometric="miniswhite")
    assert np.array_equal(read_mask(tmp_path / "a.tif"), PLACES[place])


@pytest.mark.parametrize("width", [1, 5])
@pytest.mark.parametrize("form", ["grey", "palette", "other palette", "RGB"])
def test_pascal_voc_s_ring_is_no_polyp(tmp_path, form, width):
    values = np.where(MASK, 1, disc(SHAPE, (30, 30), 20 + width) * 255).astype(np.uint8)
    image = Image.fromarray(values)
    if form != "grey":
        void = [9, 99, 199] if form == "other palette" else [224, 224, 192]
        image.putpalette([0, 0, 0, 128, 0, 0, *[0] * 759, *void])
    (image.convert("RGB") if form == "RGB" else image).save(tmp_path / "a.png")
    assert np.array_equal(read_labels(tmp_path / "a.png").labels, MASK)


def test_a_dim_screen_border_beside_a_polyp_is_neither_a_class_nor_a_polyp(tmp_path):
    # CVC-ClinicDB keeps the frame's own dark values where an outline leaves the endoscope's view.
    dim = disc(SHAPE, (60, 0), 35)
    polyp = disc(SHAPE, (60, 0), 50) & ~dim
    values = np.where(dim, 11, polyp * 255).astype(np.uint8)
    values[-1, :20] = range(8, 28)
    assert np.array_equal(read_labels(write_image(tmp_path / "a.tif", values)).labels, polyp)


def test_label_255_beside_another_is_a_polyp(tmp_path):
    labels = read_labels(write_image(tmp_path / "a.png", paint(0, (MASK, 1), (SECOND, 255)))).labels
    assert np.array_equal(labels, MASK + 2 * SECOND)


@pytest.mark.parametrize("blur", [0.5, 2])
@pytest.mark.parametrize("colour", [(127, 0, 0), (0, 40, 90), 20, 255])
def test_a_smoothed_edge_is_not_many_polyps(tmp_path, colour, blur):
    labels = read_labels(
        write_image(tmp_path / "a.png", paint(0, (MASK, colour), blur=blur))
    ).labels
    assert polyp_count(labels) == 1
    assert dice(labels, MASK) > 0.98


@pytest.mark.parametrize("form", ["q60.jpg", "q95.jpg", "smoothed.png"])
@pytest.mark.parametrize(
    "colours",
    [((255, 0, 0), (0, 255, 0)), ((128, 0, 0), (0, 128, 0)), (255, (0, 0, 255)), (255, 110)],
)
def test_touching_polyps_of_two_colours_are_two(tmp_path, colours, form):
    pixels = paint(0, *zip((MASK, SECOND), colours, strict=True), blur=0.8 * form.endswith("png"))
    path = write_image(tmp_path / form, pixels, quality=60 if form == "q60.jpg" else 95)
    labels = read_labels(path).labels
    assert polyp_count(labels) == 2
    assert dice(labels == labels[30, 30], MASK) > 0.95
    assert dice(labels == labels[30, 62], SECOND) > 0.93


def test_separate_polyps_of_one_class_are_two(tmp_path):
    apart = MASK | disc(SHAPE, (30, 68), 8)
    assert (
        polyp_count(read_labels(write_image(tmp_path / "a.png", apart * np.uint8(2))).labels) == 2
    )


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
def test_specks_beside_a_polyp_are_dropped_and_counted(tmp_path, suffix):
    drawn = MASK.copy()
    drawn[0, 0] = drawn[50:53, 70:76] = True
    labels, specks = read_labels(write_image(tmp_path / f"a{suffix}", drawn * np.uint8(255)))
    assert np.array_equal(labels, MASK)
    assert (labels.dtype, specks) == (np.uint8, 2)


def test_a_tiny_polyp_alone_is_kept(tmp_path):
    tiny = disc(SHAPE, (9, 9), 2)
    labels, specks = read_labels(write_image(tmp_path / "a.png", tiny))
    assert np.array_equal(labels, tiny)
    assert specks == 0


def test_our_own_png_comes_back_exact(tmp_path):
    values = np.where(MASK, 0, 200).astype(np.uint8)
    values[30, 30] = 7
    notes = PngInfo()
    notes.add_text(*LABELS_NOTE)
    labels, specks = read_labels(write_image(tmp_path / "a.png", values, pnginfo=notes), "white")
    assert np.array_equal(labels, values)
    assert specks == 0


def test_labels_are_checked_against_an_image_that_is_not_decoded(tmp_path):
    write_dataset(tmp_path, {"a": (noise(0, SHAPE), ~MASK)})
    (pair,) = find_pairs(tmp_path, "white")
    assert np.array_equal(pair.read()[1], MASK)
    pair.image.write_bytes(pair.image.read_bytes()[:200])
    assert np.array_equal(pair.read_labels().labels, MASK)
    write_image(pair.mask, ~MASK[1:])
    with pytest.raises(BPTransError, match="is 80 x 59, but its image is 80 x 60"):
        pair.read_labels()
