"""How many corrections a simulated user needs, with and without Fine-tune.

python benchmarks/correcting.py [--model M] [--seed N] [--minutes M]

The project is PolypGen centre 6's clips. The user opens the frame that the project names as most
worth correcting, and accepts it if its Dice is 0.9, or else gives it the public mask. That goes on
until the mean Dice over all frames is 0.90; an empty frame scores 1 without a mask. With the loop,
every tenth correction is followed by Fine-tune and by labelling again.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from material import data, hardware

from napari_bptrans import open_project
from napari_bptrans.inference.evaluation import group_clips
from napari_bptrans.masks.metrics import score_frame
from napari_bptrans.sources.dataset import find_pairs

GOAL = 0.9
ROUND = 10
RATE = 1  # Frames a second: these clips keep only every 10th to 80th frame.


def simulate(folder: Path, model: str, minutes: float, seed: int) -> str:
    """With no ``minutes``, there is no loop."""
    dataset = data("test/polypgen-c6-video")
    truths = {
        (clip[0].group, index): pair.read()[1] > 0
        for clip in group_clips(find_pairs(dataset))
        for index, pair in enumerate(clip)
    }
    with open_project(folder) as project:
        project.use_model(model)
        project.segment(dataset / "images", clips=RATE)
        sources = dict(project.sources)

        def dice_of(key: tuple[str, int]) -> float:
            return score_frame(sources[key[0]][key[1]].labels, truths[key]).dice

        dice = {key: dice_of(key) for key in truths}
        curve, corrections, accepted = [np.mean(list(dice.values()))], 0, 0
        while np.mean(list(dice.values())) < GOAL:
            (frame,) = project.worth_correcting(1)
            key = frame.source, frame.index
            if dice[key] >= GOAL:
                sources[frame.source].accept(frame.index)
                accepted += 1
                continue
            sources[frame.source].correct(frame.index, truths[key])
            dice[key] = 1.0
            corrections += 1
            if corrections % ROUND == 0:
                if minutes and project.fine_tune(minutes=minutes, seed=seed).active:
                    project.relabel()
                    dice = {key: dice_of(key) for key in truths}
                curve.append(np.mean(list(dice.values())))
    steps = ", ".join(f"{value:.3f}" for value in curve)
    return f"{corrections} corrections and {accepted} frames accepted; Dice by round: {steps}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="fast")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minutes", type=float, default=3)
    options = parser.parse_args()
    print(f"{options.model}; {hardware()}")
    for name, budget in (("without the loop", 0), ("with the loop", options.minutes)):
        with tempfile.TemporaryDirectory() as scratch:
            result = simulate(Path(scratch, "project"), options.model, budget, options.seed)
        print(f"{name}: {result}", flush=True)
