"""The speed that all others are ratios to, and segmenting decoded frames against it.

The baseline is Polyp-PVT as published: eager float32 torch, one decoded frame at a time.
"""

import time
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image

from napari_bptrans import Segmenter
from napari_bptrans.model.config import ModelConfig
from napari_bptrans.model.network import BPTrans, normalise


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


class Baseline:
    def __init__(self, frames: list[np.ndarray], device: str) -> None:
        network = BPTrans(ModelConfig(gate=False)).eval().to(device)

        @torch.no_grad()
        def segment(frame: np.ndarray) -> np.ndarray:
            small = np.array(Image.fromarray(frame).resize((352, 352), Image.Resampling.BILINEAR))
            pixels = torch.tensor(small, device=device).permute(2, 0, 1)[None].contiguous()
            logits = network(normalise(pixels)).mask
            whole = torch.nn.functional.interpolate(logits, frame.shape[:2], mode="bilinear")
            return (whole > 0).cpu().numpy()

        self.each = float(np.median([seconds(segment, frame) for frame in frames]))
        self.show("baseline, decoded frames", self.each)

    def show(self, name: str, spent: float, count: int = 1, megabytes: float = 0) -> None:
        each, memory = spent / count, f"{megabytes:.0f} MB" * bool(megabytes)
        print(f"{name:<58}{1000 * each:9.2f} ms {self.each / each:8.2f}x  {memory}", flush=True)


def decoded(baseline: Baseline, segmenter: Segmenter, frames: list[np.ndarray]) -> None:
    ways = {
        "segment": lambda some: [segmenter.segment(frame).confidence for frame in some],
        "segment_many": lambda some: [r.confidence for r in segmenter.segment_many(some)],
        "segment_many, key points": lambda some: [
            r.key_points for r in segmenter.segment_many(some)
        ],
    }
    for name, work in ways.items():
        work(frames[: 2 * segmenter.runtime.batch_size])
        model = segmenter.origin.partition("@")[0]
        baseline.show(f"Python, {model}, {name}", seconds(work, frames), len(frames))
