"""Turns pixels of any common type and layout into 8-bit RGB."""

import numpy as np

from napari_bptrans.errors import SourceError

MAX_PIXELS = 80_000_000  # A frame; 8K video has 33 million.
MAX_FRAMES = 5_000_000  # A source; ten hours at 60 a second are 2.2 million.
_FLOAT_OVERSHOOT = 1.5  # Resampling leaves floats somewhat above the white of their range.


def too_large(name: object) -> SourceError:
    return SourceError(
        f"{name} is above the limit of {MAX_PIXELS:,} pixels a frame. Scale it down first."
    )


def check_size(name: object, height: int, width: int, frames: int = 1) -> None:
    """Refuse a source past the stated limits, before any of it is decoded."""
    if height * width > MAX_PIXELS:
        raise too_large(name)
    if frames > MAX_FRAMES:
        raise SourceError(f"{name} has over {MAX_FRAMES:,} frames, the limit. Split it first.")


def as_rgb(image: np.ndarray) -> np.ndarray:
    """One grey, RGB or RGBA image, colour last or first, as H x W x 3 uint8."""
    image = np.asarray(image)
    if image.ndim == 2:
        image = image[..., None]
    elif image.ndim == 3 and image.shape[2] > 4 and image.shape[0] in (1, 3, 4):
        image = np.moveaxis(image, 0, 2)
    if image.ndim != 3 or image.shape[2] > 4 or not image.size:
        raise SourceError(
            f"An array of shape {image.shape} is not one image. "
            "Give H x W x 3 colour or H x W grey pixels, one frame at a time."
        )
    check_size("The image", *image.shape[:2])
    if image.shape[2] < 3:
        return _as_bytes(image[..., :1]).repeat(3, axis=2)
    return _as_bytes(image[..., :3])


def _as_bytes(image: np.ndarray) -> np.ndarray:
    if image.dtype == np.uint8:
        return image
    if image.dtype.kind not in "buif" or not np.isfinite(image).all():
        raise SourceError(
            f"The image ({image.dtype}) holds values that are not finite numbers. "
            "Replace them, or give the original file."
        )
    # A type does not tell its range: 10-bit and 12-bit cameras both save uint16. A lit frame
    # always reaches the upper part of its range.
    peak = float(image.max())
    ranges = [2.0**bits - 1 for bits in (8, 10, 12, 14, 16)]
    slack = 1.0
    if image.dtype.kind in "bf":
        ranges, slack = [1.0, *ranges], _FLOAT_OVERSHOOT
    white = next((white for white in ranges if peak <= white * slack), peak)
    return (image.astype(np.float32) * (255 / white) + 0.5).clip(0, 255).astype(np.uint8)


def is_sideways(orientation: int) -> bool:
    """Whether an EXIF orientation swaps height and width."""
    return 5 <= orientation <= 8


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undo an EXIF or TIFF orientation, 1 to 8."""
    if is_sideways(orientation):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels
