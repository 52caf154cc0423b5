"""The parts of BP-Trans after the encoder. Shapes are C x H x W for a 352-pixel input."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

WIDTH = 32


def _double(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2.0, mode="bilinear", align_corners=True)


class ConvNorm(nn.Module):
    """Convolution and batch norm. It has no activation: Polyp-PVT's weights rely on that."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
        self.bn = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv(x))


class BoundaryGate(nn.Module):
    """BAG: amplifies the cells that it believes hold boundary key points, by 1 to 2 times."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.score = nn.Sequential(
            ConvNorm(channels, width),
            nn.ReLU(),
            ConvNorm(width, width),
            nn.ReLU(),
            nn.Conv2d(width, 1, 1),
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """C x 11 x 11 to the gated features and the gate's logits, 1 x 11 x 11."""
        logits = self.score(x)
        return x * (1 + logits.sigmoid()), logits


class CascadedFusion(nn.Module):
    """CFM: multiplies the three deep scales into one map of where the polyp is."""

    def __init__(self, channels: list[int]) -> None:
        super().__init__()
        self.reduce = nn.ModuleList(ConvNorm(count, WIDTH, 1) for count in channels)
        self.lift = nn.ModuleList(ConvNorm(count, count) for count in [WIDTH] * 4 + [2 * WIDTH])
        self.merge3 = ConvNorm(2 * WIDTH, 2 * WIDTH)
        self.merge2 = ConvNorm(3 * WIDTH, 3 * WIDTH)
        self.out = ConvNorm(3 * WIDTH, WIDTH)

    def forward(self, x2: Tensor, x3: Tensor, x4: Tensor) -> Tensor:
        """Strides 8, 16 and 32 to 32 x 44 x 44."""
        a2, a3, a4 = (reduce(x) for reduce, x in zip(self.reduce, (x2, x3, x4), strict=True))
        a4 = _double(a4)
        g3 = self.lift[0](a4) * a3
        g2 = self.lift[1](_double(a4)) * self.lift[2](_double(a3)) * a2
        h3 = self.merge3(torch.cat([g3, self.lift[3](a4)], 1))
        h2 = self.merge2(torch.cat([g2, self.lift[4](_double(h3))], 1))
        return self.out(h2)


class CamouflageIdentification(nn.Module):
    """CIM: channel and spatial attention over the finest scale."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // 16, 4)
        self.squeeze = nn.Conv2d(channels, hidden, 1, bias=False)
        self.excite = nn.Conv2d(hidden, channels, 1, bias=False)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)
        self.reduce = ConvNorm(channels, WIDTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        """C x 88 x 88 to 32 x 88 x 88."""
        mean, peak = (
            self.excite(self.squeeze(pooled).relu())
            for pooled in (x.mean((2, 3), keepdim=True), x.amax((2, 3), keepdim=True))
        )
        x = x * (mean + peak).sigmoid()
        summary = torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)
        return self.reduce(x * self.spatial(summary).sigmoid())


def _inner_bins(length: int, like: Tensor) -> Tensor:
    """The middle four of six adaptive pooling bins as a 4 x length matrix, which ONNX can run."""
    matrix = torch.zeros(4, length, dtype=like.dtype, device=like.device)
    for row in range(4):
        start, stop = (row + 1) * length // 6, math.ceil((row + 2) * length / 6)
        matrix[row, start:stop] = 1 / (stop - start)
    return matrix


class SimilarityAggregation(nn.Module):
    """SAM: reasons over 16 graph nodes, placed by the fine features."""

    NODES = 16

    def __init__(self) -> None:
        super().__init__()
        self.state = nn.Conv2d(WIDTH, self.NODES, 1)
        self.projection = nn.Conv2d(WIDTH, self.NODES, 1)
        self.mix_nodes = nn.Conv1d(self.NODES, self.NODES, 1)
        self.mix_channels = nn.Conv1d(self.NODES, self.NODES, 1, bias=False)
        self.extend = nn.Conv2d(self.NODES, WIDTH, 1, bias=False)

    def forward(self, fused: Tensor, fine: Tensor) -> Tensor:
        """Two maps of 32 x 44 x 44 to one."""
        height, width = fused.shape[2:]
        keys = self.projection(fused)
        weighted = keys * fine.softmax(1)[:, 1:2]
        centres = _inner_bins(height, keys) @ weighted @ _inner_bins(width, keys).T
        membership = (centres.flatten(2).mT @ keys.flatten(2)).softmax(1)  # nodes x pixels
        graph = self.state(fused).flatten(2) @ membership.mT  # channels x nodes
        graph = self.mix_channels(self.mix_nodes(graph.mT).mT - graph).relu()
        return fused + self.extend((graph @ membership).unflatten(2, (height, width)))


class Detail(nn.Module):
    """Corrects the stride-8 logits at stride 4, where the fine features show the outline."""

    def __init__(self) -> None:
        super().__init__()
        self.context = ConvNorm(WIDTH, WIDTH, 1)
        self.correction = nn.Sequential(
            nn.ReLU(), ConvNorm(WIDTH, WIDTH // 2), nn.ReLU(), nn.Conv2d(WIDTH // 2, 1, 1)
        )

    def forward(self, logits: Tensor, context: Tensor, fine: Tensor) -> Tensor:
        """1 x 44 x 44, 32 x 44 x 44 and 32 x 88 x 88 to 1 x 88 x 88."""
        logits, context = (
            F.interpolate(x, scale_factor=2.0, mode="bilinear")
            for x in (logits, self.context(context))
        )
        return logits + self.correction(context + fine)
