"""Makes a frame look as older endoscopes record it: soft, dull, dark and interlaced."""

import io

import numpy as np
from PIL import Image, ImageEnhance


def imitate_old_scope(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """The geometry stays as it is, so the frame's mask still fits."""
    side = round(image.width * random.uniform(0.5, 1))
    soft = image.resize((side, side), Image.Resampling.BILINEAR)
    soft = ImageEnhance.Color(soft).enhance(random.uniform(0.5, 1.15))
    pixels = _relight(np.asarray(soft, np.float32), random)
    if random.random() < 0.4:  # The two fields of an interlaced frame are taken one after another.
        pixels[::2] = np.roll(pixels[::2], random.choice([-2, -1, 1, 2]), axis=1)
    if random.random() < 0.3:  # So are the colours, under a rotating filter wheel.
        for channel in (0, 2):
            shift = random.integers(-1, 2, 2).tolist()
            pixels[..., channel] = np.roll(pixels[..., channel], shift, (0, 1))
    pixels += random.standard_normal(pixels.shape, np.float32) * random.uniform(0, 4)
    file = io.BytesIO()
    recorded = Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))
    recorded.save(file, "JPEG", quality=int(random.integers(55, 95)))
    return Image.open(file).resize(image.size, Image.Resampling.BICUBIC)


def _relight(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Less contrast, a tint, and light that falls off away from one spot."""
    mean = pixels.mean((0, 1))
    pixels = mean + (pixels - mean) * np.float32(random.uniform(0.6, 1.05))
    tint = np.exp(random.normal(0, 0.05, 3)) * random.uniform(0.75, 1.15)
    rows, columns = (np.linspace(-1, 1, len(pixels)) - c for c in random.uniform(-0.5, 0.5, 2))
    falloff = np.exp(-np.add.outer(rows**2, columns**2) * random.uniform(0, 0.45))
    return pixels * (falloff[..., None] * tint).astype(np.float32)
