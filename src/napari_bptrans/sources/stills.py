"""Single images: JPEG, PNG, BMP and WebP, upright."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from napari_bptrans.errors import BPTransError, SourceError
from napari_bptrans.sources.pixels import check_size, is_sideways, too_large, upright


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Report any failure inside as the file's: decoders raise nearly every kind of exception."""
    try:
        yield
    except BPTransError:
        raise
    except Image.DecompressionBombError as error:
        raise too_large(path) from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise SourceError(
            f"Cannot read {path}: {cause}. Check the file, and copy or export it again."
        ) from error


def _orientation(image: Image.Image) -> int:
    # PNG's own getexif decodes the whole image, to look for a tag where viewers ignore it.
    return int(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1))


def still_shape(path: Path) -> tuple[int, int]:
    """Height and width, upright."""
    with decoding(path), Image.open(path) as image:
        check_size(path, image.height, image.width)
        return image.size if is_sideways(_orientation(image)) else image.size[::-1]


def plain_pixels(image: Image.Image) -> np.ndarray:
    """Grey, RGB or RGBA values, in place of palettes, inks and transparent colours."""
    if image.mode in ("RGB", "L", "F") or image.mode.startswith("I"):
        return np.asarray(image)
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))


def read_still(path: Path) -> np.ndarray:
    """The file's own values and channels."""
    with decoding(path), Image.open(path) as image:
        check_size(path, image.height, image.width)
        orientation = _orientation(image)
        # Pillow keeps only the high byte of 16-bit colour, which leaves 10-bit video black.
        if image.format == "PNG" and image.tile[0].args in ("RGB;16B", "RGBA;16B"):
            from imagecodecs import png_decode

            pixels = png_decode(path.read_bytes())
        else:
            pixels = plain_pixels(image)
        return upright(pixels, orientation)
