"""Simulated full-rate video: a camera that moves over one real frame, with blur and noise."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFilter

from napari_bptrans.masks.view import field_of_view
from napari_bptrans.sources.dataset import Example

RATE = 60
_SIDE = 320
_WAVES = 3
_NOISE = 4  # Grey levels.
_BLUR = 5  # Pixels, at the worst of a burst.


@dataclass(frozen=True)
class Scene:
    """A real frame's view, and for each of seven things that vary, the waves that it follows."""

    image: Image.Image
    mask: Image.Image
    hertz: np.ndarray
    phases: np.ndarray
    seed: int

    @classmethod
    def of(cls, example: Example, seed: int) -> Scene:
        image, mask = example.read()
        view, random = field_of_view(image).slices, np.random.default_rng(seed)
        pictures = (Image.fromarray(pixels[view]) for pixels in (image, (mask > 0).astype("u1")))
        hertz, phases = random.uniform([[[0.2]], [[0]]], [[[1.5]], [[2 * np.pi]]], (2, 7, _WAVES))
        return cls(*pictures, hertz, phases, seed)


@dataclass(frozen=True)
class SimulatedFrame:
    scene: Scene
    index: int

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        scene = self.scene
        waves = np.sin(2 * np.pi * scene.hertz * self.index / RATE + scene.phases).mean(axis=1)
        right, down, zoom, turn, blur, light, shake = waves
        size = np.array(scene.image.size)
        cos, sin = np.cos(0.25 * turn), np.sin(0.25 * turn)
        linear = np.array([[cos, -sin], [sin, cos]]) * size[:, None] * (0.85 + 0.12 * zoom) / _SIDE
        centre = size * (0.5 + 0.1 * np.array([right + 0.3 * shake, down]))
        affine = np.c_[linear, centre - linear @ [_SIDE / 2, _SIDE / 2]].ravel().tolist()
        image, mask = (
            picture.transform((_SIDE, _SIDE), Image.Transform.AFFINE, affine, resample)
            for picture, resample in (
                (scene.image, Image.Resampling.BILINEAR),
                (scene.mask, Image.Resampling.NEAREST),
            )
        )
        image = image.filter(ImageFilter.GaussianBlur(_BLUR * max(float(blur), 0)))
        random = np.random.default_rng([scene.seed, self.index])
        noise = _NOISE * random.standard_normal((_SIDE, _SIDE, 1), np.float32)
        pixels = np.asarray(image) * np.float32(1 + 0.25 * light) + noise
        return pixels.clip(0, 255).astype(np.uint8), np.asarray(mask)


def simulated_frames(example: Example, seconds: float, seed: int) -> list[SimulatedFrame]:
    """At `RATE` frames a second. Every second or sixth of them is the same scene, slower."""
    scene = Scene.of(example, seed)
    return [SimulatedFrame(scene, index) for index in range(round(seconds * RATE))]
