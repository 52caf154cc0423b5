"""Simulated clicks, boxes and propagation.

python benchmarks/interaction.py [MODEL...]

Each click goes to the deepest pixel of the missed or the wrongly included area, until IoU 0.90
or ten clicks. Propagation starts from the true mask of every sixth frame that has a polyp, and is
scored on the next five frames; empty against empty scores 1.
"""

import itertools
import sys
from collections.abc import Iterator, Sequence

import numpy as np
from material import data

from napari_bptrans import Segmenter
from napari_bptrans.masks.box import bounding_box
from napari_bptrans.masks.metrics import score_frame
from napari_bptrans.masks.prompts import simulated_click
from napari_bptrans.sources.dataset import Pair, find_pairs


def clicks_needed(
    segmenter: Segmenter, image: np.ndarray, truth: np.ndarray, labels: np.ndarray
) -> int:
    clicks = []
    while len(clicks) < 10 and score_frame(labels, truth).jaccard < 0.9:
        clicks.append(simulated_click(labels > 0, truth > 0))
        labels = segmenter.refine(image, labels, clicks).labels
    return len(clicks)


def box_dice(segmenter: Segmenter, image: np.ndarray, truth: np.ndarray) -> float:
    top, left, bottom, right = bounding_box(truth)
    result = segmenter.refine(image, box=(top, left, bottom - 1, right - 1))
    return score_frame(result.labels, truth).dice


def propagated(segmenter: Segmenter, pairs: Sequence[Pair]) -> Iterator[tuple[float, float, float]]:
    """Each scored frame's Dice by propagating, by segmenting it alone, and by copying the mask."""
    for _, clip in itertools.groupby(pairs, lambda pair: pair.group):
        frames, truths = zip(*(pair.read() for pair in clip), strict=True)
        for start in (i for i in range(0, len(frames), 6) if truths[i].any()):
            stretch = frames[start : start + 6]
            found = dict(segmenter.propagate(stretch, {0: truths[start] > 0}))
            for step, truth in enumerate(truths[start + 1 : start + 6], start=1):
                carried = found[step].labels if step in found else np.zeros_like(truth)
                masks = carried, segmenter.segment(stretch[step]).labels, truths[start]
                yield tuple(score_frame(mask, truth).dice for mask in masks)


if __name__ == "__main__":
    stills = [pair.read() for pair in find_pairs(data("test/kvasir"))]
    for model in sys.argv[1:] or ["fast", "accurate"]:
        loaded = Segmenter.load(model)
        own = [clicks_needed(loaded, x, y, loaded.segment(x).labels) for x, y in stills]
        bare = [clicks_needed(loaded, x, y, np.zeros_like(y)) for x, y in stills]
        boxes = [box_dice(loaded, x, y) for x, y in stills]
        clips = np.mean(list(propagated(loaded, find_pairs(data("test/polypgen-c6-video")))), 0)
        print(
            f"{loaded.origin}: {np.mean(own):.2f} clicks from its own mask, {np.mean(bare):.2f} "
            f"from nothing; Dice from a box {np.mean(boxes):.3f}; propagated {clips[0]:.3f}, "
            f"segmented alone {clips[1]:.3f}, copied {clips[2]:.3f}",
            flush=True,
        )
