"""Which model runs, where, and how readily it draws."""

from dataclasses import dataclass

from napari_bptrans.errors import SettingsError


@dataclass(frozen=True, kw_only=True)
class SegmenterSettings:
    """The arguments of `Segmenter.load`, as the panels and the command line share them."""

    model: str = "fast"
    device: str = "auto"
    sensitivity: float = 0.5
    pcs: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.sensitivity < 1:
            raise SettingsError(
                f"The sensitivity is {self.sensitivity}; use a value between 0 and 1 (default 0.5)."
            )


@dataclass(frozen=True)
class OperatingPoint:
    """A model at a sensitivity. ``own_threshold`` is the model's, at the default sensitivity."""

    identity: str
    own_threshold: float
    sensitivity: float

    @property
    def threshold(self) -> float:
        """The confidence that a mask needs: the model's own, with its odds shifted."""
        against = self.own_threshold * (1 - self.sensitivity)
        return against / (against + (1 - self.own_threshold) * self.sensitivity)

    @property
    def origin(self) -> str:
        """Names all that decides a mask, so that a rerun knows which frames are done."""
        if self.sensitivity == 0.5:
            return self.identity
        return f"{self.identity} sensitivity={self.sensitivity:g}"
