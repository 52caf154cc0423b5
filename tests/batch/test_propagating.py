import numpy as np
import pytest

from napari_bptrans import BPTransError
from napari_bptrans.batch.propagating import choose_references
from napari_bptrans.project.frame_table import FRAME_STATUS
from napari_bptrans.project.records import State

TIMES = np.arange(2000) / 25


@pytest.fixture
def frame_status():
    """Corrections at 400, 410 and 900, "no polyp" at 100 and 420, and a prediction at 1500."""
    rows = np.zeros(2000, FRAME_STATUS)
    rows["state"][[100, 400, 410, 420, 900]] = State.CORRECTED
    rows["polyp"][[400, 410, 900, 1500]] = True
    return rows


def test_nearby_reviews_join_in_and_distant_ones_only_bound(frame_status):
    assert choose_references(frame_status, TIMES, 410, None) == ([400, 410, 420], range(101, 900))
    assert choose_references(frame_status, TIMES, 1500, None) == ([1500], range(901, 2000))


def test_a_range_uses_every_review_in_it(frame_status):
    assert choose_references(frame_status, TIMES, 1500, range(405, 1501)) == (
        [410, 420, 900],
        range(405, 1501),
    )


@pytest.mark.parametrize("index", [420, 405])
def test_a_frame_without_a_mask_is_no_start(frame_status, index):
    with pytest.raises(BPTransError, match="no mask"):
        choose_references(frame_status, TIMES, index, None)


def test_nearby_is_measured_in_seconds(frame_status):
    assert choose_references(frame_status, TIMES / 2.4, 410, None)[0] == [100, 400, 410, 420, 900]
