"""Runs the network in torch: in batches on a GPU, and on a CPU that has no ONNX Runtime."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_bptrans.errors import DeviceError
from napari_bptrans.masks.box import Box
from napari_bptrans.masks.view import crop_resize
from napari_bptrans.model.network import BPTrans, normalise


class InferenceNetwork(nn.Module):
    """The network from pixels to the two outputs that inference needs."""

    def __init__(self, network: BPTrans) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """B x S x S x 3 from 0 to 255, to logits B x h x w and presence B (NaN if it has none)."""
        images = normalise(pixels.permute(0, 3, 1, 2))
        if self.network.config.soften:  # Two box means make the filter 1, 2, 1.
            images = F.avg_pool2d(F.avg_pool2d(F.pad(images, [1] * 4, "replicate"), 2, 1), 2, 1)
        logits, presence = _logits_and_presence(self.network, images)
        if self.network.partner is not None:
            other_logits, other_presence = _logits_and_presence(self.network.partner, images)
            share = self.network.config.partner_share
            logits = logits + share * (other_logits - logits)
            presence = presence + share * (other_presence - presence)
        return logits, presence


def _logits_and_presence(network: BPTrans, images: Tensor) -> tuple[Tensor, Tensor]:
    outputs = network(images)
    logits = outputs.mask[:, 0]
    if outputs.presence is None:
        return logits, torch.full_like(logits[:, 0, 0], torch.nan)
    return logits, outputs.presence


class TorchRuntime:
    """Shares the network that it is given, so a training run can score itself as it goes.

    On CUDA, a few threads take turns: one copies frames in while another's batch runs and a third
    outlines its results. Only the coarse logits come back, which is less than any full-size mask.
    """

    name = "torch"

    def __init__(self, network: BPTrans, device: str) -> None:
        self._device = torch.device(device)
        self._is_cuda = self._device.type == "cuda"
        self.batch_size = 1 if device == "cpu" else 16
        self.workers = 3 if self._is_cuda else 1
        self._size = network.config.size
        self._network = InferenceNetwork(network)
        self._network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._copy_stream = torch.cuda.Stream(self._device) if self._is_cuda else None

    def infer(
        self, frames: Sequence[np.ndarray], regions: Sequence[Box]
    ) -> tuple[np.ndarray, np.ndarray]:
        self._network.eval()
        done: list[tuple[np.ndarray, np.ndarray]] = []
        start = 0
        while start < len(frames):
            tried = self.batch_size
            part = slice(start, start + tried)
            try:
                done.append(self._forward(frames[part], regions[part]))
                start = part.stop
            except torch.OutOfMemoryError as error:
                if tried == 1:
                    raise DeviceError(
                        f"{self._device} has no memory left for one frame. "
                        "Close other programs that use it, or choose the device cpu."
                    ) from error
                self.batch_size = tried // 2
        logits, presence = (np.concatenate(parts) for parts in zip(*done, strict=True))
        return logits, presence

    @torch.inference_mode()
    def _forward(
        self, frames: Sequence[np.ndarray], regions: Sequence[Box]
    ) -> tuple[np.ndarray, np.ndarray]:
        pixels = torch.stack(list(map(self._crop_resize, frames, regions)))
        if self._is_cuda:
            with torch.autocast("cuda", torch.float16):  # The network keeps its head in float32.
                logits, presence = self._network(pixels)
        if not (self._is_cuda and logits.isfinite().all()):
            logits, presence = self._network(pixels)
        return logits.cpu().numpy(), presence.cpu().numpy()

    def _crop_resize(self, frame: np.ndarray, region: Box) -> Tensor:
        if self._device.type == "cpu":
            return torch.tensor(crop_resize(frame, region, self._size))
        crop = frame[region.slices]
        pinned = torch.empty(crop.shape, dtype=torch.uint8, pin_memory=self._is_cuda)
        pinned.numpy()[:] = crop
        if self._copy_stream is None:
            return resize_tensor(pinned.to(self._device), self._size)
        with torch.cuda.stream(self._copy_stream):
            pixels = pinned.to(self._device, non_blocking=True)
        working = torch.cuda.current_stream(self._device)
        working.wait_stream(self._copy_stream)
        pixels.record_stream(working)
        return resize_tensor(pixels, self._size)


def resize_tensor(pixels: Tensor, size: int) -> Tensor:
    """`crop_resize` on the device that holds the pixels: H x W x 3 to size x size x 3."""
    planes = pixels.permute(2, 0, 1)[None].float()
    return F.interpolate(planes, (size, size), mode="bilinear", antialias=True)[0].permute(1, 2, 0)
