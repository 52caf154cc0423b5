"""What an import did, frame by frame."""

from dataclasses import dataclass, field

from napari_bptrans.errors import SourceError
from napari_bptrans.progress import count

_NAMED = 3  # The text names this many frames of a kind; the lists hold them all.


@dataclass(kw_only=True)
class Imported:
    """Counts of frames, but for ``dropped``.

    Attributes
    ----------
    accepted
        With a person's label from the file: ``polyp`` with a mask, and ``clear`` without.
    predicted, propagated
        With a model's mask from the file, which stays a model's.
    unchanged
        Those of the above that the project had already, so that nothing was added.
    unlabelled
        Nobody outlined them or called them clear; ``unlabelled_frames`` names them.
    kept
        They keep a different mask that they had; ``kept_frames`` names them.
    dropped
        How many annotations or parts of masks were left out, by reason.
    failed
        They could not be imported; ``failures`` gives each cause once.
    """

    accepted: int = 0
    polyp: int = 0
    clear: int = 0
    predicted: int = 0
    propagated: int = 0
    unchanged: int = 0
    unlabelled: int = 0
    kept: int = 0
    failed: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    unlabelled_frames: list[str] = field(default_factory=list)
    kept_frames: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def fail(self, error: SourceError) -> None:
        self.failed += 1
        self.failures.append(str(error))

    def drop(self, reason: str, number: int = 1) -> None:
        if number:
            self.dropped[reason] = self.dropped.get(reason, 0) + number

    def __str__(self) -> str:
        lines = [
            f"{count(self.accepted, 'mask')} imported as accepted: "
            f"{self.polyp:,} with a polyp, {self.clear:,} clear."
        ]
        if self.predicted or self.propagated:
            lines.append(
                f"{self.predicted:,} predicted and {self.propagated:,} propagated, "
                "which are not accepted."
            )
        if self.unchanged:
            lines.append(f"The project had {self.unchanged:,} of these already.")
        if self.unlabelled:
            lines.append(
                f"{count(self.unlabelled, 'frame')} left unlabelled "
                f"({_some(self.unlabelled_frames)}). If those with no annotation were looked at "
                "and have no polyp, add --unlabelled-is-clear."
            )
        if self.kept:
            lines.append(
                f"{count(self.kept, 'frame')} kept a different mask ({_some(self.kept_frames)}). "
                "--replace supersedes it, but never a person's with a model's."
            )
        lines += [f"{number:,} dropped: {reason}." for reason, number in self.dropped.items()]
        if self.failed:
            lines.append(f"{count(self.failed, 'frame')} could not be imported.")
        return "\n".join(lines)


def _some(titles: list[str]) -> str:
    return "; ".join(titles[:_NAMED] if len(titles) <= _NAMED else [*titles[:_NAMED], "..."])
