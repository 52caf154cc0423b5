"""What Fine-tune gains on another hospital, and what it forgets elsewhere.

python benchmarks/adaptation.py [same] [other] [--model M] [--seeds N...] [--minutes M]

Public masks stand in for corrections, all of frames with a polyp. The models are thrown away.

same    1 polyp frame in 8 of PolypGen centre 6's clips; scored on their other polyp frames.
other   200 frames from half of ClinicDB's clips; scored on its other clips.

The project also holds, segmented and unreviewed, the other frames of those clips, with the polyps
that the model misses. In "other" it holds five polyp-free clips that no bundled model learnt too.
False alarms are counted on the two polyp-free test sets, which no project holds.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from material import bptrans, copy_pairs, data, hardware

from napari_bptrans import Segmenter
from napari_bptrans.inference.evaluation import evaluate
from napari_bptrans.masks.metrics import FrameScore, summarise
from napari_bptrans.progress import finish
from napari_bptrans.sources.dataset import Pair, find_pairs

UNLEARNT_CLIPS = "neg03", "neg07", "neg11", "neg13", "neg15"


class Trial(NamedTuple):
    project: list[Pair]
    corrected: list[Pair]
    scored: list[Pair]


def same_clips(seed: int) -> Trial:
    pairs = find_pairs(data("test/polypgen-c6-video"))
    polyps = [pair for pair in pairs if pair.read()[1].any()]
    corrected = polyps[3 * seed % 8 :: 8]
    return Trial(pairs, corrected, [pair for pair in polyps if pair not in corrected])


def other_clips(seed: int) -> Trial:
    pairs, random = find_pairs(data("test/clinicdb")), np.random.default_rng(seed)
    clips = random.permutation(sorted({pair.group for pair in pairs}))
    held = [pair for pair in pairs if pair.group in clips[: len(clips) // 2]]
    empty = [x for x in find_pairs(data("train/polyp-free")) if x.group in UNLEARNT_CLIPS]
    corrected = [held[index] for index in random.permutation(len(held))[:200]]
    return Trial(held + empty, corrected, [pair for pair in pairs if pair not in held])


def scores(model: str, pairs: list[Pair]) -> dict[Pair, FrameScore]:
    return dict(zip(pairs, finish(evaluate(Segmenter.load(model), pairs)), strict=True))


def fine_tuned(trial: Trial, model: str, options: list[object], folder: Path) -> dict[str, object]:
    """Through the command line, as a user with masks from elsewhere would."""
    dataset, project = folder / "set", folder / "project"
    copy_pairs(trial.project, dataset)
    bptrans("segment", dataset / "images", "--project", project, "--model", model)
    copy_pairs(trial.corrected, folder / "corrections")
    bptrans("import", folder / "corrections", "--project", project)
    bptrans("models", project, "--use", model)
    cost = bptrans("finetune", project, *options, "--json")
    return json.loads(cost.output) | {"seconds": cost.seconds}


def main(model: str, kinds: list[str], seeds: list[int], minutes: float) -> None:
    kvasir = find_pairs(data("test/kvasir"))
    empty = find_pairs(data("test/polyp-free")) + find_pairs(data("test/gastrovision-normal"))
    old = scores(model, kvasir + empty)
    print(f"{model}; {hardware()}; {minutes:g} minutes")
    for kind in kinds:
        for seed in seeds:
            trial = {"same": same_clips, "other": other_clips}[kind](seed)
            old |= scores(model, [pair for pair in trial.scored if pair not in old])
            with tempfile.TemporaryDirectory() as folder:
                options = ["--seed", seed, "--minutes", minutes]
                result = fine_tuned(trial, model, options, Path(folder))
                new = scores(str(result["path"]), trial.scored + kvasir + empty)
            (a, b), (c, d), (e, f) = (
                [summarise([side[pair] for pair in pairs]) for side in (old, new)]
                for pairs in (trial.scored, kvasir, empty)
            )
            print(
                f"{kind}, seed {seed}: {result['frames']} frames and {result['unreviewed_empty']} "
                f"unreviewed, {result['seconds']:.0f} s, {result['verdict']}, "
                f"{'active' if result['active'] else 'NOT active'}; Dice {a.dice:.3f} to "
                f"{b.dice:.3f} ({(b.dice - a.dice) / (1 - a.dice):.0%} of the error removed); "
                f"missed {a.missed_rate:.1%} to {b.missed_rate:.1%}; Kvasir {c.dice:.3f} to "
                f"{d.dice:.3f}; false alarms {e.false_alarm_rate:.1%} to {f.false_alarm_rate:.1%}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", choices=["same", "other"])
    parser.add_argument("--model", default="fast")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--minutes", type=float, default=3)
    given = parser.parse_args()
    main(given.model, given.kinds or ["same", "other"], given.seeds, given.minutes)
