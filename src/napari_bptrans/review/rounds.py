"""How much correcting each model's masks needed, round by round."""

from collections import Counter, defaultdict
from typing import NamedTuple

from napari_bptrans.masks.codec import decode_mask
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.store import ProjectStore


class Round(NamedTuple):
    """A model's reviewed frames on which it or the person drew a polyp.

    ``dice`` is the mean between its masks and the person's, where an accepted one scores 1.
    """

    model: str
    accepted: int
    corrected: int
    dice: float

    def __str__(self) -> str:
        reviewed = self.accepted + self.corrected
        return f"you changed {self.corrected:,} of {reviewed:,} masks; Dice {self.dice:.2f}"


def list_rounds(project: ProjectStore) -> Job[dict[str, Round]]:
    """By the model's name."""
    accepted: Counter[str] = Counter()
    corrected: Counter[str] = Counter()
    overlap: dict[str, float] = defaultdict(float)
    for origin, frames in project.reviewed.accepted_by_model().items():
        accepted[_model_name(origin)] += frames
    for correction in project.reviewed.corrections():
        yield Progress("Comparing corrections with predictions")
        model = _model_name(correction.model_origin)
        drawn, wanted = decode_mask(correction.model_mask) > 0, decode_mask(correction.mask) > 0
        corrected[model] += 1
        overlap[model] += 2 * int((drawn & wanted).sum()) / max(int(drawn.sum() + wanted.sum()), 1)
    return {
        model: Round(
            model, accepted[model], corrected[model], (accepted[model] + overlap[model]) / n
        )
        for model, n in (accepted + corrected).items()
    }


def _model_name(origin: str) -> str:
    return origin.rpartition("@")[0] or origin
