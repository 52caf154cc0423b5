"""What fine-tuning on 40 frames of another hospital gains there, and what it forgets elsewhere.

python benchmarks/adaptation.py [--model M] [--seeds N]

Public masks of ten ClinicDB clips stand in for corrections, and its other clips are scored.
The models are thrown away.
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


def main(model: str, seeds: int, folder: Path) -> None:
    sets = [find_pairs(data(f"test/{name}")) for name in ("clinicdb", "kvasir", "polyp-free")]
    hospital, old = sets[0], scores(model, sets)
    print(
        f"{model}; {hardware()}\n"
        f"before: Kvasir {old[1].mean():.3f}, false alarms {1 - old[2].mean():.1%}"
    )
    for seed in range(seeds):
        random = np.random.default_rng(seed)
        taught = random.permutation(sorted({pair.group for pair in hospital}))[:10]
        dataset, project = folder / f"set{seed}", folder / f"project{seed}"
        for clip in taught:
            frames = [pair for pair in hospital if pair.group == clip]
            copy_pairs(random.permutation(frames)[:4], dataset)
        bptrans("import", dataset, "--project", project)
        cost = bptrans("finetune", project, "--model", model, "--seed", seed, "--json")
        result = json.loads(cost.output)
        unseen = np.array([pair.group not in taught for pair in hospital])
        new = scores(result["path"], [[p for p in hospital if p.group not in taught], *sets[1:]])
        before, after = old[0][unseen].mean(), new[0].mean()
        print(
            f"seed {seed}: {cost.seconds:.0f} s, {result['verdict']}; other clips {before:.3f} to "
            f"{after:.3f} ({(after - before) / (1 - before):+.1%} of the error removed); "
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
