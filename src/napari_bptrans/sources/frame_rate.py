"""The rate that a user gives to folders of stills."""

from napari_bptrans.errors import SettingsError

_RATES = (0.001, 10_000)  # Outside these, an overlay cannot give each frame a time of its own.


def check_frame_rate(rate: float | None) -> None:
    if rate is None:
        return
    if isinstance(rate, bool | str) or not _RATES[0] <= rate <= _RATES[1]:
        raise SettingsError(
            f"--clips takes frames a second, from {_RATES[0]} to {_RATES[1]:,}, and not {rate!r}. "
            "Give the rate of the stills, such as 25."
        )
