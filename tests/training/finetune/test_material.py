import shutil
from collections import Counter

import numpy as np
import pytest
from making import add, disc, noise, prediction, review, save_reviews, write_image, write_video

from napari_bptrans import BPTransError, open_project
from napari_bptrans.progress import finish
from napari_bptrans.project.records import IMPORTED, FrameId, State
from napari_bptrans.training.finetune.frames import FrameReader, Kind
from napari_bptrans.training.finetune.holdout import hold_out
from napari_bptrans.training.finetune.mixture import EMPTY_SHARE, mixture
from napari_bptrans.training.finetune.reviewed_frames import list_reviewed
from napari_bptrans.training.finetune.sure_frames import confirm_empty, sure_frames

BLOB = disc((40, 56), (20, 20), 8).astype(np.uint8)
NOTHING = 0 * BLOB


def video(project, path, length, seed=0):
    frames = [noise(1000 * seed + index % 50) for index in range(length)]
    return add(project, write_video(path, frames))[0]


def mark(project, source, frames, *arguments):
    save_reviews(project, {FrameId(source.id, frame): review(*arguments) for frame in frames})


def listed(project):
    return finish(list_reviewed(project)).frames


def shares(project):
    examples, weights = mixture(listed(project), FrameReader(project))
    found = Counter()
    for example, weight in zip(examples, weights, strict=True):
        found[example.frame.kind] += weight
    return found


def test_every_drawn_outline_is_used_however_many(project, tmp_path):
    source = video(project, tmp_path / "a.mp4", 900)
    mark(project, source, range(700), BLOB)
    mark(project, source, range(700, 900), BLOB, State.ACCEPTED, IMPORTED)
    assert [frame.frame for frame in listed(project)] == list(range(900))


@pytest.mark.parametrize("origin", ["model@0", IMPORTED])
def test_a_long_accepted_run_cannot_drown_ten_corrections(project, tmp_path, origin):
    source = video(project, tmp_path / "a.mp4", 1500)
    mark(project, source, range(1000), BLOB, State.ACCEPTED, origin)
    mark(project, source, range(1000, 1400), NOTHING, State.ACCEPTED, "model@0")
    mark(project, source, range(1400, 1500, 10), BLOB)
    found = shares(project)
    assert found[Kind.CORRECTED] >= (1 - EMPTY_SHARE) / 2
    assert 0 < found[Kind.CLEAR] <= EMPTY_SHARE


def test_a_mask_is_learnt_as_it_was_when_the_run_began(project, tmp_path):
    source = video(project, tmp_path / "a.mp4", 2)
    mark(project, source, [0], BLOB)
    (frame,) = listed(project)
    mark(project, source, [0], NOTHING, State.UNUSABLE)
    assert np.array_equal(FrameReader(project).read(frame)[1], BLOB)


def test_a_rejected_lesion_is_a_negative_until_it_is_accepted_again(project, tmp_path):
    source = video(project, tmp_path / "a.mp4", 6)
    project.frames.save_predictions({FrameId(source.id, i): prediction(BLOB) for i in (1, 2, 3)})
    with open_project(project.folder) as work:
        for lesion in work.lesions:
            lesion.reject()
        assert [(x.frame, x.kind) for x in listed(project)] == [
            (i, Kind.REJECTED) for i in (1, 2, 3)
        ]
        assert not FrameReader(project).read(listed(project)[0])[1].any()
        for lesion in work.lesions:
            lesion.accept()
    assert listed(project) == []


def test_reviews_of_a_missing_file_are_counted_and_named(project, tmp_path):
    mark(project, video(project, tmp_path / "a.mp4", 3), range(3), BLOB)
    (tmp_path / "a.mp4").unlink()
    with pytest.raises(BPTransError, match=r"3 reviewed frames, of the missing a\.mp4"):
        finish(list_reviewed(project)).check_enough()


