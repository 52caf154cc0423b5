import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
from making import (
    add,
    answers,
    disc,
    noise,
    prediction,
    review,
    stored,
    synthetic,
    write_image,
    write_video,
)

from napari_bptrans import BPTransError
from napari_bptrans.batch import cluster
from napari_bptrans.batch.labelling import label_frames, label_paths
from napari_bptrans.batch.settings import BatchSettings
from napari_bptrans.inference.settings import SegmenterSettings
from napari_bptrans.progress import finish
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.project.store import ProjectStore, project_folder

CPU = SegmenterSettings(device="cpu")


def label(project, *paths, segmenter=CPU, **settings):
    return finish(label_paths(project, paths, BatchSettings(segmenter=segmenter, **settings)))


@pytest.fixture(scope="module")
def procedure(tmp_path_factory, segmenter):
    """A clip with a polyp in frames 43 to 76, and the masks of an unbroken run."""
    folder = tmp_path_factory.mktemp("procedure")
    order = [52] * 43 + [20, 22] * 17 + [54] * 43
    path = write_video(folder / "long.mp4", [synthetic(i)[0] for i in order], options={"g": "16"})
    with ProjectStore(folder / "project", create=True) as project:
        assert label(project, path).with_polyp == 34
        return path, answers(project)


def test_a_second_run_does_only_what_is_missing(project, clip):
    first = label(project, clip.parent)
    write_image(clip.parent / "new.jpg", synthetic(24)[0])
    second = label(project, clip.parent)
    assert (first.labelled, first.with_polyp) == (12, 6)
    assert (second.labelled, second.kept) == (1, 12)


def test_another_model_replaces_predictions_and_never_human_work(project, clip):
    label(project, clip)
    painted = disc(synthetic(20)[1].shape, (50, 50), 9).astype(np.uint8)
    states = [State.CORRECTED, State.ACCEPTED, State.UNUSABLE]
    project.reviews.add({FrameId(1, 3 + i): review(painted, s) for i, s in enumerate(states)})
    summary = label(project, clip, segmenter=SegmenterSettings(device="cpu", sensitivity=0.7))
    assert summary.labelled == 9
    assert project.frames.record(FrameId(1, 7)).origin.endswith("sensitivity=0.7")
    for offset, state in enumerate(states):
        assert stored(project, 1, 3 + offset)[0] == state
        assert np.array_equal(stored(project, 1, 3 + offset)[1], painted)


def test_bad_files_are_reported_and_passed_over(project, clip):
    (clip.parent / "broken.mp4").write_bytes(b"no video")
    cut = write_image(clip.parent / "cut.jpg", synthetic(20)[0])
    cut.write_bytes(cut.read_bytes()[:3000])
    short = write_video(clip.parent / "short.mkv", [noise(i) for i in range(20)])
    short.write_bytes(short.read_bytes()[: short.stat().st_size // 2])
    for _ in range(2):
        summary = label(project, clip.parent)
        for failure, name in zip(
            summary.failures, ["broken.mp4", "cut.jpg", "short.mkv"], strict=True
        ):
            assert name in failure
    assert {name for name, _ in answers(project)} == {"clip.mp4", "short.mkv"}


def test_every_nth_frame_is_dense_around_detections(project, procedure):
    path, expected = procedure
    label(project, path, every=10)
    found = answers(project)
    assert {frame for _, frame in found} == {*range(0, 120, 10), *range(34, 86)}
    assert all(expected[key] == mask for key, mask in found.items())


def test_another_model_on_every_nth_frame_leaves_no_mask_of_the_old_one(project, procedure):
    path, _ = procedure
    (source,) = add(project, path)
    old = disc((source.height, source.width), (50, 50), 9).astype(np.uint8)
    project.frames.save_predictions(
        {FrameId(1, 3): prediction(old), FrameId(1, 15): prediction(0 * old)}
    )
    label(project, path, every=10)
    assert not stored(project, 1, 3)[1].any()
    assert stored(project, 1, 15)[0] == State.UNSEEN


def test_a_run_killed_midway_resumes_to_the_same_masks(tmp_path, procedure):
    path, expected = procedure
    folder = tmp_path / "project"
    command = [sys.executable, "-m", "napari_bptrans", "segment", path, "--project", folder]
    done = 0
    with subprocess.Popen([*command, "--device", "cpu"], stderr=subprocess.DEVNULL) as run:
        while not done and run.poll() is None:
            time.sleep(0.02)
            if project_folder(folder):
                with ProjectStore(folder) as project:
                    done = len(answers(project))
        run.kill()
    with ProjectStore(folder) as project:
        assert 0 < label(project, path).labelled < len(expected)
        assert answers(project) == expected


def test_two_dask_workers_one_of_them_killed_give_the_same_masks(project, procedure, monkeypatch):
    path, expected = procedure
    monkeypatch.setattr(cluster, "TASK_FRAMES", 10)
    (source,) = add(project, path)
    with ExitStack() as stack:
        engine = finish(cluster.start_cluster(BatchSettings(segmenter=CPU, workers=2), stack))
        workers = list(engine.client.run(os.getpid).values())
        assert len(set(workers)) == 2
        for process in map(psutil.Process, [os.getpid(), *workers]):
            hosts = {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"}
            assert hosts == {"127.0.0.1"}

        def kill_one(progress):
            if progress.done == 15 and len(workers) == 2:
                os.kill(workers.pop(), signal.SIGKILL)

        summary = finish(label_frames(project, engine, lambda: [(source, range(120))]), kill_one)
        assert len(workers) == 1
        assert (summary.labelled, summary.failures) == (120, [])
        assert answers(project) == expected

        still = write_image(project.folder.parent / "a.png", synthetic(20)[0])
        assert label(project, still, scheduler=engine.client.scheduler.address).with_polyp == 1


def test_a_scheduler_that_cannot_be_joined_is_named(project, clip):
    with pytest.raises(BPTransError, match="nonsense://"):
        label(project, clip, scheduler="nonsense://127.0.0.1:1")
