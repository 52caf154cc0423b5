"""Distillation: a student learns from a teacher's masks and features, on the pixels it sees."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_bptrans.model.network import BPTrans, Outputs


class SoftTargets(NamedTuple):
    """What a teacher says of a batch.

    Attributes
    ----------
    masks
        Probabilities, B x 1 x S x S.
    presence
        B probabilities that a polyp is present.
    features
        Its encoder's last map, with each channel standardised over the batch.
    """

    masks: Tensor
    presence: Tensor
    features: Tensor


@torch.no_grad()
def soft_targets(teacher: BPTrans, images: Tensor, student_size: int) -> SoftTargets:
    """The teacher sees the images enlarged, by as much as its own size exceeds the student's."""
    side = images.shape[-1]
    enlarged = max(round(side * teacher.config.size / student_size / 32), 2) * 32
    outputs = teacher(F.interpolate(images, enlarged, mode="bilinear"))
    logits = outputs.mask.float()
    presence = logits.amax((1, 2, 3)) if outputs.presence is None else outputs.presence.float()
    return SoftTargets(
        F.interpolate(logits, side, mode="bilinear").sigmoid(),
        presence.sigmoid(),
        F.batch_norm(outputs.features.float(), None, None, training=True),
    )


class Student(nn.Module):
    """A network, with a layer that predicts the teacher's features at stride 16 from its own."""

    def __init__(self, network: BPTrans, teacher: BPTrans) -> None:
        super().__init__()
        self.network = network
        factor = network.encoder.last_stride // 16
        self.projection = nn.Sequential(
            nn.Conv2d(network.encoder.last_width, teacher.encoder.last_width * factor**2, 1),
            nn.PixelShuffle(factor),
        )

    def forward(self, images: Tensor) -> Outputs:
        outputs = self.network(images)
        return outputs._replace(features=self.projection(outputs.features))


def feature_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """One minus the cosine between two feature maps, as a mean over their cells."""
    target = F.interpolate(target, predicted.shape[2:], mode="bilinear")
    return 1 - F.cosine_similarity(predicted.float(), target).mean()
