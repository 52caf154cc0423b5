"""Gives unmasked frames a teacher's masks, where its flipped and rescaled views agree."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_bptrans.masks.codec import decode_mask, has_polyp
from napari_bptrans.masks.logit_map import LogitMap
from napari_bptrans.masks.outlining import encode_polyps
from napari_bptrans.masks.view import crop_resize, view_of
from napari_bptrans.model.network import BPTrans, normalise
from napari_bptrans.progress import Job, Progress
from napari_bptrans.sources.dataset import Example, Unmasked
from napari_bptrans.training.precision import half_type, mixed_precision

# A scale, and the axes that are flipped.
_VIEWS = ((1.0, ()), (1.0, (3,)), (0.75, (2,)), (1.25, (2, 3)))
_AGREEMENT = 0.8  # The least Dice of any view's mask with the mask of their mean.
_BATCH = 16


@dataclass(frozen=True)
class ModelLabelled:
    """An unmasked frame, with the encoded mask that a model drew for it."""

    frame: Unmasked
    mask: bytes

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        return self.frame.read()[0], decode_mask(self.mask)


def label_unmasked(teacher: BPTrans, examples: Sequence[Example]) -> Job[list[Example]]:
    """The same examples, with a mask for each unmasked one that the teacher is sure of."""
    labelled = list(examples)
    unmasked = [(i, item) for i, item in enumerate(examples) if isinstance(item, Unmasked)]
    config, done, agreed = teacher.config, 0, 0
    for batch in itertools.batched(unmasked, _BATCH):
        frames = [item.read()[0] for _, item in batch]
        views = [view_of(frame, crop=config.crop_to_view) for frame in frames]
        squares = [crop_resize(*pair, config.size) for pair in zip(frames, views, strict=True)]
        logits, agreement = _consensus(teacher, np.stack(squares))
        for slot, (index, item) in enumerate(batch):
            height, width = frames[slot].shape[:2]
            mask = encode_polyps(LogitMap(logits[slot], views[slot]), (height, width))
            if agreement[slot] >= _AGREEMENT and has_polyp(mask):
                labelled[index] = ModelLabelled(item, mask)
                agreed += 1
        done += len(batch)
        yield Progress("Model-labelling unmasked frames", done, len(unmasked), f"{agreed} agreed")
    return labelled


@torch.no_grad()
def _consensus(teacher: BPTrans, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The views' mean logits, B x h x w, and for each frame the Dice of its worst view."""
    device = next(teacher.parameters()).device
    images = normalise(torch.from_numpy(squares).to(device).permute(0, 3, 1, 2))
    with mixed_precision(device, half_type(device)):
        views = torch.cat([_logits(teacher, images, *view) for view in _VIEWS], 1)
    mean = views.mean(1, keepdim=True)
    overlap = ((views > 0) & (mean > 0)).sum((2, 3))
    areas = (views > 0).sum((2, 3)) + (mean > 0).sum((2, 3))
    dice = 2 * overlap / areas.clamp(min=1)
    return mean[:, 0].cpu().numpy(), dice.amin(1).cpu().numpy()


def _logits(teacher: BPTrans, images: Tensor, scale: float, axes: tuple[int, ...]) -> Tensor:
    size = images.shape[-1]
    seen = F.interpolate(images, round(size * scale / 32) * 32, mode="bilinear").flip(axes)
    logits = teacher(seen).mask.float().flip(axes)
    return F.interpolate(logits, size // 4, mode="bilinear")
