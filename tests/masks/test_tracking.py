import numpy as np
import pytest

from napari_bptrans.masks.box import Box
from napari_bptrans.masks.clip_metrics import ClipScorer, summarise_clips
from napari_bptrans.masks.cuts import find_cuts
from napari_bptrans.masks.tracking import Sighting, link_tracks

SHAPE = (500, 600)
PICTURES = np.random.default_rng(0).integers(0, 256, (40, 64), np.uint8)


def at(frame, y, x, side=60):
    return Sighting(frame, Box(int(y), int(x), int(y) + side, int(x) + side), side**2)


def tracks(sightings, rate=25, scenes=()):
    descriptors = {frame: PICTURES[scene].tobytes() for frame, scene in enumerate(scenes)}
    return link_tracks(sightings, np.arange(1000) / rate, descriptors, SHAPE)


@pytest.mark.parametrize("rate", [10, 60])
def test_a_track_bridges_two_seconds_and_no_more(rate):
    back = 2 * rate + 1
    seen = [at(0, 50, 50), at(back, 300, 400), at(2 * back + 1, 300, 400)]
    assert tracks(seen, rate) == [0, 0, 1]


def test_two_polyps_that_pass_each_other_keep_their_tracks():
    pairs = [[at(f, 200, 20 + 45 * f), at(f, 210, 515 - 45 * f)] for f in range(12)]
    assert tracks([each for pair in pairs for each in pair]) == [0, 1] * 12


def test_a_polyp_far_away_on_the_next_frame_is_another():
    assert tracks([at(0, 0, 0), at(1, 0, 5), at(2, 400, 500), at(3, 0, 9)]) == [0, 0, 1, 0]


def test_a_passing_blob_does_not_take_over_a_track():
    seen = [at(f, 200, 200) for f in range(20)] + [at(19, 200, 300), at(22, 200, 260)]
    assert tracks(seen)[-2:] == [1, 0]


def test_a_cut_ends_a_track_and_a_flash_does_not():
    seen = [at(frame, 200, 200) for frame in (0, 1, 2, 6, 7, 8)]
    assert tracks(seen, scenes=[0] * 4 + [1] * 5) == [0, 0, 0, 1, 1, 1]
    assert tracks(seen, scenes=[0] * 4 + [1] + [0] * 4) == [0] * 6
    assert tracks(seen, scenes=range(9)) == list(range(6))
    assert tracks(seen, scenes=[0, 0]) == [0] * 6


def test_motion_that_builds_up_is_no_cut():
    waves = np.cumsum([0, 0.1, 0.3, 0.7, 1, 0.7, 0.3, 0.1])[:, None] + np.arange(64) * np.pi / 8
    panning = (128 + 80 * np.sin(waves)).astype(np.uint8)
    assert not find_cuts(panning).any()
    assert np.flatnonzero(find_cuts(panning[[3, 3, 3, 4, 4, 4]])).tolist() == [3]


def test_a_change_of_light_is_no_cut():
    assert not find_cuts(PICTURES[[0] * 6] // np.uint8([1, 1, 1, 3, 3, 3])[:, None]).any()


def test_clip_scores_count_what_a_reviewer_would():
    # At one frame a second: a lesion that blinks and is cut in two, a false alarm, and a miss.
    truth, masks = "PPPPPP.......PP", "PP.PPP...P....."
    polyp = np.zeros(SHAPE, np.uint8)
    polyp[100:160, 100:160] = 1
    scorer = ClipScorer(1)
    for real, drawn in zip(truth, masks, strict=True):
        scorer.add(polyp * (drawn == "P"), polyp * (real == "P"))
    scores = summarise_clips([scorer.score({f: PICTURES[f // 4].tobytes() for f in range(15)})])
    assert (scores.lesions, scores.lesions_found, scores.false_episodes_per_minute) == (2, 1, 4)
    assert (scores.blinks, scores.id_switches, scores.main_id_share) == (2, 1, 0.6)
