"""Every feature through Python, the command line and the panels, on a small and a large input.

xvfb-run -a python benchmarks/speed.py [--decoded-only] [--device D]

Each line has the time for one frame, click or call, how many times quicker that is than one frame
of the baseline, and the process's peak memory. Command-line times include start-up.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from baseline import Baseline, decoded, seconds
from material import bptrans, copy_pairs, data, hardware, hd_frames, hd_video, measure
from PIL import Image

from napari_bptrans import Segmenter, open_frames
from napari_bptrans.exchange.settings import Format
from napari_bptrans.masks.box import bounding_box
from napari_bptrans.sources.dataset import find_pairs

SIZES = {300: 20, 3000: 200}  # Frames of 1080p video, and stills with masks.


def reading(baseline: Baseline, video: Path, count: int) -> None:
    baseline.show(f"Python, open {count:,} frames", seconds(lambda: open_frames(video).close()))
    with open_frames(video) as frames:
        orders = {"decode to RGB": range(300), "seek": [n * 7919 % count for n in range(15)]}
        for name, order in orders.items():
            spent = seconds(lambda some: [frames[index].shape for index in some], order)
            baseline.show(f"Python, {name}, {count:,} frames", spent, len(order))


def correcting(baseline: Baseline, model: str, device: str, frames: list[np.ndarray]) -> None:
    """A click is timed on a frame that the segmenter has not just seen, and then a second."""
    segmenter, times = Segmenter.load(model, device), []
    drawn = [(f, r.labels) for f in frames if (r := segmenter.segment(f)).labels.any()]
    for frame, labels in drawn:
        top, left, bottom, right = bounding_box(labels == 1)
        inside = np.argwhere(labels == 1)
        add, remove = (*inside[len(inside) // 2], True), (*inside[len(inside) // 20], False)
        prompts = {
            "first click, no mask": (None, [add]),
            "later click": (labels, [add, remove]),
            "box": (None, [], (top, left, bottom - 1, right - 1)),
        }
        times.append([seconds(segmenter.refine, frame, *prompt) for prompt in prompts.values()])
    size = f"{frames[0].shape[0]} rows"
    for name, spent in zip(prompts, np.median(times, 0), strict=True):
        baseline.show(f"Python, {model}, {name}, {size}", spent)
    frame, labels = drawn[0]
    clip, found = [np.roll(frame, 2 * step, 1) for step in range(13)], []
    spent = seconds(found.extend, segmenter.propagate(clip, {0: labels}))
    baseline.show(f"Python, {model}, propagate, {size}", spent, len(found))


def commands(baseline: Baseline, folder: Path, device: str, count: int) -> None:
    video, project, imported = folder / "clip.mp4", folder / "project", folder / "imported"
    masks, on = SIZES[count], ["--device", device]
    runs = [
        (f"segment, {count:,} frames", count, ["segment", video, "--project", project, *on]),
        (f"status, {count:,} frames", 1, ["status", project]),
        *(
            (
                f"export {kind}, {count:,} frames",
                count,
                ["export", project, "--format", kind, "--out", folder / kind],
            )
            for kind in Format
        ),
        (f"import, {masks} stills", masks, ["import", folder / "masks", "--project", imported]),
        (f"fine-tune for 3 s, {masks} stills", 1, ["finetune", imported, "--minutes", 0.05, *on]),
    ]
    for name, units, arguments in runs:
        cost = bptrans(*arguments)
        baseline.show(f"command, {name}", cost.seconds, units, cost.megabytes)


def from_files(baseline: Baseline, folder: Path, still: np.ndarray, device: str) -> None:
    for count, masks in SIZES.items():
        (part := folder / str(count)).mkdir()
        copy_pairs(find_pairs(data("test/clinicdb"))[:: 600 // masks][:masks], part / "masks")
        reading(baseline, hd_video(part / "clip.mp4", count), count)
        commands(baseline, part, device, count)
        cost = measure("panels", part, device)
        for name, (spent, units) in json.loads(cost.output).items():
            baseline.show(f"panel, {name}, {count:,} frames", spent, units, cost.megabytes)
    Image.fromarray(still).save(folder / "still.jpg")
    where = ["--project", folder / "others", "--device", device]
    for name, units, arguments in (
        ("--help", 1, ["--help"]),
        ("segment, one still", 1, ["segment", folder / "still.jpg", *where]),
        (
            "segment with accurate, 600 frames",
            600,
            ["segment", hd_video(folder / "600.mp4", 600), "--model", "accurate", *where],
        ),
    ):
        cost = bptrans(*arguments)
        baseline.show(f"command, {name}", cost.seconds, units, cost.megabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decoded-only", action="store_true")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    print(f"{options.device}; {hardware()}")
    frames = hd_frames(100)
    stills = [pair.read()[0] for pair in find_pairs(data("test/kvasir"))[:20]]
    baseline = Baseline(frames[:21], options.device)
    for model, count in (("fast", 100), ("accurate", 30)):
        decoded(baseline, Segmenter.load(model, options.device), frames[:count])
        for images in (stills, frames[::4]):
            correcting(baseline, model, options.device, images)
    if not options.decoded_only:
        with tempfile.TemporaryDirectory() as scratch:
            from_files(baseline, Path(scratch), frames[0], options.device)


if __name__ == "__main__":
    main()
