"""Lesions, through the Python interface, on made-up predictions."""

import csv
import json
import shutil

import numpy as np
import pytest
from making import add, disc, noise, prediction, write_image, write_video

from napari_bptrans import BPTransError, open_project
from napari_bptrans.batch.linking import link_labels
from napari_bptrans.progress import finish
from napari_bptrans.project.records import FrameId

SHAPE = (80, 160)
LEFT, RIGHT = (40, 30), (40, 130)
SECOND_VISIT = range(130, 140)


def polyps(*centres, radius=12):
    labels = np.zeros(SHAPE, np.uint8)
    for label, centre in enumerate(centres, start=1):
        labels[disc(SHAPE, centre, radius)] = label
    return labels


def seen(frame):
    """At 25 a second: a polyp with a lapse, a second beside it, and the first again much later."""
    centres = [RIGHT] if 20 <= frame < 40 else []
    if (10 <= frame < 30 and frame not in (14, 15)) or frame in SECOND_VISIT:
        centres.append(LEFT)
    return centres


def segment(store, seen=seen, radius=12, origin="model@0"):
    masks = {FrameId(1, i): polyps(*seen(i), radius=radius) for i in range(150)}
    store.frames.save_predictions({key: prediction(mask, origin) for key, mask in masks.items()})
    finish(link_labels(store, store.sources[1]))


@pytest.fixture(scope="module")
def video_file(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("in") / "clip.mp4", [noise(0, SHAPE)] * 150)


@pytest.fixture
def work(project, video_file):
    add(project, video_file)
    segment(project)
    with open_project(project.folder, reviewer="AB") as opened:
        yield opened


@pytest.fixture
def video(work):
    return work.sources["clip.mp4"]


def spans(video):
    return [(each.id, each.frames[0], each.frames[-1], each.state) for each in video.lesions]


def annotations(work, path, **options):
    work.export(path, overwrite=True, **options)
    coco = json.loads(path.read_text())
    frames = {image["id"]: image["frame"] for image in coco["images"]}
    return [each | {"frame": frames[each["image_id"]]} for each in coco["annotations"]], frames


def test_a_polyp_keeps_one_id_and_label_and_a_second_visit_is_only_offered(video):
    assert [span[1:3] for span in spans(video)] == [(10, 29), (20, 39), (130, 139)]
    first, second, again = video.lesions
    assert 14 not in first.frames
    assert {video[i].labels[LEFT] for i in first.frames} == {1}
    assert {video[i].labels[RIGHT] for i in second.frames} == {2}
    assert (first.same_as, second.same_as) == (None, None)
    assert again.same_as in (first.id, second.id)


def test_rejecting_one_leaves_the_other_and_is_in_no_export_until_undone(work, video, tmp_path):
    first, second, _ = video.lesions
    before = video[25].labels
    video.accept(26)
    first.reject()
    for index in (25, 26):
        assert (video[index].labels[LEFT], video[index].labels[RIGHT]) == (0, 2)
    assert (first.state, first.reviewer, str(video[12].state)) == ("rejected", "AB", "predicted")
    found, _ = annotations(work, tmp_path / "out.json")
    assert {each["lesion_id"] for each in found if each["frame"] < 100} == {second.id}
    work.undo()
    assert first.state == "predicted"
    assert all(np.array_equal(video[index].labels, before) for index in (25, 26))


def test_accepting_after_rejecting_brings_accepted_outlines_back(video):
    first, second, _ = video.lesions
    before = [frame.labels for frame in video[:40]]
    video.accept(range(5, 27))
    first.reject()
    second.reject()
    video.correct(12, polyps(RIGHT))
    first.accept()
    second.accept()
    assert [i for i in range(40) if not np.array_equal(video[i].labels, before[i])] == [12]
    assert (first.frames[0], str(video[25].state)) == (10, "accepted")


def test_rejecting_spares_a_correction(work, video):
    first = video.lesions[0]
    video.correct(12, drawn := polyps(LEFT, radius=15))
    assert 12 in first.frames
    assert "1 corrected outline spared" in first.reject()
    assert np.array_equal(video[12].labels, drawn)
    assert not video[13].labels.any()
    assert [each.state for each in video.lesions if 12 in each.frames] == ["accepted"]


def test_ids_verdicts_and_facts_survive_another_model(project, video):
    first, second, again = video.lesions
    first.describe(size_mm=6, paris="is")
    first.merge(again)
    first.accept()
    second.reject()
    segment(project, lambda frame: seen(frame - 3)[::-1], radius=15, origin="model@1")
    assert spans(video) == [(first.id, 13, 142, "accepted"), (second.id, 23, 42, "rejected")]
    assert first.facts == {"size_mm": 6, "paris": "0-Is"}
    assert not any(video[index].labels[RIGHT] for index in range(150))
    segment(project, lambda frame: [], origin="model@2")
    assert (first.frames, first.state, len(video.lesions)) == ([], "accepted", 2)
    segment(project, origin="model@3")
    assert spans(video) == [(first.id, 10, 139, "accepted"), (second.id, 20, 39, "rejected")]


def test_untouched_lesions_keep_their_ids_too(project, video):
    before = spans(video)
    segment(project, lambda frame: [], origin="model@1")
    assert not video.lesions
    segment(project, radius=14, origin="model@2")
    assert spans(video) == before


def test_a_rejection_does_not_hide_a_long_sighting_that_nobody_judged(project, video):
    video.lesions[1].reject()
    segment(project, lambda frame: [RIGHT] if frame >= 20 else [], origin="model@1")
    assert (video[30].labels.any(), video[120].labels.any()) == (False, True)


