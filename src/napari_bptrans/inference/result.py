"""What the network says of one frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from napari_bptrans.masks.appearance import Appearance, appearance_of
from napari_bptrans.masks.key_points import key_points
from napari_bptrans.masks.logit_map import LogitMap, correct_probabilities
from napari_bptrans.masks.outlining import evidence_map, outline_polyps

_OUTSIDE = -30.0  # The logit of margins and side panels.


@dataclass(frozen=True, eq=False)
class Result:
    """One frame's polyps, at the frame's own size.

    Attributes
    ----------
    labels
        H x W uint8: 0 is background, and each polyp has its own id.
    confidence
        From 0 to 1, that the frame holds a polyp. A frame that got no mask keeps it too.
    """

    labels: np.ndarray
    confidence: float

    @cached_property
    def key_points(self) -> np.ndarray:
        """N x 2, y and x: points on each polyp's outline, in order, enough to trace its shape."""
        return key_points(self.labels)


@dataclass(frozen=True, eq=False)
class Detection(Result):
    """The result of segmenting a frame unaided. The largest polyp is label 1.

    ``evidence_map`` is the part of ``logit_map`` that a project stores, and that masks come from.
    """

    logit_map: LogitMap
    evidence_map: LogitMap
    appearance: Appearance
    pcs: bool = False

    @cached_property
    def probabilities(self) -> np.ndarray:
        """H x W float32 for each pixel, never stretched; sharpened if PCS was asked for."""
        logits = np.full(self.labels.shape, _OUTSIDE, np.float32)
        logits[self.logit_map.region.slices] = self.logit_map.enlarged(self.logit_map.region)
        return expit(correct_probabilities(logits) if self.pcs else logits)


def confidence_of(logits: np.ndarray, presence: float) -> float:
    """``presence`` is the presence score's logit, or NaN where the network has none."""
    peak = logits.max()
    return float(expit(peak if np.isnan(presence) else np.minimum(peak, presence)))


def make_result(
    frame: np.ndarray, logit_map: LogitMap, presence: float, *, threshold: float, pcs: bool
) -> Detection:
    confidence = confidence_of(logit_map.logits, presence)
    shape, view = (frame.shape[0], frame.shape[1]), logit_map.region
    evidence = evidence_map(logit_map)
    if confidence < threshold:
        labels = np.zeros(shape, np.uint8)
    else:
        labels = outline_polyps(evidence, shape)
    return Detection(labels, confidence, logit_map, evidence, appearance_of(frame, view), pcs)
