"""Which of a stack's frames the grid shows, and in what order."""

from enum import Enum

import numpy as np

from napari_bptrans.project.records import State


class Listing(Enum):
    DOUBTFUL = "Not reviewed, doubtful first"
    WITH_MASK = "Not reviewed, with a mask"
    WITHOUT_MASK = "Not reviewed, with no mask"
    TO_CORRECT = "To correct"
    CORRECTED = "Corrected"
    ACCEPTED = "Accepted"
    UNUSABLE = "Unusable"
    UNSEEN = "Not segmented"


_STATES = {
    Listing.CORRECTED: State.CORRECTED,
    Listing.ACCEPTED: State.ACCEPTED,
    Listing.UNUSABLE: State.UNUSABLE,
    Listing.UNSEEN: State.UNSEEN,
}


def listed(status: np.ndarray, listing: Listing) -> np.ndarray:
    """The indices of the `FRAME_STATUS` rows that belong in a listing, in its order."""
    if listing in _STATES:
        return np.flatnonzero(status["state"] == _STATES[listing])
    if listing is Listing.TO_CORRECT:
        return np.flatnonzero(status["to_correct"])
    is_waiting = np.isin(status["state"], (State.PREDICTED, State.PROPAGATED))
    is_waiting &= ~status["to_correct"]
    if listing is not Listing.DOUBTFUL:
        is_waiting &= status["polyp"] == (listing is Listing.WITH_MASK)
    indices = np.flatnonzero(is_waiting)
    return indices[np.argsort(-status["expected_error"][indices], kind="stable")]
