"""A stack's states and confidence as a picture, the same in the panel and in the report."""

import numpy as np

from napari_bptrans.project.records import State

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
STATE_COLOURS = {
    State.UNSEEN: (128, 128, 128, 60),
    State.PREDICTED: (86, 180, 233, 255),
    State.PROPAGATED: (204, 121, 167, 255),
    State.CORRECTED: (240, 228, 66, 255),
    State.ACCEPTED: (0, 158, 115, 255),
    State.UNUSABLE: (90, 90, 90, 255),
}
_POLYP = (230, 120, 0, 255)
_NO_POLYP = (128, 128, 128, 170)
# Where frames share a column, the state that most needs to be seen wins.
_PRECEDENCE = np.array([3, 4, 4, 5, 1, 2])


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
