"""The batch of each training step. It follows from the seed and the step, so a run can resume."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from napari_bptrans.errors import BPTransError
from napari_bptrans.masks.box import Box
from napari_bptrans.masks.key_points import gate_target
from napari_bptrans.masks.polyps import remove_specks
from napari_bptrans.masks.view import view_of
from napari_bptrans.model.config import ModelConfig
from napari_bptrans.sources.dataset import Example, Pair, Unmasked
from napari_bptrans.training.data.augment import (
    augment,
    bernoulli,
    colour_statistics,
    crop_resize_pair,
    exchange_colour,
)
from napari_bptrans.training.data.erasing import erase_polyps
from napari_bptrans.training.data.pasting import paste_polyp
from napari_bptrans.training.data.simulated_prompts import draw_prompt_kind, simulate_prompts
from napari_bptrans.training.distributed import World
from napari_bptrans.training.settings import Augmentation, TrainSettings

_ORDER, _SIZE, _AUGMENTATION = range(3)  # Independent random streams.
_BACKGROUND_TRIES = 12  # Draws, to find a frame of normal bowel to paste on.


class Batch(NamedTuple):
    """Pixels B x C x S x S from 0 to 255, masks B x 1 x S x S, gate targets B x 1 x S/32 x S/32.

    ``is_unmasked``, B, marks the frames that show a polyp whose mask is unknown.
    """

    pixels: Tensor
    masks: Tensor
    gate_targets: Tensor
    is_unmasked: Tensor


class Batches(Dataset[Batch | BPTransError]):
    """``batches[step]``, this process's own, drawn from examples in proportion to their weights."""

    def __init__(
        self,
        examples: Sequence[Example],
        weights: Sequence[float],
        config: ModelConfig,
        settings: TrainSettings,
        augmentation: Augmentation,
        world: World,
    ) -> None:
        self.reads_datasets = any(isinstance(example, Pair) for example in examples)
        self._world = world
        self._examples = examples
        self._shares = np.cumsum(weights) / np.sum(weights)
        masked = [0 if self._is_unmasked(i) else weight for i, weight in enumerate(weights)]
        self._masked_shares = np.cumsum(masked) / np.sum(masked)
        self._with_polyp: set[int] = set()  # As far as is known; it only saves reading them again.
        self._config = config
        self._settings = settings
        self._augmentation = augmentation
        self._repeats = len(settings.sizes) if settings.every_size else 1
        self._views: dict[int, Box] = {}
        self._donors: dict[int, np.ndarray] = {}
        self._epoch = (-1, np.empty(0, int))

    def __len__(self) -> int:
        draws = self._settings.epochs * len(self._examples)
        return math.ceil(draws / self._settings.batch_size / self._world.size) * self._repeats

    def __getitem__(self, step: int) -> Batch | BPTransError:
        """A failure is returned, since a loader's worker would bury it in a traceback."""
        number, repeat = divmod(step, self._repeats)
        sizes, count = self._settings.sizes, self._settings.batch_size
        if not self._settings.every_size:
            repeat = int(self._random(_SIZE, number).integers(len(sizes)))
        first = (number * self._world.size + self._world.rank) * count
        try:
            samples = [self._sample(first + slot, sizes[repeat]) for slot in range(count)]
        except BPTransError as error:
            return error
        pixels, masks, targets = (torch.from_numpy(np.stack(p)) for p in zip(*samples, strict=True))
        is_unmasked = [self._is_unmasked(self._index_of(first + slot)) for slot in range(count)]
        pixels, masks = pixels.permute(0, 3, 1, 2), masks[:, None] / 255
        return Batch(pixels, masks, targets[:, None].float(), torch.tensor(is_unmasked))

    def _is_unmasked(self, index: int) -> bool:
        return isinstance(self._examples[index], Unmasked)

    def _random(self, stream: int, number: int) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, stream, number])

    def _index_of(self, draw: int) -> int:
        """Evenly spaced draws, shuffled: with equal weights, each example once an epoch."""
        count = len(self._examples)
        epoch, position = divmod(draw, count)
        cached, order = self._epoch  # Read once: another thread may be in the next epoch.
        if cached != epoch:
            random = self._random(_ORDER, epoch)
            chosen = np.searchsorted(self._shares, (np.arange(count) + random.random()) / count)
            order = random.permutation(chosen.clip(max=count - 1))
            self._epoch = epoch, order
        return int(order[position])

    def _read(self, index: int) -> tuple[np.ndarray, np.ndarray, Box]:
        frame, mask = self._examples[index].read()
        if index not in self._views:
            view = view_of(frame, crop=self._config.crop_to_view)
            self._donors[index] = colour_statistics(Image.fromarray(frame[view.slices]))
            self._views[index] = view
        return frame, remove_specks(mask)[0], self._views[index]

    def _sample(self, draw: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        random = self._random(_AUGMENTATION, draw)
        index = self._index_of(draw)
        if bernoulli(self._augmentation.mosaic, random) and not self._is_unmasked(index):
            indices = index, *(self._random_masked(random) for _ in range(3))
            tiles = zip(*(self._augmented(i, size // 2, random) for i in indices), strict=True)
            pixels, truth = (np.vstack([np.hstack(t[:2]), np.hstack(t[2:])]) for t in tiles)
        else:
            pixels, truth = self._augmented(index, size, random)
        # After the geometry, so that the key points are those of what the network sees.
        return pixels, truth, gate_target(truth > 127, size // 32)

    def _random_masked(self, random: np.random.Generator) -> int:
        """The index of an example that has a mask."""
        return int(np.searchsorted(self._masked_shares[:-1], random.random()))

    def _background(self, size: int, random: np.random.Generator) -> Image.Image | None:
        for _ in range(_BACKGROUND_TRIES):
            if (index := self._random_masked(random)) not in self._with_polyp:
                frame, labels, view = self._read(index)
                if not labels.any():
                    return crop_resize_pair(frame, labels, view, size)[0]
                self._with_polyp.add(index)
        return None

    def _augmented(
        self, index: int, size: int, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        frame, labels, region = self._read(index)
        if self._config.prompts:
            kind, region, labels = draw_prompt_kind(labels, region, random)
        image, mask = crop_resize_pair(frame, labels, region, size)
        settings = self._augmentation
        if self._is_unmasked(index):  # Zooming in could cut off a polyp whose place is unknown.
            settings = replace(settings, zoom=(min(settings.zoom[0], 1), 1))
        elif bernoulli(settings.erase, random) and (erased := erase_polyps(image, mask)):
            image, mask = erased, Image.new("L", mask.size)
        elif bernoulli(settings.paste, random) and (wall := self._background(size, random)):
            image, mask = paste_polyp(image, mask, wall, random) or (image, mask)
        if random.random() < settings.colour_exchange:
            donor = self._random_masked(random)
            if donor not in self._donors:
                self._read(donor)
            image = exchange_colour(image, self._donors[donor])
        pixels, truth = map(np.asarray, augment(image, mask, settings, random))
        if self._config.prompts:
            planes, truth = simulate_prompts(kind, truth, random)
            pixels = np.dstack([pixels, planes])
        return pixels, truth
