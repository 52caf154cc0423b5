import numpy as np
import pytest
from making import disc, noise, synthetic, write_video

from napari_bptrans import BPTransError, open_project
from napari_bptrans.batch.propagating import choose_references
from napari_bptrans.inference.predictor import Predictor
from napari_bptrans.inference.result import make_result
from napari_bptrans.masks.box import Box
from napari_bptrans.masks.logit_map import LogitMap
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


@pytest.fixture
def two_visits(tmp_path, monkeypatch):
    """A polyp on frames 0 to 5 and 16 to 19, merged into one lesion."""
    monkeypatch.setattr("napari_bptrans.training.adapting.STEPS", 2)
    indices = [*range(22, 28), *[0] * 10, *range(30, 34)]
    clip = write_video(tmp_path / "clip.mp4", [synthetic(index)[0] for index in indices])
    with open_project(tmp_path / "work") as work:
        work.segment(clip, device="cpu")
        video = work.sources["clip.mp4"]
        if len(video.lesions) > 1:
            video.lesions[0].merge(video.lesions[1])
        video.correct(1, synthetic(23)[1])
        yield work, video


def states(video):
    return [frame.state for frame in video]


def test_it_covers_every_visit_of_the_lesion_as_one_undo(two_visits):
    work, video = two_visits
    video.clear(range(8, 14))
    before = states(video)
    assert {0, 2, 3, 4, 5, 16, 17, 18, 19} <= set(video.propagate(1, device="cpu").frames)
    masks = [frame.labels for frame in video]
    assert len(video[2].history) == 1
    work.undo()
    assert states(video) == before
    work.redo()
    assert np.array_equal([frame.labels for frame in video], masks)


def test_the_nearest_frames_are_saved_before_the_model_has_learnt(two_visits):
    _, video = two_visits

    def cancel_at_learning(progress):
        if progress.stage.startswith("Learning"):
            raise InterruptedError

    with pytest.raises(InterruptedError):
        video.propagate(1, device="cpu", progress=cancel_at_learning)
    assert [frame.index for frame in video if str(frame.state) == "propagated"] == [0, 2, 3, 4]


def test_an_undo_stops_it_and_can_be_redone(two_visits):
    work, video = two_visits
    before, undone = states(video), []

    def undo_at_learning(progress):
        if progress.stage.startswith("Learning") and not undone:
            undone.append(work.undo())

    with pytest.raises(BPTransError, match="undone"):
        video.propagate(1, device="cpu", progress=undo_at_learning)
    assert states(video) == before
    assert work.redo().frames == undone[0].frames


def test_propagated_frames_of_a_rejected_lesion_are_not_offered_for_correction(two_visits):
    work, video = two_visits
    reached = video.propagate(1, device="cpu").frames
    for lesion in video.lesions:
        lesion.reject()
    assert not {frame.index for frame in work.worth_correcting(20)} & set(reached)


@pytest.mark.parametrize("is_rejected", [False, True])
def test_another_polyp_keeps_its_mask_unless_it_was_rejected(tmp_path, monkeypatch, is_rejected):
    monkeypatch.setattr("napari_bptrans.training.adapting.STEPS", 1)
    left, right = (disc((64, 128), (32, x), 12) for x in (32, 96))
    logit_map = LogitMap(np.where(left | right, 6.0, -6.0), Box(0, 0, 64, 128))

    def see_both(_, frames):
        return [make_result(frame, logit_map, 6, threshold=0.5, pcs=False) for frame in frames]

    monkeypatch.setattr(Predictor, "_segment_batch", see_both)
    clip = write_video(tmp_path / "clip.mp4", [noise(0, (64, 128))] * 6)
    with open_project(tmp_path / "work") as work:
        work.segment(clip, device="cpu")
        video = work.sources["clip.mp4"]
        assert len(video.lesions) == 2
        if is_rejected:
            for lesion in video.lesions:
                lesion.reject()
        video.correct(0, left)
        video.propagate(0, device="cpu")
        ours, other = np.hsplit(video[2].labels, 2)
        assert str(video[2].state) == "propagated"
        assert (ours.any(), other.any()) == (True, not is_rejected)