def test_a_split_and_a_merge_survive_segmenting_and_are_each_one_undo(project, work, video):
    before = spans(video)
    first = video.lesions[0]
    first.describe(note="flat")
    later = first.split(18)
    segment(project, radius=13, origin="model@1")
    assert (first.frames[-1], later.frames[0], later.facts) == (17, 18, {})
    later.describe(note="other", size_mm=3)
    assert "note stays flat" in first.merge(later)
    assert first.facts == {"size_mm": 3, "note": "flat"}
    with pytest.raises(BPTransError, match="merged"):
        later.accept()
    work.undo()
    assert (later.frames[0], first.facts) == (18, {"note": "flat"})
    work.undo()
    work.undo()
    assert spans(video) == before


def test_undo_leaves_a_colleague_s_newer_word_on_a_lesion(work, video):
    video.lesions[0].describe(size_mm=5)
    with open_project(work.folder, reviewer="CD") as other:
        other.lesions[0].describe(size_mm=8)
    assert work.undo().left_alone == 1
    assert video.lesions[0].facts == {"size_mm": 8}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a, b: a.describe(note="kept?", size_mm=-1), "above 0"),
        (lambda a, b: a.describe(size_mm=float("nan")), "above 0"),
        (lambda a, b: a.describe(paris="0-IV"), "Choose one of: 0-Ip"),
        (lambda a, b: a.describe(colour="red"), "no fact 'colour'"),
        (lambda a, b: a.split(10), "cannot be split"),
        (lambda a, b: a.merge(a), "itself"),
        (lambda a, b: a.merge(99), "no lesion 99"),
        (lambda a, b: a.merge(b), "is rejected"),
    ],
)
def test_a_bad_change_is_named_and_changes_nothing(video, change, message):
    first, second, _ = video.lesions
    second.reject()
    before = [each.summary() for each in video.lesions]
    with pytest.raises(BPTransError, match=message):
        change(first, second)
    assert [each.summary() for each in video.lesions] == before


def test_confirmed_only_writes_reviewed_frames_and_accepted_lesions(work, video, tmp_path):
    first, second, _ = video.lesions
    second.accept()
    video.accept([0, 11])
    assert str(video[30].state) == "predicted"
    found, frames = annotations(work, tmp_path / "out.json", confirmed_only=True)
    assert sorted(frames.values()) == [0, 11, *range(20, 40)]
    assert [(each["frame"], each["lesion_id"]) for each in found] == [
        (11, first.id),
        *((frame, second.id) for frame in range(20, 40)),
    ]


def test_facts_are_text_in_both_tables(work, video, tmp_path):
    first, second, _ = video.lesions
    first.describe(size_mm=6.5, location="Sigmoid colon", note="=1+1")
    second.reject()
    for kind in ("lesions", "csv"):
        work.export(path := tmp_path / f"{kind}.csv", format=kind)
        rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
        wanted = {
            "lesion_id": str(first.id),
            "size_mm": "6.5",
            "location": "sigmoid",
            "note": "'=1+1",
        }
        assert rows[0].items() >= wanted.items()
        assert str(second.id) not in {row["lesion_id"] for row in rows}


def test_our_coco_brings_lesions_back_as_they_were(work, video, video_file, tmp_path):
    first, _, again = video.lesions
    first.merge(again)
    first.split(18).accept()
    first.describe(histology="SSL")
    work.export(tmp_path / "out.json")
    with open_project(tmp_path / "other", reviewer="CD") as other:
        for _ in range(2):
            other.import_masks(tmp_path / "out.json", images=video_file.parent)
            back, were = (
                [(each.frames, each.state, each.reviewer, each.facts) for each in side.lesions]
                for side in (other, work)
            )
            assert back == were


def test_a_copy_takes_over_the_lesions_of_a_deleted_video(project, video_file, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a.mp4", "b.mp4"):
        shutil.copy(video_file, tmp_path / "in" / name)
    add(project, tmp_path / "in")
    segment(project)
    with open_project(project.folder) as work:
        first, second, _ = work.sources["a.mp4"].lesions
        first.describe(size_mm=6)
        second.reject()
        with pytest.raises(BPTransError, match="reviewed"):
            work.remove_source("a.mp4")
        (tmp_path / "in/a.mp4").unlink()
        add(project, tmp_path / "in")
        project.frames.save_predictions({FrameId(2, 25): prediction(polyps(LEFT, RIGHT))})
        assert [(each.id, each.source) for each in work.lesions] == [(1, "b.mp4"), (2, "b.mp4")]
        assert first.facts == {"size_mm": 6}
        assert not work.sources["b.mp4"][25].labels[RIGHT]


def test_a_polyp_drawn_elsewhere_does_not_take_a_lesion_s_facts(video):
    video.lesions[0].describe(histology="adenoma")
    video.correct(6, polyps((12, 120), radius=8))
    assert [each.facts for each in video.lesions if 6 in each.frames] == [{}]


def test_each_polyp_of_a_still_is_a_lesion(project, work, tmp_path):
    for seed in range(2):
        write_image(tmp_path / f"stills/{seed}.png", noise(seed, SHAPE))
    add(project, tmp_path / "stills")
    stills = work.sources["stills"]
    stills.correct(1, polyps(LEFT, RIGHT))
    assert [(each.source, each.frames) for each in stills.lesions] == [("1.png", [1])] * 2
    assert len({each.id for each in work.lesions}) == 5
