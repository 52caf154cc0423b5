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

    def threshold(self, default: float) -> float:
        """The confidence that a mask needs: the model's own, with its odds shifted."""
        against = default * (1 - self.sensitivity)
        return against / (against + (1 - default) * self.sensitivity)

    def origin(self, identity: str) -> str:
        """Names all that decides a mask, so that a rerun knows which frames are done."""
        if self.sensitivity == 0.5:
            return identity
        return f"{identity} sensitivity={self.sensitivity:g}"
