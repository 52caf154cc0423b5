"""Simulated clicks, boxes and propagation.

python benchmarks/interaction.py [MODEL...] [--offsets N...] [--both-ends]

Each click goes to the deepest pixel of the missed or the wrongly included area, until IoU 0.90
or ten clicks. Propagation starts from the true mask of every sixth frame that has a polyp, and is
scored on the next five frames; empty against empty scores 1. Each offset is another choice of
those frames. With --both-ends, the frame after the five has its true mask too.
"""

import argparse
import itertools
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


def propagated(
    segmenter: Segmenter, pairs: Sequence[Pair], offset: int, *, twice: bool = False
) -> Iterator[tuple[float, float]]:
    """Each scored frame's Dice by propagating, and by segmenting it alone."""
    for _, clip in itertools.groupby(pairs, lambda pair: pair.group):
        frames, truths = zip(*(pair.read() for pair in clip), strict=True)
        for start in (i for i in range(offset, len(frames), 6) if truths[i].any()):
            stretch, masks = frames[start : start + 7], {0: truths[start] > 0}
            if twice and len(stretch) == 7:
                masks[6] = truths[start + 6] > 0
            found = dict(segmenter.propagate(stretch[: 7 if twice else 6], masks))
            for step, truth in enumerate(truths[start + 1 : start + 6], start=1):
                carried = found[step].labels if step in found else np.zeros_like(truth)
                alone = segmenter.segment(stretch[step]).labels
                yield score_frame(carried, truth).dice, score_frame(alone, truth).dice


def report_prompts(segmenter: Segmenter) -> None:
    stills = [pair.read() for pair in find_pairs(data("test/kvasir"))]
    own = [clicks_needed(segmenter, x, y, segmenter.segment(x).labels) for x, y in stills]
    bare = [clicks_needed(segmenter, x, y, np.zeros_like(y)) for x, y in stills]
    boxes = [box_dice(segmenter, x, y) for x, y in stills]
    print(
        f"{segmenter.origin}: {np.mean(own):.2f} clicks from its own mask, {np.mean(bare):.2f} "
        f"from nothing; Dice from a box {np.mean(boxes):.3f}",
        flush=True,
    )


def report_propagation(segmenter: Segmenter, offset: int, *, twice: bool) -> None:
    pairs = find_pairs(data("test/polypgen-c6-video"))
    carried, alone = np.mean(list(propagated(segmenter, pairs, offset, twice=twice)), 0)
    print(
        f"{segmenter.origin}, from frame {offset}{', both ends' if twice else ''}: propagated "
        f"{carried:.3f}, alone {alone:.3f} ({(carried - alone) / (1 - alone):.0%} of the error)",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["fast", "accurate"], metavar="MODEL")
    parser.add_argument("--offsets", type=int, nargs="*", default=[0, 2, 4])
    parser.add_argument("--both-ends", action="store_true")
    options = parser.parse_args()
    for model in options.models:
        loaded = Segmenter.load(model)
        report_prompts(loaded)
        for first in options.offsets:
            report_propagation(loaded, first, twice=options.both_ends)
