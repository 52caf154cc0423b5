"""What fine-tuning on 40 frames of another hospital gains there, and what it forgets elsewhere.

python benchmarks/adaptation.py [--model M] [--seeds N]

Public masks of ten ClinicDB clips stand in for corrections. Its other clips are scored, and so
is the rest of those ten. The models are thrown away.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from material import bptrans, copy_pairs, data, hardware

from napari_bptrans import Segmenter
from napari_bptrans.inference.evaluation import evaluate
from napari_bptrans.progress import finish
from napari_bptrans.sources.dataset import Pair, find_pairs


def scores(model: str, sets: list[list[Pair]]) -> list[np.ndarray]:
    """Each frame's Dice. On a polyp-free frame, that is 0 for a false alarm and else 1."""
    segmenter = Segmenter.load(model)
    return [np.array([s.dice for s in finish(evaluate(segmenter, pairs))]) for pairs in sets]


def change(old: np.ndarray, new: np.ndarray) -> str:
    before, after = old.mean(), new.mean()
    return (
        f"{before:.3f} to {after:.3f} ({(after - before) / (1 - before):+.1%} of the error removed)"
    )


def main(model: str, seeds: int, folder: Path) -> None:
    sets = [find_pairs(data(f"test/{name}")) for name in ("clinicdb", "kvasir", "polyp-free")]
    hospital, old = sets[0], scores(model, sets)
    print(
        f"{model}; {hardware()}\n"
        f"before: Kvasir {old[1].mean():.3f}, false alarms {1 - old[2].mean():.1%}"
    )
    for seed in range(seeds):
        random = np.random.default_rng(seed)
        train_frames = random.permutation(sorted({pair.group for pair in hospital}))[:10]
        dataset, project = folder / f"set{seed}", folder / f"project{seed}"
        clips = [[pair for pair in hospital if pair.group == clip] for clip in train_frames]
        copy_pairs(given := [p for clip in clips for p in random.permutation(clip)[:4]], dataset)
        bptrans("import", dataset, "--project", project)
        cost = bptrans("finetune", project, "--model", model, "--seed", seed, "--json")
        result = json.loads(cost.output)
        unseen = np.array([pair.group not in train_frames for pair in hospital])
        rest = ~unseen & [pair not in given for pair in hospital]
        new = scores(result["path"], sets)
        print(
            f"seed {seed}: {cost.seconds:.0f} s, {result['verdict']}; "
            f"other clips {change(old[0][unseen], new[0][unseen])}; "
            f"the same clips {change(old[0][rest], new[0][rest])}; "
            f"Kvasir {new[1].mean():.3f}; false alarms {1 - new[2].mean():.1%}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="fast")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.model, options.seeds, Path(scratch))
