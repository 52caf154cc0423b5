"""Masks as people save them: 0/1, 0/255, label values, colours, alpha, even JPEG."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from napari_bptrans.errors import SourceError
from napari_bptrans.masks.polyps import label_components, remove_specks
from napari_bptrans.sources.files import TIFF_SUFFIXES
from napari_bptrans.sources.mask_background import (
    background_error,
    has_background_as_polyp,
    parse_background,
    without_black_frame,
)
from napari_bptrans.sources.mask_colours import JPEG_NOISE, label_colours, without_void
from napari_bptrans.sources.stills import decoding, read_still
from napari_bptrans.sources.tiff import TiffStack

# In our own PNGs. Without it, one polyp in two parts looks like two, and label 200 like shading.
# Any other text under the same key marks a mask of ours that does not tell its polyps apart.
LABELS_NOTE = "bptrans", "label values"


class MaskFile(NamedTuple):
    """A uint8 label for each polyp, and how many specks were dropped."""

    labels: np.ndarray
    specks: int


def read_mask(path: Path, background: str | None = None) -> np.ndarray:
    """H x W, with its specks: uint8 labels where the file tells polyps apart, and else bool.

    ``background`` is a value, ``R,G,B`` or a colour's name. Without it the background is black,
    and a mask that seems to have another is refused.
    """
    if path.suffix.lower() in TIFF_SUFFIXES:
        return _read_tiff(path, background)
    pixels = read_still(path)
    with decoding(path), Image.open(path) as image:
        if note := _own_note(image):
            return pixels if note == LABELS_NOTE[1] else pixels > 0
        return _polyps(path, pixels, background, _palette(image), is_jpeg=image.format == "JPEG")


def read_labels(path: Path, background: str | None = None) -> MaskFile:
    """A mask to keep as a person's work. Only another tool's loses its specks."""
    mask, specks = read_mask(path, background), 0
    if not _is_own(path):
        mask, specks = remove_specks(mask)
    return MaskFile(label_components(mask) if mask.dtype == bool else mask, specks)


def _own_note(image: Image.Image) -> str | None:
    return image.info.get(LABELS_NOTE[0]) if image.mode == "L" else None


def _is_own(path: Path) -> bool:
    if path.suffix.lower() != ".png":
        return False
    with decoding(path), Image.open(path) as image:
        return _own_note(image) is not None


def _palette(image: Image.Image) -> dict[int, np.ndarray]:
    """The colour of each palette index that is in use."""
    if image.mode != "P":
        return {}
    colours = np.reshape(image.getpalette() or [], (-1, 3))
    used = np.flatnonzero(image.histogram()[: len(colours)])
    return {int(index): colours[index] for index in used}


def _read_tiff(path: Path, background: str | None) -> np.ndarray:
    with TiffStack(path) as stack:
        if not stack.is_still:
            raise SourceError(f"The mask {path} has {len(stack)} pages. Save one mask a file.")
        pixels = stack.values(0)
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    if stack.is_min_white:
        # Array libraries mean the stored values, and paint programs the inverse, which is shown.
        for reading in (pixels, pixels.max() - pixels):
            with suppress(SourceError):
                return _polyps(path, reading, None, {})
    return _polyps(path, pixels, background, {})


def _polyps(
    path: Path,
    pixels: np.ndarray,
    background: str | None,
    palette: dict[int, np.ndarray],
    *,
    is_jpeg: bool = False,
) -> np.ndarray:
    colours = _without_alpha(np.atleast_3d(pixels))
    if (colours[..., :-1] == colours[..., 1:]).all():
        colours = colours[..., :1]  # Grey, which is a third of the work.
    ground = parse_background(background or "black", palette)
    # From here on the background is 0 in every channel.
    offsets = colours
    if ground.any():
        offsets = without_black_frame(colours, ground, is_jpeg=is_jpeg) - ground
    if is_jpeg and 0 < (peak := np.abs(offsets).max()) <= JPEG_NOISE:
        if ground.any() and not np.ptp(colours, axis=(0, 1)).any():
            return np.zeros(colours.shape[:2], bool)  # JPEG shifts a flat colour a little.
        raise SourceError(
            f"The mask {path} is a JPEG whose values are within {peak:.0f} of the background, "
            "which cannot be told from compression noise. Save it as PNG, or if its background "
            "is another, name that with --background."
        )
    if not is_jpeg:
        offsets = without_void(offsets, ground, palette)
    mask = label_colours(offsets, is_jpeg=is_jpeg)
    # Naming black is the one way to say that a polyp really is all around the frame.
    is_confirmed = background is not None and not ground.any()
    if not is_confirmed and has_background_as_polyp(mask):
        raise background_error(path, colours, background)
    return mask


def _without_alpha(pixels: np.ndarray) -> np.ndarray:
    if pixels.shape[2] not in (2, 4):
        return pixels
    colours, alpha = pixels[..., :-1], pixels[..., -1:]
    if alpha.min() == alpha.max():
        return colours if alpha.max() else np.zeros_like(colours)
    drawn = colours * (alpha > alpha.max() / 2)
    return drawn if drawn.any() else alpha  # Black on nothing: the shape is in the alpha alone.
