"""Segmenting 1080p frames through Python, the command line and the panel, against the baseline.

python benchmarks/speed.py [--decoded-only] [--device D]

The baseline is Polyp-PVT as published: eager float32 torch, one decoded frame at a time.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from material import bptrans, hardware, hd_frames, hd_video, measure
from PIL import Image

from napari_bptrans import Segmenter, open_frames
from napari_bptrans.model.config import ModelConfig
from napari_bptrans.model.network import BPTrans, normalise


def rate(work: Callable[[list[np.ndarray]], object], frames: list[np.ndarray]) -> float:
    work(frames[:2])
    start = time.perf_counter()
    work(frames)
    return len(frames) / (time.perf_counter() - start)


def baseline_rate(frames: list[np.ndarray], device: str) -> float:
    network = BPTrans(ModelConfig(gate=False)).eval().to(device)

    @torch.no_grad()
    def segment(frame: np.ndarray) -> np.ndarray:
        small = np.array(Image.fromarray(frame).resize((352, 352), Image.Resampling.BILINEAR))
        pixels = torch.tensor(small, device=device).permute(2, 0, 1)[None].contiguous()
        logits = network(normalise(pixels)).mask
        whole = torch.nn.functional.interpolate(logits, frame.shape[:2], mode="bilinear")
        return (whole > 0).cpu().numpy()

    return rate(lambda some: [segment(frame) for frame in some], frames)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decoded-only", action="store_true")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    frames = hd_frames(100)
    baseline = baseline_rate(frames[:20], options.device)

    def show(name: str, per_second: float, note: str = "") -> None:
        print(
            f"{name:<52}{per_second:7.1f} frames/s {per_second / baseline:6.1f}x  {note}",
            flush=True,
        )

    print(f"{options.device}; {hardware()}")
    show("baseline, decoded frames", baseline)
    for model, count in (("fast", 100), ("accurate", 30)):
        segmenter = Segmenter.load(model, options.device)
        ways = {
            "segment": lambda some, s=segmenter: [s.segment(f).confidence for f in some],
            "segment_many": lambda some, s=segmenter: [r.confidence for r in s.segment_many(some)],
            "segment_many with key points": lambda some, s=segmenter: [
                r.key_points for r in s.segment_many(some)
            ],
        }
        for name, work in ways.items():
            show(f"{model}, decoded frames, {name}", rate(work, frames[:count]))
    if not options.decoded_only:
        with tempfile.TemporaryDirectory() as scratch:
            from_files(Path(scratch), frames[0], options.device, show)


def from_files(folder: Path, still: np.ndarray, device: str, show: Callable[..., None]) -> None:
    videos = {count: hd_video(folder / f"{count}.mp4", count) for count in (300, 600, 3000)}
    start = time.perf_counter()
    with open_frames(videos[600]) as frames:
        show("decoding alone, to RGB", sum(1 for _ in frames) / (time.perf_counter() - start))
    for model, count in (("fast", 300), ("fast", 3000), ("accurate", 600)):
        where = ["--project", folder / f"{model}{count}", "--device", device]
        cost = bptrans("segment", videos[count], "--model", model, *where)
        show(
            f"{model}, bptrans segment, {count:,} frames",
            count / cost.seconds,
            f"{cost.megabytes:.0f} MB",
        )
    cost = measure("viewer", "segment", videos[3000], folder / "panel")
    show("fast, the panel, 3,000 frames", 3000 / float(cost.output), f"{cost.megabytes:.0f} MB")
    Image.fromarray(still).save(folder / "still.jpg")
    one = bptrans(
        "segment", folder / "still.jpg", "--project", folder / "still", "--device", device
    )
    print(f"bptrans --help {bptrans('--help').seconds:.2f} s; one still {one.seconds:.2f} s")


if __name__ == "__main__":
    main()
