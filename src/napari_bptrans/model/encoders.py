"""Encoders: each turns images into four feature maps, at strides 4, 8, 16 and 32.

Each also returns its backbone's last map, of ``last_width`` channels at ``last_stride``.
"""

from collections.abc import Callable
from typing import Any

import timm
import torch
from timm.layers import ConvNormAct
from torch import Tensor, nn
from torch.nn import functional as F

from napari_bptrans.errors import ModelError
from napari_bptrans.model.config import ModelConfig

_create: Callable[..., Any] = timm.create_model  # Its models have more than nn.Module declares.


class PyramidEncoder(nn.Module):
    """A timm model that has the four scales itself."""

    def __init__(self, config: ModelConfig, drop_path: float) -> None:
        super().__init__()
        self.backbone = _create(
            config.encoder,
            in_chans=config.channels,
            features_only=True,
            out_indices=(-4, -3, -2, -1),
            drop_path_rate=drop_path,
        )
        if self.backbone.feature_info.reduction() != [4, 8, 16, 32]:
            raise ModelError(
                f"{config.encoder} lacks strides 4, 8, 16 and 32; choose another encoder."
            )
        self.channels: list[int] = self.backbone.feature_info.channels()
        self.last_width, self.last_stride = self.channels[-1], 32

    def forward(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        scales = self.backbone(images)
        return scales, scales[-1]


class LowRankAdapter(nn.Module):
    """A frozen linear layer plus a learnt low-rank change (LoRA)."""

    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = base.weight, base.bias
        self.down = nn.Parameter(torch.randn(rank, base.in_features) * base.in_features**-0.5)
        self.up = nn.Parameter(torch.zeros(base.out_features, rank))

    def forward(self, x: Tensor) -> Tensor:
        change = F.linear(F.linear(x, self.down), self.up)
        return F.linear(x, self.weight, self.bias) + change

    def merged(self) -> nn.Linear:
        layer = nn.Linear(self.weight.shape[1], self.weight.shape[0], device="meta")
        layer.weight = nn.Parameter((self.weight + self.up @ self.down).detach())
        layer.bias = self.bias
        return layer


class ViTEncoder(nn.Module):
    """A plain ViT behind a small neck that makes a pyramid of its one scale."""

    def __init__(self, config: ModelConfig, drop_path: float) -> None:
        super().__init__()
        self.backbone = _create(
            config.encoder, num_classes=0, dynamic_img_size=True, drop_path_rate=drop_path
        )
        depth = len(self.backbone.blocks)
        self.taps = [depth * quarter // 4 - 1 for quarter in (1, 2, 3, 4)]
        if config.adapter_rank:
            self.backbone.requires_grad_(False)
            # The first quarter stays as it is, so no gradient need pass through it.
            adapted = self.backbone.blocks[depth // 4 :]
            for name, layer in list(adapted.named_modules()):
                if isinstance(layer, nn.Linear):
                    adapted.set_submodule(name, LowRankAdapter(layer, config.adapter_rank))
        self.channels = [32, 64, 192, 128]
        self.last_width, self.last_stride = self.backbone.embed_dim, 16
        self.mix = ConvNormAct(4 * self.backbone.embed_dim, 192, 1)
        self.finer = nn.Sequential(nn.ConvTranspose2d(192, 64, 2, stride=2), nn.GELU())
        self.coarser = ConvNormAct(192, 128, 3, stride=2)
        # Patches are too coarse for an outline, so the finest scale comes from the pixels.
        self.stem = nn.Sequential(ConvNormAct(3, 16, 3, stride=2), ConvNormAct(16, 32, 3, stride=2))

    def forward(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        # One patch for every 16 pixels, whatever the patch size.
        patch = self.backbone.patch_embed.patch_size[0]
        size = [side // 16 * patch for side in images.shape[2:]]
        layers = self.backbone.forward_intermediates(
            F.interpolate(images, size, mode="bilinear"),
            indices=self.taps,
            norm=True,
            intermediates_only=True,
        )
        mixed = self.mix(torch.cat(layers, 1))
        return [self.stem(images), self.finer(mixed), mixed, self.coarser(mixed)], layers[-1]


def build_encoder(config: ModelConfig, drop_path: float) -> PyramidEncoder | ViTEncoder:
    # Only plain names: timm would fetch anything spelt "hf-hub:...".
    if config.encoder not in timm.list_models():
        raise ModelError(f"timm has no encoder named {config.encoder!r}; check the spelling.")
    if config.encoder.startswith("vit_"):
        if config.prompts:
            raise ModelError("A plain ViT cannot take prompts; choose an encoder with four scales.")
        return ViTEncoder(config, drop_path)
    if config.adapter_rank:
        raise ModelError(f"Adapters need a plain ViT; set adapter_rank = 0 for {config.encoder}.")
    return PyramidEncoder(config, drop_path)


def first_layers(config: ModelConfig) -> tuple[str, ...]:
    """The encoder's layers that cost much to train and gain little from a few frames."""
    if config.encoder.startswith("mobilenetv3"):
        return "conv_stem", "bn1", "blocks.0", "blocks.1"
    return ()


def merge_adapters(network: nn.Module) -> None:
    """Fold every adapter into its layer, after which it costs nothing at inference."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, LowRankAdapter):
            network.set_submodule(name, layer.merged())
