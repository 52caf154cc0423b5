"""Whether a fine-tuned model is better than its parent, on frames that neither learnt from."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy import special

from napari_bptrans.masks.metrics import FrameScore, summarise
from napari_bptrans.progress import count

_FEWEST_SCENES = 5  # With fewer, the interval rests on too poor an estimate of the spread.
_AS_GOOD = 0.9  # People accept outlines that are about this close to their own.
_NOTICEABLE = 0.05  # A smaller loss of Dice is hard to see in an outline.


class Outcome(StrEnum):
    BETTER = "better"
    UNPROVEN = "unproven"
    UNDECIDED = "too little data to tell"
    WORSE = "worse"


@dataclass(frozen=True)
class Verdict:
    """Old against new.

    Attributes
    ----------
    gain, interval
        The mean change of Dice over held-out scenes, with its 95% interval. An empty frame scores
        1 without a mask and 0 with one.
    worse_frames
        Name, old Dice and new Dice of each frame that lost more than 0.05, the worst first.
    """

    outcome: Outcome
    frames: int
    old_dice: float | None = None
    new_dice: float | None = None
    old_false_alarms: float | None = None
    new_false_alarms: float | None = None
    gain: float | None = None
    interval: tuple[float, float] | None = None
    worse_frames: tuple[tuple[str, float, float], ...] = ()

    @property
    def is_ahead(self) -> bool:
        return self.outcome in (Outcome.BETTER, Outcome.UNPROVEN)

    def __str__(self) -> str:
        if self.gain is None:
            return (
                "Too little data to tell: the reviewed frames are too alike for any to be held "
                "out. Review frames from other videos, or further apart."
            )
        heading = "Ahead, but unproven" if self.outcome == Outcome.UNPROVEN else self.outcome
        parts = []
        if self.old_dice is not None:
            parts.append(f"Dice {self.old_dice:.3f} to {self.new_dice:.3f}")
        if self.old_false_alarms is not None:
            parts.append(f"false alarms {self.old_false_alarms:.0%} to {self.new_false_alarms:.0%}")
        parts.append(f"change {self.gain:+.3f}")
        if self.interval:
            parts[-1] += " (95% interval {:+.3f} to {:+.3f})".format(*self.interval)
        frames = count(self.frames, "held-out frame")
        return f"{heading.capitalize()} on {frames}: {', '.join(parts)}."


def judge(
    old: Sequence[FrameScore],
    new: Sequence[FrameScore],
    names: Sequence[str],
    by_model: Sequence[bool],
    scenes: np.ndarray,
) -> Verdict:
    """Compare frame by frame. Frames of one scene are near-copies, and count as one."""
    if not old:
        return Verdict(Outcome.UNDECIDED, 0)
    # An accepted prediction gives the model that made it a Dice of 1, which nothing could match.
    ceiling = np.where(by_model, _AS_GOOD, 1)
    before, after = (np.minimum([score.dice for score in side], ceiling) for side in (old, new))
    changes = np.bincount(scenes, after - before) / np.bincount(scenes)
    gain, interval = float(changes.mean()), None
    outcome = Outcome.UNPROVEN if gain > 0 else Outcome.UNDECIDED
    if len(changes) > 1:
        error = changes.std(ddof=1) / len(changes) ** 0.5
        margin = float(special.stdtrit(len(changes) - 1, 0.975) * error)
        interval = gain - margin, gain + margin
        if gain + margin < 0:
            outcome = Outcome.WORSE
        elif gain - margin > 0 and len(changes) >= _FEWEST_SCENES:
            outcome = Outcome.BETTER
    lost = [i for i in np.argsort(after - before) if after[i] < before[i] - _NOTICEABLE]
    old_scores, new_scores = summarise(old), summarise(new)
    return Verdict(
        outcome,
        len(old),
        old_scores.polyp_dice,
        new_scores.polyp_dice,
        old_scores.false_alarm_rate,
        new_scores.false_alarm_rate,
        gain,
        interval,
        tuple((names[i], old[i].dice, new[i].dice) for i in lost),
    )
