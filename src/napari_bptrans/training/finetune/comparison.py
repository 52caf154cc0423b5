"""The active model against a fine-tuned one, on one set of held-out frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from napari_bptrans.masks.metrics import FrameScore, summarise
from napari_bptrans.progress import count

_AS_GOOD = 0.9  # People accept outlines that are about this close to their own.


class ScoredFrame(NamedTuple):
    """Both models on one frame.

    Attributes
    ----------
    scene
        A number that near-copies share, so that they count once.
    is_reviewed
        False for a frame that only a model calls empty. It counts for false alarms alone.
    by_model
        Its mask is a prediction, accepted untouched.
    """

    name: str
    old: FrameScore
    new: FrameScore
    scene: int
    is_reviewed: bool = True
    by_model: bool = False

    @property
    def change(self) -> float:
        """An accepted prediction gives the model that made it a Dice of 1, so it is capped."""
        ceiling = _AS_GOOD if self.by_model else 1.0
        return min(self.new.dice, ceiling) - min(self.old.dice, ceiling)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A figure is None where there is no frame to compute it from.

    Attributes
    ----------
    old_dice, new_dice, old_missed, new_missed
        Over the frames with a polyp: Dice, and the share with no mask.
    old_false_alarms, new_false_alarms
        The share of empty frames with a mask.
    gain, interval
        The mean change of Dice over reviewed scenes, with its 95% interval. An empty frame scores
        1 without a mask and 0 with one.
    """

    frames: int = 0
    scenes: int = 0
    old_dice: float | None = None
    new_dice: float | None = None
    old_missed: float | None = None
    new_missed: float | None = None
    old_false_alarms: float | None = None
    new_false_alarms: float | None = None
    gain: float | None = None
    interval: tuple[float, float] | None = None

    def __str__(self) -> str:
        parts = []
        if self.old_dice is not None:
            parts.append(f"Dice {self.old_dice:.2f} to {self.new_dice:.2f}")
            parts.append(f"missed {self.old_missed:.0%} to {self.new_missed:.0%}")
        if self.old_false_alarms is not None:
            parts.append(f"false alarms {self.old_false_alarms:.0%} to {self.new_false_alarms:.0%}")
        return f"{', '.join(parts)} ({count(self.frames, 'frame')})"


def compare(frames: Sequence[ScoredFrame]) -> Comparison:
    if not frames:
        return Comparison()
    reviewed = [frame for frame in frames if frame.is_reviewed]
    _, scenes = np.unique(np.array([x.scene for x in reviewed], int), return_inverse=True)
    changes = np.bincount(scenes, [frame.change for frame in reviewed]) / np.bincount(scenes)
    gain = interval = None
    if len(changes):
        gain = float(changes.mean())
    if gain is not None and len(changes) > 1:
        error = changes.std(ddof=1) / len(changes) ** 0.5
        margin = float(special.stdtrit(len(changes) - 1, 0.975) * error)
        interval = gain - margin, gain + margin
    old, new = summarise([x.old for x in frames]), summarise([x.new for x in frames])
    return Comparison(
        frames=len(frames),
        scenes=len(changes),
        old_dice=old.polyp_dice,
        new_dice=new.polyp_dice,
        old_missed=old.missed_rate,
        new_missed=new.missed_rate,
        old_false_alarms=old.false_alarm_rate,
        new_false_alarms=new.false_alarm_rate,
        gain=gain,
        interval=interval,
    )
