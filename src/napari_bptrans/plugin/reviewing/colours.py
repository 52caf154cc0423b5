"""How a lesion's state looks. Each colour has a sign beside it, for colour-blind readers."""

from typing import NamedTuple

from qtpy.QtGui import QColor
from qtpy.QtWidgets import QWidget

from napari_bptrans.project.lesion_table import ACCEPTED, REJECTED
from napari_bptrans.review.lesions import PREDICTED


class Look(NamedTuple):
    colour: str
    sign: str
    words: str


LESION_LOOKS = {
    PREDICTED: Look("#f0b43c", "?", "to judge"),
    ACCEPTED: Look("#2bb8a0", "✓", "polyp"),
    REJECTED: Look("#a0a0a0", "✕", "rejected"),
}
NEAR_MISS = "#cc79a7"
WRONG = "#f0e442"
CHOSEN = "#56b4e9"


def ink(widget: QWidget, opacity: float = 1.0) -> QColor:
    """The theme's colour for text."""
    colour = widget.palette().windowText().color()
    colour.setAlphaF(opacity)
    return colour
