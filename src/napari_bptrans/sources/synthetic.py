"""A synthetic clip, drawn here from noise and geometry. It shows no patient."""

import functools
from pathlib import Path

import numpy as np
from scipy import ndimage

from napari_bptrans.atomic import staged
from napari_bptrans.progress import Steps

FRAMES = 60
HEIGHT, WIDTH = 432, 512
_WITH_POLYP = range(12, 48)
_TILE = 256


@functools.cache
def _noise(grain: float) -> np.ndarray:
    field = np.random.default_rng(round(grain * 10)).standard_normal((_TILE, _TILE))
    field = ndimage.gaussian_filter(field, grain, mode="wrap")
    return (field / field.std()).astype(np.float32)


def _texture(grain: float, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(_noise(grain), [rows, columns], order=1, mode="grid-wrap")


def synthetic_frame(index: int) -> tuple[np.ndarray, np.ndarray]:
    """A frame of a withdrawal through a folded tube, past one polyp, and that polyp's mask."""
    time = index / FRAMES
    y, x = np.mgrid[-1 : 1 : HEIGHT * 1j, -1.15 : 1.15 : WIDTH * 1j].astype(np.float32)
    down, across = y + 0.3 + 0.08 * np.sin(5 * time), x + 0.3 + 0.1 * np.cos(4 * time)
    radius = np.hypot(down, across) + 0.02
    around = np.arctan2(down, across) / (2 * np.pi) * _TILE
    along = (np.log(radius) + 0.8 * time) * 45

    folds = (along / 13 + 0.1 * _texture(14, along, around)) % 1
    light = (1 - np.exp(-((radius / 0.55) ** 1.7))) * (1 - 0.4 * folds**3) * 0.92 + 0.06
    vessels = np.exp(-((_texture(2.5, 2 * along, 2 * around) / 0.09) ** 2))
    vessels *= (0.6 + 0.3 * _texture(9, along, around)).clip(0, 1)
    colour = (222, 140, 112) + _texture(6, along, around)[..., None] * (3, 6, 5)
    colour += _texture(0.7, 110 * y, 110 * x)[..., None] * 2.5  # The sensor's grain.
    colour -= vessels[..., None] * (14, 34, 24)
    shine = (_texture(0.9, 3 * along, 3 * around) - 3.3).clip(0) * 3 * light

    mask = np.zeros((HEIGHT, WIDTH), bool)
    if index in _WITH_POLYP:
        phase = (index - _WITH_POLYP.start) / len(_WITH_POLYP)
        size = 0.36 - 0.14 * phase
        v, u = (y - 0.42 + 0.3 * phase) / size, (x - 0.48 + 0.3 * phase) / size / 1.12
        angle = np.arctan2(v, u)
        reach = np.hypot(v, u) / (1 + 0.05 * np.sin(3 * angle + 1) + 0.03 * np.sin(5 * angle))
        mask = reach < 1
        cover = ((1 - reach) * 30).clip(0, 1)
        dome = np.sqrt((1 - reach**2).clip(0))
        pits = _texture(1.2, 42 * v, 42 * u)
        body = (226, 122, 100) + pits[..., None] * (3, 9, 8)
        light *= 1 - 0.5 * np.exp(-(((reach - 1) / 0.13) ** 2))
        light += cover * (0.62 + 0.45 * dome + 0.06 * (u + v) - light)
        colour += cover[..., None] * (body - colour)
        shine += cover * (np.exp(-((v - 0.1) ** 2 + (u - 0.15) ** 2) / 0.02) * (1 + pits)).clip(0)

    picture = colour * light[..., None] ** (1, 1.2, 1.3) + 255 * shine[..., None]
    octagon = (np.abs(x) + np.abs(y) < 1.72) & (np.abs(x) < 1.11) & (np.abs(y) < 0.97)
    return (picture.clip(0, 255) * octagon[..., None]).astype(np.uint8), mask


def write_synthetic_clip(path: Path) -> Steps[None]:
    import av

    with staged(path) as draft, av.open(str(draft), "w") as video:
        stream = video.add_stream("libx264", 25, {"crf": "18", "preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
        for index in range(FRAMES):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(synthetic_frame(index)[0])))
            yield
        video.mux(stream.encode())
