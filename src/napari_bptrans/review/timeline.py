"""A stack's states and confidence as a picture, for the window and the report, and its ruler."""

import itertools
import math

import numpy as np

from napari_bptrans.project.records import State
from napari_bptrans.review.source_stack import SourceStack, clock

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
STATE_COLOURS = {
    State.UNSEEN: (128, 128, 128, 60),
    State.PREDICTED: (86, 180, 233, 255),
    State.PROPAGATED: (204, 121, 167, 255),
    State.CORRECTED: (240, 228, 66, 255),
    State.ACCEPTED: (0, 158, 115, 255),
    State.UNUSABLE: (90, 90, 90, 255),
}
_POLYP = (230, 120, 0, 170)
_NO_POLYP = (128, 128, 128, 170)
# Where frames share a column, the state that most needs to be seen wins.
_PRECEDENCE = np.array([3, 4, 4, 5, 1, 2])
_TICK_SECONDS = 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 36000


def ruler(stack: SourceStack, shown: range, most: int) -> list[tuple[int, str]]:
    """Up to about ``most`` indices with their texts: round times in a video, else round numbers."""
    times = stack.times[shown.start : shown.stop]
    is_timed = len(stack.sources) == 1 and not stack.sources[0].is_still
    span = times[-1] - times[0]
    if is_timed and span >= most / 3:
        seconds = next((x for x in _TICK_SECONDS if span / x <= most), _TICK_SECONDS[-1])
        ticks = np.arange(math.ceil(times[0] / seconds) * seconds, times[-1] + 1e-6, seconds)
        places = np.unique(np.searchsorted(times, ticks - 1e-6).clip(max=len(times) - 1))
        return [(shown[x], f"{clock(times[x] + 1e-6)} ({shown[x]:,})") for x in places]
    steps = (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
    step = next(step for step in steps if len(shown) / step <= max(most, 1))
    indices = range(math.ceil(shown.start / step) * step, shown.stop, step)
    if not is_timed:
        return [(index, f"{index:,}") for index in indices]
    return [(i, f"{stack.clock(i)}.{int(stack.times[i] % 1 * 10 + 1e-6)} ({i:,})") for i in indices]


def timeline(frame_status: np.ndarray, width: int, height: int) -> np.ndarray:
    """RGBA: confidence as bars, orange where there is a mask, above a band of the states."""
    starts = np.arange(width) * len(frame_status) // width
    sure = np.where(
        frame_status["polyp"] & (frame_status["state"] >= State.CORRECTED),
        1,
        frame_status["confidence"],
    )
    bars = np.maximum.reduceat(sure, starts)
    polyp = np.maximum.reduceat(frame_status["polyp"], starts)
    ranked = _PRECEDENCE[frame_status["state"]] * len(State) + frame_status["state"]
    states = np.maximum.reduceat(ranked, starts) % len(State)
    band = height // 4
    above = height - band - 1
    picture = np.zeros((height, width, 4), np.uint8)
    filled = np.arange(above, 0, -1)[:, None] <= np.round(bars * above)
    picture[:above] = filled[..., None] * np.where(polyp[:, None], _POLYP, _NO_POLYP)
    picture[-band:] = np.array(list(STATE_COLOURS.values()))[states]
    return picture
