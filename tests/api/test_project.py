import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from making import dice, disc, synthetic, write_image

from napari_bptrans import BPTransError, open_project

SHAPE = synthetic(20)[1].shape
DRAWN = disc(SHAPE, (50, 50), 9)


@pytest.fixture
def work(tmp_path, clip, segmenter):
    with open_project(tmp_path / "work", reviewer="AB") as project:
        project.segment(clip, device="cpu")
        yield project


@pytest.fixture
def video(work):
    return work.sources["clip.mp4"]


def test_a_frame_says_what_it_is_and_whose(work, video):
    frame = video[5]
    assert (len(video), str(frame.state), frame.reviewer, frame.history) == (
        12,
        "predicted",
        None,
        [],
    )
    assert frame.image.shape == (*SHAPE, 3)
    assert dice(frame.labels, synthetic(24)[1]) > 0.9
    video.correct(5, DRAWN)
    assert np.array_equal(frame.labels, DRAWN)
    assert repr(frame) == "<Frame clip.mp4, frame 5: corrected by AB>"
    (review,) = frame.history
    assert abs(review.time - datetime.now(UTC)) < timedelta(minutes=5)
    assert (review.origin, review.made_from.split("@")[0]) == ("hand", "fast")


def test_any_entry_of_the_history_can_be_restored_after_reopening(work, video):
    video.correct(5, DRAWN)
    video.correct(5, ~DRAWN)
    video.clear(5)
    video.reset(5)
    work.close()
    with open_project(work.folder, reviewer="CD") as project:
        frame = project.sources["clip.mp4"][5]
        history = frame.history
        assert [str(r.state) for r in history] == [
            "corrected",
            "corrected",
            "accepted",
            "predicted",
        ]
        for review in history:
            review.restore()
            assert frame.state == review.state
            assert np.array_equal(frame.labels, review.labels)
        assert [r.reviewer for r in frame.history] == ["AB"] * 4 + ["CD"] * 4


@pytest.mark.parametrize("mark", ["accept", "clear", "mark_unusable", "reset"])
def test_a_range_spares_what_a_person_drew_and_says_so(video, mark):
    for index in (2, 3):
        video.correct(index, DRAWN)
    video.accept(3)
    assert "2 corrected frames spared" in str(getattr(video, mark)(range(12)))
    assert [str(video[index].state) for index in (2, 3)] == ["corrected", "accepted"]
    assert np.array_equal(video[3].labels, DRAWN)


def test_a_frame_with_no_result_is_never_accepted(tmp_path, clip, segmenter):
    with open_project(tmp_path / "sparse") as project:
        project.segment(clip, every=11)
        video = project.sources["clip.mp4"]
        assert (video.accept(5).passed_over, video.accept([0, 5, 6]).passed_over) == (1, 2)
        assert [str(frame.state) for frame in video[:2]] == ["accepted", "unseen"]


def test_propagated_masks_are_nobody_s_and_one_undo(work, video):
    video.correct(5, synthetic(24)[1])
    assert {4, 6} <= set(video.propagate(5, device="cpu").frames)
    assert (str(video[6].state), video[6].reviewer) == ("propagated", None)
    work.undo()
    assert [str(frame.state) for frame in video[4:7]] == ["predicted", "corrected", "predicted"]


def test_sources_go_by_the_names_that_status_shows(work, tmp_path, clip):
    write_image(tmp_path / "stills/a.png", synthetic(20)[0])
    (tmp_path / "other").mkdir()
    (tmp_path / "other/clip.mp4").write_bytes(clip.read_bytes() + bytes(8))
    work.segment([tmp_path / "stills", str(tmp_path / "other")])
    names = [source["name"] for source in work.status()["sources"]]
    assert list(work.sources) == names == ["clip.mp4", "stills", "clip~2.mp4"]
    assert [len(work.sources[name]) for name in [*names, "a.png"]] == [12, 1, 12, 1]
    assert work.sources.get("absent") is None


BAD_CALLS = {
    "shape": (lambda p, v: v.correct(1, np.zeros((3, 3), np.uint8)), "shape"),
    "floats": (lambda p, v: v.correct(1, DRAWN * 0.9), "float64"),
    "labels": (lambda p, v: v.correct(1, DRAWN * 300), "0 to 255"),
    "no mask": (lambda p, v: v.correct(1, None), "shape"),
    "index": (lambda p, v: v.correct(12, DRAWN), "no frame 12"),
    "fraction": (lambda p, v: v[1.5], "whole number"),
    "range": (lambda p, v: v.clear(range(5, 10**12)), "no frame"),
    "truth values": (lambda p, v: v.clear(np.ones(12, bool)), "whole number"),
    "text": (lambda p, v: v.accept("3"), "whole number"),
    "no polyp": (lambda p, v: v.propagate(0), "no mask"),
    "source": (lambda p, v: p.sources["gone"], "no source named 'gone'"),
    "input": (lambda p, v: p.segment("gone.mp4"), "gone.mp4"),
    "no input": (lambda p, v: p.segment([]), "empty"),
    "format": (lambda p, v: p.export("x", format="gif"), "no format 'gif'"),
    "progress": (lambda p, v: p.segment(progress=True), "function"),
}


@pytest.mark.parametrize("kind", BAD_CALLS)
def test_a_bad_argument_is_named_and_changes_nothing(work, video, kind):
    call, message = BAD_CALLS[kind]
    before = work.status()
    with pytest.raises(BPTransError, match=message):
        call(work, video)
    assert work.status() == before


def test_a_closed_project_says_so(work, video):
    frame = video[0]
    work.close()
    for call in (lambda: video[0], lambda: frame.image, lambda: video.clear([0]), work.status):
        with pytest.raises(BPTransError, match="closed"):
            call()
    assert "closed" in repr(work)


def test_a_file_that_is_left_out_is_a_warning_and_progress_is_reported(work, clip):
    (clip.parent / "broken.mp4").write_bytes(b"x")
    stages = []
    with pytest.warns(UserWarning, match=r"broken\.mp4"):
        summary = work.segment(clip.parent, progress=lambda progress: stages.append(progress.stage))
    assert (summary.kept, "Reading files" in stages) == (12, True)


def test_the_reviewer_comes_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("BPTRANS_REVIEWER", "EF")
    with open_project(tmp_path / "new") as project:
        assert project.reviewer == "EF"


def test_reading_and_reviewing_load_neither_torch_nor_napari(work):
    script = """
import sys, napari_bptrans
with napari_bptrans.open_project(sys.argv[1]) as project:
    video = project.sources["clip.mp4"]
    video.correct(1, video[4].labels), video[4].image, video[1].history, project.status()
print(sorted({"torch", "napari", "qtpy", "onnxruntime"} & set(sys.modules)))
"""
    run = subprocess.run(
        [sys.executable, "-c", script, work.folder], capture_output=True, text=True
    )
    assert run.stdout.strip() == "[]", run.stderr
