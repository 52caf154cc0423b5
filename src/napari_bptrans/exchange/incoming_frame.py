"""A frame of an import, as the reader of each format gives it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from napari_bptrans.errors import SourceError
from napari_bptrans.exchange.authorship import Authorship
from napari_bptrans.exchange.import_lesions import IncomingLesion
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.sources.files import Input


class NoOutlineError(SourceError):
    """A frame is said to show a polyp, and the file does not say where."""


class IncomingMask(NamedTuple):
    """``specks`` counts the tiny parts that were dropped from the labels."""

    labels: np.ndarray
    authorship: Authorship = Authorship()
    specks: int = 0
    lesions: Mapping[int, IncomingLesion] | None = None  # By label, in our own exports.


class IncomingFrame(NamedTuple):
    """A frame of a file or of a known source.

    ``read`` gives its mask at the frame's true height and width. It is None if nobody labelled
    the frame.
    """

    target: Input | SourceRecord
    frame: int
    read: Callable[[tuple[int, int]], IncomingMask] | None
