"""Scores on the frames that a recipe holds out, for choosing a model and its threshold.

python benchmarks/validation.py [--recipe RECIPE.toml] [--false-alarms 0.04] [MODEL...]

Each held-out part with polyps is also scored as an old scope would record it, with a fixed seed.
A miss is a polyp frame with no mask, and a polyp's size is its share of the view. A threshold's
false alarms are counted on the parts that have no polyp at all.
"""

import argparse
import itertools
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from material import data
from PIL import Image

from napari_bptrans import Segmenter
from napari_bptrans.cli.console import table
from napari_bptrans.inference.result import make_result
from napari_bptrans.masks.metrics import score_frame
from napari_bptrans.masks.view import crop_resize, field_of_view
from napari_bptrans.model.catalogue import find_model
from napari_bptrans.progress import finish
from napari_bptrans.sources.dataset import Example, Pair
from napari_bptrans.training.data.old_scope import imitate_old_scope
from napari_bptrans.training.recipes.recipe import read_recipe
from napari_bptrans.training.recipes.splits import splits

SIZES = 0, 0.01, 0.03, 0.1, 0.3, 1
THRESHOLDS = 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95
OLD = ", old scope"
# ``dice`` is that of the mask which the frame would get at a threshold of 0.
FRAME = np.dtype([("confidence", float), ("dice", float), ("size", float)])


@dataclass
class OldScope:
    pair: Pair
    seed: int

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        image, mask = self.pair.read()
        view = field_of_view(image)
        square = Image.fromarray(crop_resize(image, view, 320))
        old = imitate_old_scope(square, np.random.default_rng(self.seed))
        return np.asarray(old.resize(view.shape[::-1])), mask[view.slices]


def held_out(recipe: Path) -> dict[str, Sequence[Example]]:
    (split,) = splits(read_recipe(recipe, pretrained=""), data("train"))
    parts: dict[str, Sequence[Example]] = dict(split.validation)
    for name, pairs in split.validation.items():
        if any(pair.read()[1].any() for pair in pairs):
            parts[name + OLD] = [OldScope(pair, seed) for seed, pair in enumerate(pairs)]
    return parts


def score(segmenter: Segmenter, examples: Sequence[Example]) -> np.ndarray:
    """A `FRAME` for each example, from one pass of the network."""
    waiting: deque[tuple[np.ndarray, np.ndarray]] = deque()

    def images() -> Iterator[np.ndarray]:
        for example in examples:
            waiting.append(example.read())
            yield waiting[-1][0]

    rows = []
    for result in segmenter.segment_many(images()):
        image, truth = waiting.popleft()
        drawn = make_result(image, result.logit_map, np.nan, threshold=0, pcs=False).labels
        size = np.count_nonzero(truth) / np.prod(field_of_view(image).shape)
        rows.append((result.confidence, score_frame(drawn, truth).dice, min(size, 1)))
    return np.array(rows, FRAME)


def polyp_scores(frames: np.ndarray, threshold: float) -> list[float | None]:
    """Dice and the share missed, over the frames with a polyp."""
    polyps = frames[frames["size"] > 0]
    if not len(polyps):
        return [None, None]
    is_drawn = polyps["confidence"] >= threshold
    return [np.mean(polyps["dice"] * is_drawn), np.mean(~is_drawn)]


def false_alarms(frames: np.ndarray, threshold: float) -> float | None:
    empty = frames[frames["size"] == 0]
    return np.mean(empty["confidence"] >= threshold) if len(empty) else None


def lowest_threshold(frames: np.ndarray, rate: float) -> float:
    """The threshold with the fewest misses, of those with at most this rate of false alarms."""
    confidences = np.sort(frames["confidence"][frames["size"] == 0])[::-1]
    return float(np.nextafter(confidences[int(rate * len(confidences))], 1))


def report(parts: Mapping[str, np.ndarray], threshold: float, rate: float) -> Iterator[str]:
    rows = [["part", "frames", "Dice", "missed", "false alarms"]]
    for name, frames in parts.items():
        rows.append(
            [name, len(frames), *polyp_scores(frames, threshold), false_alarms(frames, threshold)]
        )
    yield table(rows)

    plain = np.concatenate([frames for name, frames in parts.items() if not name.endswith(OLD)])
    old = np.concatenate([frames for name, frames in parts.items() if name.endswith(OLD)])
    rows = [["polyp size", "frames", "Dice", "missed", "old Dice", "old missed"]]
    for low, high in itertools.pairwise(SIZES):
        sides = [
            frames[(low < frames["size"]) & (frames["size"] <= high)] for frames in (plain, old)
        ]
        scores = [figure for frames in sides for figure in polyp_scores(frames, threshold)]
        rows.append([f"{low:.0%} to {high:.0%}", len(sides[0]), *scores])
    yield table(rows)

    normal = {name: frames for name, frames in parts.items() if not frames["size"].any()}
    pooled = np.concatenate(list(normal.values()) or [plain])
    chosen = lowest_threshold(pooled, rate)
    rows = [["threshold", "Dice", "missed", "old Dice", "old missed", "false alarms", *normal]]
    for value in sorted({*THRESHOLDS, threshold, chosen}):
        alarms = [false_alarms(frames, value) for frames in (pooled, *normal.values())]
        rows.append([value, *polyp_scores(plain, value), *polyp_scores(old, value), *alarms])
    yield table(rows)
    yield f"Fewest misses at {rate:.0%} false alarms: threshold {chosen:.4f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["fast", "accurate"], metavar="MODEL")
    parser.add_argument(
        "--recipe", type=Path, default=Path(__file__).parents[1] / "recipes/fast.toml"
    )
    parser.add_argument("--false-alarms", type=float, default=0.04)
    options = parser.parse_args()
    if not 0 <= options.false_alarms < 1:
        parser.error("--false-alarms is a share, from 0 up to 1")
    examples = held_out(options.recipe)
    if not any(name.endswith(OLD) for name in examples):
        parser.error(f"{options.recipe} holds out no frame with a polyp")
    for model in options.models:
        loaded, own = Segmenter.load(model), finish(find_model(model)).config.threshold
        scored = {name: score(loaded, part) for name, part in examples.items()}
        print(f"{loaded.origin}, at its own threshold of {own:g}")
        print(*report(scored, own, options.false_alarms), sep="\n\n", flush=True)
