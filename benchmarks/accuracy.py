"""The model card's scores: every test set as ``bptrans evaluate`` scores it, and changed ones.

python benchmarks/accuracy.py [MODEL...]
"""

import sys
from dataclasses import dataclass

import numpy as np
from material import data
from PIL import Image

from napari_bptrans import Segmenter
from napari_bptrans.inference.evaluation import evaluate
from napari_bptrans.masks.metrics import summarise
from napari_bptrans.masks.view import field_of_view
from napari_bptrans.progress import finish
from napari_bptrans.sources.dataset import Pair, find_pairs


@dataclass
class WithMargins:
    """As a processor shows it: a dark margin all round, wide on the left, with a green panel."""

    pair: Pair

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        image, mask = self.pair.read()
        height, width = mask.shape
        margins = [(height // 20, height // 20), (width // 2, width // 20)]
        image = np.pad(image, [*margins, (0, 0)], constant_values=16)
        image[-height // 2 :, : width // 2] = (40, 180, 140)
        return image, np.pad(mask, margins)


@dataclass
class WithoutMargins:
    pair: Pair

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        image, mask = self.pair.read()
        view = field_of_view(image).slices
        return image[view], mask[view]


@dataclass
class OnScreen:
    """At ``size`` and ``corner`` on a black 1080p screen, perhaps beside another picture."""

    pair: Pair
    size: tuple[int, int]
    corner: tuple[int, int]
    inset: Pair | None = None

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        image, mask = self.pair.read()
        screen, truth = Image.new("RGB", (1920, 1080)), Image.new("1", (1920, 1080))
        screen.paste(Image.fromarray(image).resize(self.size), self.corner)
        truth.paste(Image.fromarray(mask > 0).resize(self.size), self.corner)
        if self.inset:
            screen.paste(Image.fromarray(self.inset.read()[0]).resize((720, 640)), (20, 400))
        return np.asarray(screen), np.asarray(truth)


if __name__ == "__main__":
    sets = {folder.name: find_pairs(folder) for folder in sorted(data("test").iterdir())}
    sets["kvasir, margins added"] = [WithMargins(pair) for pair in sets["kvasir"]]
    sets["polyp-free, margins cropped"] = [WithoutMargins(pair) for pair in sets["polyp-free"]]
    sets["kvasir, small view"] = [OnScreen(p, (480, 400), (700, 300)) for p in sets["kvasir"]]
    sets["kvasir, large inset"] = [
        OnScreen(pair, (1100, 1000), (800, 40), inset)
        for pair, inset in zip(sets["kvasir"], sets["gastrovision-normal"], strict=False)
    ]
    for model in sys.argv[1:] or ["fast", "accurate"]:
        segmenter = Segmenter.load(model)
        print(f"{segmenter.origin:<30}    Dice  polyp Dice  no mask  false alarms")
        for name, examples in sets.items():
            scores = summarise(finish(evaluate(segmenter, examples)))
            figures = scores.dice, scores.polyp_dice, scores.missed_rate, scores.false_alarm_rate
            print(
                f"{name:<28}",
                *("-".rjust(9) if f is None else f"{f:9.3f}" for f in figures),
                flush=True,
            )
