import numpy as np
from making import disc

from napari_bptrans.masks.overlay import thumbnail
from napari_bptrans.masks.painting import label_for

SHAPE = 60, 100


def test_a_stroke_takes_the_nearest_polyp_s_label_or_a_free_one():
    labels = (disc(SHAPE, (30, 15), 8) + 3 * disc(SHAPE, (30, 45), 8)).astype(np.uint8)
    strokes = [disc(SHAPE, (30, x), 2) for x in (15, 28, 33, 90)]
    assert [label_for(labels, stroke, 10) for stroke in strokes] == [1, 1, 3, 2]


def test_a_tiny_polyp_shows_in_a_thumbnail():
    frame, labels = np.full((900, 900, 3), (200, 90, 80), np.uint8), np.zeros((900, 900), np.uint8)
    labels[451:454, 451:454] = 1
    assert (thumbnail(frame, labels, 60) != (200, 90, 80)).any()
