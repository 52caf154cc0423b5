"""How often Fine-tune draws each frame."""

from collections.abc import Collection, Sequence

import numpy as np

from napari_bptrans.sources.dataset import Example
from napari_bptrans.training.finetune.frames import FrameExample, FrameReader, Kind, TrainingFrame

EMPTY_SHARE = 0.25  # Of each batch.
_WEIGHTS = {
    Kind.CORRECTED: 1.0,
    Kind.IMPORTED: 1.0,
    Kind.ACCEPTED: 0.3,  # The model draws these well already.
    Kind.REJECTED: 8.0,
    Kind.CLEAR: 2.0,
    Kind.SURELY_EMPTY: 1.0,
}
_CORRECTION_SHARE = 0.05  # Of the polyp frames drawn, each correction has at least this,
_ALL_CORRECTIONS_SHARE = 0.5  # until they have this together.
_ENOUGH_EMPTY = 16.0  # In those weights. Fewer empty frames fill less of the batch.
_NEW_WEIGHT = 2.0


def mixture(
    frames: Sequence[TrainingFrame], reader: FrameReader, new: Collection[TrainingFrame] = ()
) -> tuple[list[Example], list[float]]:
    """Examples and their weights. ``new`` frames missed the first stage, and catch up."""
    weights = np.array([_WEIGHTS[frame.kind] * frame.scenes for frame in frames])
    weights[[frame in new for frame in frames]] *= _NEW_WEIGHT
    is_polyp = np.array([frame.kind.is_outlined for frame in frames])
    is_corrected = np.array([frame.kind == Kind.CORRECTED for frame in frames])
    is_other = is_polyp & ~is_corrected
    least = min(_CORRECTION_SHARE * is_corrected.sum(), _ALL_CORRECTIONS_SHARE)
    if weights[is_corrected].sum() < least * weights[is_polyp].sum():
        weights[is_corrected] *= least / weights[is_corrected].sum()
        weights[is_other] *= (1 - least) / weights[is_other].sum()
    weights[is_polyp] *= (1 - EMPTY_SHARE) / weights[is_polyp].sum()
    weights[~is_polyp] *= EMPTY_SHARE / max(weights[~is_polyp].sum(), _ENOUGH_EMPTY)
    return [FrameExample(reader, frame) for frame in frames], weights.tolist()
