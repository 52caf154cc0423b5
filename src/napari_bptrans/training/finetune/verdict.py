"""Whether a fine-tuned model should replace the active one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from statistics import fmean, median

from napari_bptrans.training.finetune.comparison import Comparison, ScoredFrame, compare

_FEWEST_SCENES = 5  # With fewer, the interval rests on too poor an estimate of the spread.
_FEWEST_REVIEWS, _LEAST_GAIN = 2, 0.001
_NOTICEABLE = 0.05  # A smaller loss of Dice is hard to see in an outline.
_FEWEST_ADDED_ALARMS, _ADDED_ALARM_SHARE = 3, 0.1  # Less of either may well be chance.
_FEWEST_SURE_POLYPS, _SAME_POLYP = 3, 0.5  # The latter is a Dice.
_FAR_OFF = 0.4  # A mask with less Dice is not of the same polyp.


class Outcome(StrEnum):
    BETTER = "better"
    UNPROVEN = "unproven"
    UNDECIDED = "too little data to tell"
    WORSE = "worse"


class Part(StrEnum):
    """The sets of held-out frames. Only those of earlier rounds were learnt by a model."""

    SAME_VIDEOS = "same_videos"
    OTHER_VIDEOS = "other_videos"
    DATASET = "dataset"
    EARLIER_ROUNDS = "earlier_rounds"


_TITLES = {
    Part.SAME_VIDEOS: "the rest of the videos and folders that you reviewed",
    Part.OTHER_VIDEOS: "other videos and folders",
    Part.DATASET: "the validation set",
    Part.EARLIER_ROUNDS: "your reviews of earlier rounds",
}
_HEADINGS = {
    Outcome.BETTER: "Better than {}",
    Outcome.UNPROVEN: "Ahead of {}, but unproven on so few frames",
    Outcome.UNDECIDED: "Too little data to tell it from {}",
    Outcome.WORSE: "Worse than {}",
}


@dataclass(frozen=True, kw_only=True)
class Verdict(Comparison):
    """Its own figures are over all the frames that neither model learnt.

    Attributes
    ----------
    against
        The model that was active.
    reason
        Why it is worse.
    worse_frames
        Name, old Dice and new Dice of each frame that lost more than 0.05, the worst first.
    """

    outcome: Outcome
    against: str
    reason: str = ""
    parts: dict[Part, Comparison] = field(default_factory=dict)
    worse_frames: tuple[tuple[str, float, float], ...] = ()

    @property
    def is_ahead(self) -> bool:
        return self.outcome in (Outcome.BETTER, Outcome.UNPROVEN)

    def __str__(self) -> str:
        heading = _HEADINGS[self.outcome].format(self.against)
        lines = [f"{heading}: {self.reason}." if self.reason else f"{heading}."]
        lines += [f"On {_TITLES[part]}: {figures}." for part, figures in self.parts.items()]
        if self.gain is None:
            lines.append("No new review could be held out. Review more frames, further apart.")
        elif Part.SAME_VIDEOS in self.parts and Part.OTHER_VIDEOS not in self.parts:
            lines.append("To learn how it does on other videos, review frames of more videos.")
        if self.gain is not None and self.old_false_alarms is None:
            lines.append("False alarms were not checked: segment or review frames with no polyp.")
        return "\n".join(lines)


def judge(
    scored: Mapping[Part, Sequence[ScoredFrame]], agreements: Sequence[float], against: str
) -> Verdict:
    """``agreements`` are Dice between the two models, where the old is sure and both draw."""
    parts = {part: compare(frames) for part, frames in scored.items() if frames}
    every = [frame for frames in scored.values() for frame in frames]
    fresh = [x for part, frames in scored.items() if part != Part.EARLIER_ROUNDS for x in frames]
    pooled = compare(fresh)
    reviews = sum(frame.is_reviewed for frame in fresh)
    reason = _harm(pooled, parts, every, agreements)
    if reason:
        outcome = Outcome.WORSE
    elif pooled.gain is None or pooled.gain < _LEAST_GAIN or reviews < _FEWEST_REVIEWS:
        outcome = Outcome.UNDECIDED
    elif pooled.interval and pooled.interval[0] > 0 and pooled.scenes >= _FEWEST_SCENES:
        outcome = Outcome.BETTER
    else:
        outcome = Outcome.UNPROVEN
    lost = [frame for frame in every if frame.is_reviewed and frame.change < -_NOTICEABLE]
    lost.sort(key=lambda frame: frame.change)
    return Verdict(
        **vars(pooled),
        outcome=outcome,
        against=against,
        reason=reason,
        parts=parts,
        worse_frames=tuple((frame.name, frame.old.dice, frame.new.dice) for frame in lost),
    )


def _harm(
    pooled: Comparison,
    parts: Mapping[Part, Comparison],
    frames: Sequence[ScoredFrame],
    agreements: Sequence[float],
) -> str:
    """The first sign that the new model would do harm, in words; or nothing."""
    # Masks that are all wrong in the same way agree with each other, held out or not.
    if len(agreements) >= _FEWEST_SURE_POLYPS and fmean(agreements) < _SAME_POLYP:
        return "it draws elsewhere on plain polyps. Check that the masks fit their frames"
    drawn = [x for x in frames if x.old.has_polyp and x.old.has_mask and x.new.has_mask]
    closest = [max(frame.old.dice, frame.new.dice) for frame in drawn]
    if len(drawn) >= _FEWEST_SURE_POLYPS and median(closest) < _FAR_OFF:
        return "the held-out masks lie where neither model draws. Check that they fit their frames"
    if pooled.interval and pooled.interval[1] < 0:
        return "it fits the held-out masks less well"
    for part, figures in parts.items():
        if figures.gain is not None and figures.gain < -_NOTICEABLE:
            return f"it lost on {_TITLES[part]}"
    empty = [frame for frame in frames if not frame.old.has_polyp]
    added = sum(frame.new.has_mask - frame.old.has_mask for frame in empty)
    if added >= max(_FEWEST_ADDED_ALARMS, _ADDED_ALARM_SHARE * len(empty)):
        return f"it draws on {added} more of {len(empty)} frames with no polyp"
    return ""
