"""Frames judged alone, against deciding over time, with the same answers of the network.

python benchmarks/lesions.py [MODEL] [--test]

It runs on the clips that recipes/fast.toml holds out, or with --test on the test clips. A simulated
clip is a polyp frame and a normal frame, two seconds each with a cut between them, under a moving
camera. The unrelated stills are shuffled into one video.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import simulation
from material import data

from napari_bptrans import Segmenter
from napari_bptrans.cli.console import table
from napari_bptrans.inference.evaluation import SeenFrame, group_clips, score_clip, see_frames
from napari_bptrans.inference.settings import OperatingPoint
from napari_bptrans.masks.clip_metrics import summarise_clips
from napari_bptrans.masks.codec import has_polyp
from napari_bptrans.masks.metrics import summarise
from napari_bptrans.sources.dataset import Pair, find_pairs
from napari_bptrans.training.recipes.recipe import read_recipe
from napari_bptrans.training.recipes.splits import splits

POLYPGEN_RATE = 7
SIMULATED_CLIPS, SCENE_SECONDS = 12, 2
HEADINGS = [
    *("clips", "judged", "frames", "Dice", "missed", "false", "lesions found"),
    *("false episodes", "blinks", "id switches", "main id"),
]

type Clips = Sequence[Sequence[SeenFrame]]


def material(*, is_test: bool) -> tuple[list[list[Pair]], list[Pair]]:
    """The real clips, with and without polyps, and some stills."""
    if is_test:
        parts = [
            find_pairs(data("test") / name)
            for name in ("polypgen-c6-video", "polyp-free", "polypgen-c6")
        ]
    else:
        recipe = read_recipe(Path(__file__).parents[1] / "recipes/fast.toml", pretrained="")
        (split,) = splits(recipe, data("train"))
        parts = [
            list(split.validation[name])
            for name in ("polypgen-video", "polyp-free", "polypgen-stills")
        ]
    return group_clips(parts[0]) + group_clips(parts[1]), parts[2]


def simulate(segmenter: Segmenter, polyps: Sequence[Pair], normal: Sequence[Pair]) -> Clips:
    clips = []
    for number in range(SIMULATED_CLIPS):
        scenes = [pairs[number * len(pairs) // SIMULATED_CLIPS] for pairs in (polyps, normal)]
        if number % 2 == 0:
            scenes.reverse()
        frames = [
            frame
            for place, pair in enumerate(scenes)
            for frame in simulation.simulated_frames(pair, SCENE_SECONDS, 2 * number + place)
        ]
        clips.append(list(see_frames(segmenter, frames)))
    return clips


def compare(name: str, clips: Clips, rate: float, point: OperatingPoint) -> Iterator[list[object]]:
    for judged in ("alone", "over time"):
        scores = [score_clip(clip, rate, point, alone=judged == "alone") for clip in clips]
        frames = [frame for of_frames, _ in scores for frame in of_frames]
        total = summarise_clips([of_clip for _, of_clip in scores])
        yield [
            name,
            judged,
            len(frames),
            summarise(frames).dice,
            sum(frame.has_polyp and not frame.has_mask for frame in frames),
            sum(frame.has_mask and not frame.has_polyp for frame in frames),
            f"{total.lesions_found} of {total.lesions}",
            total.false_episodes,
            total.blinks,
            total.id_switches,
            total.main_id_share,
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="fast", metavar="MODEL")
    parser.add_argument("--test", action="store_true")
    options = parser.parse_args()
    segmenter = Segmenter.load(options.model)
    point = segmenter.operating_point
    clips, stills = material(is_test=options.test)
    *real, seen_stills = (list(see_frames(segmenter, pairs)) for pairs in (*clips, stills))
    rows = [HEADINGS, *compare("real", real, POLYPGEN_RATE, point)]

    polyps, normal = [], []
    for pairs, seen in zip([*clips, stills], [*real, seen_stills], strict=True):
        shown = [pair for pair, frame in zip(pairs, seen, strict=True) if has_polyp(frame.truth)]
        polyps += shown
        normal += [] if shown else pairs
    simulated = simulate(segmenter, polyps, normal)
    for rate in (10, 30, 60):
        slower = [clip[:: simulation.RATE // rate] for clip in simulated]
        rows += compare(f"simulated, {rate} a second", slower, rate, point)

    unrelated = seen_stills + [frame for clip in real for frame in clip[:: len(clip) // 3 + 1]]
    shuffled = [unrelated[index] for index in np.random.default_rng(0).permutation(len(unrelated))]
    # Lesions, blinks and ids mean nothing here.
    rows += [[*row[:6], *[None] * 5] for row in compare("unrelated stills", [shuffled], 25, point)]
    print(f"{segmenter.origin}, at its own threshold of {point.own_threshold:g}")
    print(table(rows))
