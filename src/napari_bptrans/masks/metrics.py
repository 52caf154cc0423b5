"""Scores of a predicted mask against the truth, as the EndoCV challenges define them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage, spatial

from napari_bptrans.masks.box import bounding_box

_EPSILON = 1e-15  # Makes an empty prediction on an empty frame score 1.


class FrameScore(NamedTuple):
    """``hausdorff`` is in pixels between the outlines, and NaN unless both masks have one."""

    dice: float
    jaccard: float
    precision: float
    recall: float
    f2: float
    accuracy: float
    hausdorff: float
    has_polyp: bool
    has_mask: bool


@dataclass(frozen=True)
class Scores:
    """Means over frames. A figure is None where there is no frame to compute it from.

    Attributes
    ----------
    dice, dice_std, jaccard, precision, recall, f2, accuracy
        EndoCV's, over all frames: a correctly empty frame scores 1, and a false alarm 0.
    hausdorff
        In pixels, over frames where both the truth and the prediction have an outline.
    polyp_dice, missed_rate
        Over frames with a polyp: Dice, and the share that got no mask.
    false_alarm_rate
        The share of polyp-free frames that got a mask.
    """

    frames: int
    polyp_frames: int
    dice: float | None
    dice_std: float
    jaccard: float | None
    precision: float | None
    recall: float | None
    f2: float | None
    accuracy: float | None
    hausdorff: float | None
    polyp_dice: float | None
    missed_rate: float | None
    false_alarm_rate: float | None


def score_frame(predicted: np.ndarray, truth: np.ndarray) -> FrameScore:
    """Both are H x W, and anything but 0 is polyp."""
    predicted, truth = predicted > 0, truth > 0
    drawn, real, hit = (int(np.count_nonzero(m)) for m in (predicted, truth, predicted & truth))
    precision = (hit + _EPSILON) / (drawn + _EPSILON)
    recall = (hit + _EPSILON) / (real + _EPSILON)
    return FrameScore(
        dice=(2 * hit + _EPSILON) / (drawn + real + _EPSILON),
        jaccard=(hit + _EPSILON) / (drawn + real - hit + _EPSILON),
        precision=precision,
        recall=recall,
        f2=5 * precision * recall / (4 * precision + recall + _EPSILON),
        accuracy=1 - (drawn + real - 2 * hit) / truth.size,
        hausdorff=_hausdorff(predicted, truth),
        has_polyp=real > 0,
        has_mask=drawn > 0,
    )


def _hausdorff(*masks: np.ndarray) -> float:
    edges = []
    for mask in masks:
        if (box := bounding_box(mask)) is None:
            return float("nan")
        crop = mask[box.slices]
        edges.append(np.argwhere(crop & ~ndimage.binary_erosion(crop)) + box[:2])
    return max(spatial.distance.directed_hausdorff(a, b)[0] for a, b in (edges, edges[::-1]))


def summarise(scores: Sequence[FrameScore]) -> Scores:
    def mean(values: Sequence[float]) -> float | None:
        return float(np.mean(values)) if values else None

    polyps = [score for score in scores if score.has_polyp]
    return Scores(
        frames=len(scores),
        polyp_frames=len(polyps),
        dice=mean([score.dice for score in scores]),
        dice_std=float(np.std([score.dice for score in scores])),
        jaccard=mean([score.jaccard for score in scores]),
        precision=mean([score.precision for score in scores]),
        recall=mean([score.recall for score in scores]),
        f2=mean([score.f2 for score in scores]),
        accuracy=mean([score.accuracy for score in scores]),
        hausdorff=mean([score.hausdorff for score in polyps if score.has_mask]),
        polyp_dice=mean([score.dice for score in polyps]),
        missed_rate=mean([not score.has_mask for score in polyps]),
        false_alarm_rate=mean([score.has_mask for score in scores if not score.has_polyp]),
    )
