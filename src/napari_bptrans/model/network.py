"""BP-Trans: an encoder, the boundary-aware gate, CFM, CIM and SAM."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_bptrans.model import head
from napari_bptrans.model.config import ModelConfig
from napari_bptrans.model.encoders import build_encoder


class Outputs(NamedTuple):
    """Logits at their own stride; the caller enlarges them.

    Attributes
    ----------
    mask
        The prediction, B x 1 x h x w: z1 + z2 at stride 8, or their refinement at stride 4.
    supervised
        What the segmentation loss sees: z1, z2 and, where there is one, the refinement.
    gate
        B x 1 x H/32 x W/32, if the gate is on.
    presence
        B, if the network scores "a polyp is present".
    features
        The backbone's last map, for distillation.
    """

    mask: Tensor
    supervised: list[Tensor]
    gate: Tensor | None
    presence: Tensor | None
    features: Tensor


def normalise(pixels: Tensor) -> Tensor:
    """B x C x H x W from 0 to 255: colours go to the ImageNet scale, and prompts to 0 to 4."""
    prompts = pixels.shape[1] - 3
    mean = torch.tensor([0.485, 0.456, 0.406] + [0.0] * prompts, device=pixels.device)
    spread = torch.tensor([0.229, 0.224, 0.225] + [0.25] * prompts, device=pixels.device)
    return (pixels.float() / 255 - mean[:, None, None]) / spread[:, None, None]


class BPTrans(nn.Module):
    """The one network class. Its weights start random; `checkpoint` fills them."""

    def __init__(self, config: ModelConfig, *, drop_path: float = 0.0) -> None:
        super().__init__()
        self.config = config
        self.encoder = build_encoder(config, drop_path)
        finest, *deep = self.encoder.channels
        gate_width = config.gate_width or deep[-1]
        self.gate = head.BoundaryGate(deep[-1], gate_width) if config.gate else None
        self.cfm = head.CascadedFusion(deep)
        self.cim = head.CamouflageIdentification(finest)
        self.sam = head.SimilarityAggregation()
        self.cfm_out = nn.Conv2d(head.WIDTH, 1, 1)
        self.sam_out = nn.Conv2d(head.WIDTH, 1, 1)
        self.detail = head.Detail() if config.detail else None
        self.presence = nn.Linear(2 * deep[-1], 1) if config.presence else None
        self.partner: BPTrans | None = None
        if config.partner:
            self.add_partner(config.partner)

    def add_partner(self, encoder: str) -> "BPTrans":
        """Returns the partner, whose weights start random too."""
        alone = replace(self.config, encoder=encoder, adapter_rank=0, partner="")
        self.config = replace(self.config, partner=encoder)
        self.partner = BPTrans(alone).requires_grad_(False)
        return self.partner

    def forward(self, images: Tensor) -> Outputs:
        """Normalised images, B x 3 x H x W with sides that are multiples of 32."""
        scales, last = self.encoder(images)
        if not images.is_cuda or torch.get_autocast_dtype("cuda") != torch.float16:
            return self._decode(scales, last)
        # CFM's triple product and SAM's sum over pixels overflow in float16.
        with torch.autocast(images.device.type, enabled=False):
            return self._decode([x.float() for x in scales], last)

    def _decode(self, scales: list[Tensor], last: Tensor) -> Outputs:
        x1, x2, x3, x4 = scales
        gate = presence = None
        if self.presence is not None:
            presence = self.presence(torch.cat([x4.mean((2, 3)), x4.amax((2, 3))], 1))[:, 0]
        if self.gate is not None:
            x4, gate = self.gate(x4)
        fused = self.cfm(x2, x3, x4)
        fine = self.cim(x1)
        halved = F.interpolate(fine, fused.shape[2:], mode="bilinear", align_corners=True)
        context = self.sam(fused, halved)
        z1, z2 = self.cfm_out(fused), self.sam_out(context)
        if self.detail is None:
            return Outputs(z1 + z2, [z1, z2], gate, presence, last)
        # Each of z1 and z2 is calibrated alone, so their mean is the unbiased start.
        refined = self.detail((z1 + z2) / 2, context, fine)
        return Outputs(refined, [z1, z2, refined], gate, presence, last)
