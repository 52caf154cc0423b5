"""Random changes of colour and geometry to one training frame."""

import functools
import math

import numpy as np
from PIL import Image, ImageCms, ImageFilter, ImageStat

from napari_bptrans.masks.box import Box
from napari_bptrans.masks.view import crop_resize
from napari_bptrans.training.data.old_scope import imitate_old_scope
from napari_bptrans.training.settings import Augmentation


@functools.cache
def _colour_transform(source: str, target: str) -> ImageCms.ImageCmsTransform:
    profiles = {"RGB": ImageCms.createProfile("sRGB"), "LAB": ImageCms.createProfile("LAB")}
    return ImageCms.buildTransform(profiles[source], profiles[target], source, target)


def colour_statistics(image: Image.Image) -> np.ndarray:
    """2 x 3: the mean and the standard deviation of each 8-bit CIELAB channel."""
    statistics = ImageStat.Stat(_colour_transform("RGB", "LAB").apply(image.reduce(4)))
    return np.array([statistics.mean, statistics.stddev])


def _apply_tables(image: Image.Image, tables: np.ndarray) -> Image.Image:
    # Unclipped values would wrap, and turn dark borders white.
    return image.point(tables.round().clip(0, 255).astype(int).ravel().tolist())


def exchange_colour(image: Image.Image, donor: np.ndarray) -> Image.Image:
    """Give an image a donor's `colour_statistics`, as SANet does."""
    mean, spread = colour_statistics(image)
    tables = (np.arange(256)[:, None] - mean) * donor[1] / np.maximum(spread, 1) + donor[0]
    lab = _apply_tables(_colour_transform("RGB", "LAB").apply(image), tables.T)
    return _colour_transform("LAB", "RGB").apply(lab)


def crop_resize_pair(
    frame: np.ndarray, labels: np.ndarray, region: Box, size: int
) -> tuple[Image.Image, Image.Image]:
    """A region of a frame and of its mask, as the augmentations take them."""
    image, mask = (crop_resize(x, region, size) for x in (frame, (labels > 0) * np.uint8(255)))
    return Image.fromarray(image), Image.fromarray(mask)


def bernoulli(chance: float, random: np.random.Generator) -> bool:
    """True by chance. A chance of 0 draws no number, and so leaves later draws as they were."""
    return chance > 0 and random.random() < chance


def _add_noise(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Grey or coloured sensor noise, of up to 10 levels."""
    grain = random.standard_normal((image.height, image.width, random.choice([1, 3])), np.float32)
    noisy = np.asarray(image) + grain * random.uniform(2, 10)
    return Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8))


def _random_affine(side: int, settings: Augmentation, random: np.random.Generator) -> list[float]:
    """Pillow's affine coefficients for a random flip, turn, zoom and shift of a square."""
    angle = random.integers(4) * math.pi / 2
    if random.random() < settings.rotation:
        angle += random.uniform(-math.pi / 4, math.pi / 4)
    zoom = math.exp(random.uniform(*np.log(settings.zoom)))
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    matrix = turn * random.choice([-1, 1], 2) / zoom
    centre = side / 2 * (1 + random.uniform(-1, 1, 2) * abs(1 - 1 / zoom))
    return np.column_stack([matrix, centre - matrix @ [side / 2, side / 2]]).ravel().tolist()


def augment(
    image: Image.Image, mask: Image.Image, settings: Augmentation, random: np.random.Generator
) -> tuple[Image.Image, Image.Image]:
    """Light, sharpness, noise and geometry for a square image and its mask, which move together."""
    if settings.light:
        gamma, gain = np.exp(random.uniform(-1, 1, 2) * settings.light * (1, 0.5))
        image = _apply_tables(image, np.tile(255 * gain * np.linspace(0, 1, 256) ** gamma, 3))
    if bernoulli(settings.old_scope, random):
        image = imitate_old_scope(image, random)
    elif random.random() < settings.blur:
        image = image.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 2) * image.width / 352))
    elif bernoulli(settings.sharpen, random):
        radius, percent = random.uniform(0.8, 2.5), int(random.integers(40, 200))
        image = image.filter(ImageFilter.UnsharpMask(radius * image.width / 352, percent, 0))
    if bernoulli(settings.noise, random):
        image = _add_noise(image, random)
    affine = _random_affine(image.width, settings, random)
    image, mask = (
        part.transform(part.size, Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR)
        for part in (image, mask)
    )
    return image, mask