def sure_empty(project):
    return [x for x in finish(sure_frames(project)) if x.kind == Kind.SURELY_EMPTY]


def test_no_frame_near_a_polyp_or_unseen_is_taken_for_empty(project, tmp_path):
    source = video(project, tmp_path / "a.mp4", 300)
    confidences = dict.fromkeys(range(260), 0.01) | {60: 0.9, 190: 0.4, 250: 0.2}
    project.frames.save_predictions(
        {
            FrameId(source.id, index): prediction(BLOB if sure > 0.5 else NOTHING, confidence=sure)
            for index, sure in confidences.items()
        }
    )
    mark(project, source, [0], BLOB)
    stamp = project.frames.stamp()
    found = {frame.frame for frame in sure_empty(project)}
    assert found - {110, 140, 240} == {*range(111, 140), *range(241, 260)} - {250}
    assert project.frames.stamp() == stamp


def test_a_miss_among_stills_of_polyps_is_not_taken_for_empty(project, tmp_path):
    for number in range(12):
        write_image(tmp_path / f"in/{number}.png", noise(number))
    sources = add(project, tmp_path / "in")
    missed, found = prediction(NOTHING, confidence=0.01), prediction(BLOB)
    answers = [found, found, missed, missed, found, found] + [missed] * 6
    project.frames.save_predictions(
        {FrameId(source.id, 0): answer for source, answer in zip(sources, answers, strict=True)}
    )
    assert {frame.source.stem for frame in sure_empty(project)} == {"8", "9", "10", "11"}


def test_a_frame_that_looks_like_a_corrected_one_is_not_taken_for_empty(
    project, tmp_path, segmenter
):
    def wall(turn):
        light = np.rot90(np.tile(np.linspace(0.4, 1, 64), (64, 1)), turn)
        return (light[..., None] * (220, 130, 110)).astype(np.uint8)

    for name, image in {"a/polyp": wall(0), "b/alike": wall(0) - 5, "b/unlike": wall(1)}.items():
        write_image(tmp_path / f"in/{name}.png", image)
    polyp, *others = add(project, tmp_path / "in")
    nothing = np.zeros((64, 64), np.uint8)
    mark(project, polyp, [0], disc((64, 64), (30, 30), 9).astype(np.uint8))
    project.frames.save_predictions(
        {FrameId(source.id, 0): prediction(nothing, confidence=0.01) for source in others}
    )
    job = confirm_empty(sure_empty(project), listed(project), FrameReader(project), segmenter)
    assert [frame.source.name for frame in finish(job)] == ["b/unlike.png"]


def test_a_whole_video_with_its_renamed_copy_and_scenes_of_the_rest_are_held_out(project, tmp_path):
    for number in range(8):
        path = write_video(
            tmp_path / f"in/{number}.mp4", [noise(50 * number + i) for i in range(40)]
        )
        shutil.copy(path, path.with_stem(f"copy of {number}"))
    for source in add(project, tmp_path / "in"):
        mark(project, source, [0, 1, 10] if "copy" in source.name else [20, 30], BLOB)
    holdout = hold_out(listed(project))
    trained = {frame.group for frame in holdout.training}
    assert len(holdout.other_videos) == 5
    assert not trained & {frame.group for frame in holdout.other_videos}
    assert {frame.group for frame in holdout.same_videos} == trained
    for held in holdout.same_videos:
        assert min(abs(x.frame - held.frame) for x in holdout.training if x.group == held.group) > 6


def test_frames_of_an_earlier_round_are_judged_apart(project, tmp_path):
    source = video(project, tmp_path / "a.mp4", 160)
    mark(project, source, range(0, 160, 10), BLOB)
    frames = listed(project)
    holdout = hold_out(frames, {frame.identity for frame in frames[:8]})
    assert [frame.frame for frame in holdout.earlier] == [0, 40]
    assert [frame.frame for frame in holdout.same_videos] == [90, 130]
    assert len(holdout.training) == 12
