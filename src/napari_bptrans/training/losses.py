"""Weighted IoU + BCE on each output, plus BCE on the gate, the presence score and the peak."""

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_bptrans.model.network import Outputs
from napari_bptrans.training.data.batches import Batch
from napari_bptrans.training.distillation import SoftTargets, feature_loss
from napari_bptrans.training.settings import TrainSettings

_WINDOW = 31
_PIXELS = (1, 2, 3)


def boundary_weights(masks: Tensor) -> Tensor:
    """1 far from any outline, and up to 6 where a pixel differs from its 31 x 31 surroundings."""
    before, after = _WINDOW // 2 + 1, _WINDOW // 2
    # Running sums give the box mean at a thirtieth of the cost of pooling.
    sums = F.pad(masks, (before, after, before, after)).cumsum(2)
    sums = (sums[:, :, _WINDOW:] - sums[:, :, :-_WINDOW]).cumsum(3)
    mean = (sums[..., _WINDOW:] - sums[..., :-_WINDOW]) / _WINDOW**2
    return 1 + 5 * (mean - masks).abs()


def structure_loss(logits: Tensor, masks: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's weighted BCE and weighted IoU loss. All three inputs are B x 1 x H x W."""
    entropy = F.binary_cross_entropy_with_logits(logits, masks, weights, reduction="none")
    weighted = weights * logits.sigmoid()
    overlap = (weighted * masks).sum(_PIXELS)
    union = weighted.sum(_PIXELS) + (weights * masks).sum(_PIXELS) - overlap
    return entropy.sum(_PIXELS) / weights.sum(_PIXELS), 1 - (overlap + 1) / (union + 1)


def total_loss(
    outputs: Outputs, batch: Batch, settings: TrainSettings, taught: SoftTargets | None = None
) -> Tensor:
    """With a teacher, the targets move towards its own, and the features must match its own."""
    weights = boundary_weights(batch.masks)
    is_masked = ~batch.is_unmasked
    has_polyp = ((batch.masks.amax(_PIXELS) > 0.5) | batch.is_unmasked).float()
    masks, presence, terms = batch.masks, has_polyp, []
    if taught is not None:
        masks = masks.lerp(taught.masks, settings.teacher_share)
        presence = presence.lerp(taught.presence, settings.teacher_share)
        terms.append(settings.feature_weight * feature_loss(outputs.features, taught.features))
    for coarse in outputs.supervised:
        logits = F.interpolate(coarse.float().contiguous(), masks.shape[2:], mode="bilinear")
        entropy, iou = structure_loss(logits, masks, weights)
        if not settings.iou_on_empty:
            iou = iou * has_polyp
        terms.append(((entropy + iou) * is_masked).mean())
    for scores, target, weight, counted in (
        (outputs.gate, batch.gate_targets, settings.gate_weight, is_masked[:, None, None, None]),
        (outputs.presence, presence, settings.presence_weight, None),
        (outputs.mask.amax(_PIXELS), presence, settings.peak_weight, None),
    ):
        if scores is not None:
            entropy = F.binary_cross_entropy_with_logits(scores.float(), target, counted)
            terms.append(weight * entropy)
    return torch.stack(terms).sum()
