import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from making import (
    TINY,
    add,
    disc,
    label_images,
    noise,
    prediction,
    review,
    save_reviews,
    synthetic,
    write_dataset,
    write_tiny_model,
    write_video,
)

from napari_bptrans import BPTransError, Segmenter
from napari_bptrans.model.catalogue import Provenance, find_model
from napari_bptrans.model.checkpoint import save_checkpoint
from napari_bptrans.model.network import BPTrans
from napari_bptrans.progress import finish
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.sources.dataset import find_pairs
from napari_bptrans.training.data.examples import InMemoryExample
from napari_bptrans.training.data.wall import wall_beside
from napari_bptrans.training.finetune import job as fine_tuning
from napari_bptrans.training.finetune import tuner
from napari_bptrans.training.finetune.presence_calibration import PresenceCalibration
from napari_bptrans.training.finetune.verdict import Outcome, Part
from napari_bptrans.training.settings import FineTuneSettings

BLOB = disc((40, 56), (20, 20), 8).astype(np.uint8)
TURNS = [lambda x: x, np.fliplr, np.flipud, lambda x: x[::-1, ::-1]]
TURNS += [lambda x, turn=turn: turn(x).swapaxes(0, 1) for turn in TURNS[:2]]


def scenes(folder, change=lambda mask: mask, index=24):
    image, mask = synthetic(index)
    return write_dataset(
        folder, {i: (turn(image), turn(change(mask))) for i, turn in enumerate(TURNS)}
    )


def other_scenes(folder, change=lambda mask: mask):
    """The same polyp from elsewhere in the clip, which no test trains on."""
    return scenes(folder / "other", change, index=32)


def most_of_the_view(mask):
    return np.pad(np.ones(np.subtract(mask.shape, 20), bool), 10)


def write_shy_model(path):
    """Random weights whose logits are just under zero, so that a little learning shows."""
    torch.manual_seed(0)
    network = BPTrans(TINY)
    network.presence.bias.data.fill_(10)
    network.detail.correction[-1].bias.data.fill_(-0.1)
    save_checkpoint(network, path, Provenance())
    return path


def tune(project, **settings):
    return finish(fine_tuning.fine_tune(project, FineTuneSettings(device="cpu", **settings)))


def correct(project, source, frames):
    save_reviews(project, {FrameId(source.id, frame): review(BLOB) for frame in frames})


def correct_to(project, dataset):
    for pair in find_pairs(dataset, background="black"):
        (source,) = add(project, pair.image)
        save_reviews(project, {FrameId(source.id, 0): review(pair.read()[1].astype(np.uint8))})


@pytest.mark.parametrize("has_validation_set", [True, False])
def test_wrong_masks_are_reported_as_worse_and_change_nothing(
    project, tmp_path, monkeypatch, has_validation_set
):
    """Without a validation set, the held-out masks are as wrong as the others."""
    monkeypatch.setattr(tuner, "PASSES", 8)
    for index in (24, 28):
        correct_to(project, scenes(tmp_path / f"wrong{index}", lambda mask: ~mask, index))
    validate = other_scenes(tmp_path) if has_validation_set else None
    result = tune(project, validate=validate, learning_rate=3e-3)
    assert result.verdict.outcome == Outcome.WORSE
    assert (result.active, project.models.active) == (False, "fast")


def test_held_out_frames_are_learnt_after_they_have_judged(project, tmp_path, monkeypatch):
    stages, learn = [], tuner.Tuner.learn

    def spy(self, examples, weights, until):
        stages.append({x.frame.frame for x in examples})
        return learn(self, examples, weights, until)

    monkeypatch.setattr(tuner.Tuner, "learn", spy)
    (source,) = add(project, write_video(tmp_path / "a.mp4", [noise(i) for i in range(80)]))
    correct(project, source, range(0, 80, 10))
    project.models.activate(str(write_tiny_model(tmp_path / "t.safetensors")))
    result = tune(project, minutes=0.02)
    assert result.verdict.parts[Part.SAME_VIDEOS].frames == 2 == len(stages[1] - stages[0])
    assert stages[1] == set(range(0, 80, 10))
    assert len(finish(find_model(result.path)).provenance.recipe["frames"]) == 8


def test_the_active_model_is_the_one_to_beat_whichever_is_the_parent(project, tmp_path):
    correct_to(project, scenes(tmp_path / "right"))
    parent = write_shy_model(tmp_path / "tiny.safetensors")
    result = tune(project, model=str(parent), validate=other_scenes(tmp_path), minutes=0.02)
    assert (result.parent, result.verdict.against) == ("tiny", "fast")
    assert result.verdict.old_dice > 0.8
    assert (result.verdict.outcome, project.models.active) == (Outcome.WORSE, "fast")


def test_the_untrained_paper_model_says_in_one_line_what_it_needs(project):
    with pytest.raises(BPTransError, match=r"^[^\n]*recipes/paper.toml[^\n]*$"):
        tune(project, model="paper")


def test_a_run_that_diverges_makes_no_model(project, tmp_path):
    network = BPTrans(TINY)
    network.cfm_out.bias.data.fill_(3e38)  # Finite, so it loads, but the loss overflows.
    save_checkpoint(network, parent := tmp_path / "wild.safetensors", Provenance())
    (source,) = add(project, write_video(tmp_path / "a.mp4", [noise(i) for i in range(4)]))
    correct(project, source, range(4))
    with pytest.raises(BPTransError, match="Lower the learning rate"):
        tune(project, model=str(parent))
    assert (project.models.active, project.models.versions()) == ("fast", [])


def test_a_model_that_is_ahead_becomes_active_and_rolls_back(project, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_bptrans.inference.runtime.find_spec", lambda _: None)
    parent = write_shy_model(tmp_path / "tiny.safetensors")
    project.models.activate(str(parent))
    correct_to(project, scenes(tmp_path / "large", most_of_the_view))

    def mask():
        return Segmenter.load(project.models.resolve(None), "cpu").segment(synthetic(24)[0]).labels

    before = mask()
    result = tune(project, validate=other_scenes(tmp_path, most_of_the_view), learning_rate=3e-3)
    assert result.verdict.new_dice > result.verdict.old_dice
    assert project.models.active == result.model == "tuned-1"
    assert not np.array_equal(mask(), before)
    record = finish(find_model(shutil.copy(result.path, tmp_path / "sent.safetensors"))).provenance
    assert record.parent == finish(find_model(parent)).identity
    assert (len(record.recipe["frames"]), record.recipe["verdict"]["outcome"]) == (
        6,
        result.verdict.outcome,
    )
    project.models.activate(str(parent))
    assert np.array_equal(mask(), before)


@pytest.mark.parametrize(("drift", "left"), [(2, 0), (-1, -1)])
def test_a_greater_readiness_to_see_polyps_in_bare_wall_is_taken_back(drift, left):
    network = BPTrans(TINY)
    examples = [InMemoryExample(noise(i), BLOB > 0) for i in range(3)]
    calibration = PresenceCalibration(network, examples)
    before = calibration.scores()
    network.presence.bias.data += drift
    calibration.restore()
    assert calibration.scores() - before == pytest.approx([left] * 3, abs=1e-4)


@given(label_images)
def test_the_wall_beside_polyps_is_inside_the_frame_and_holds_none_of_them(labels):
    if wall := wall_beside(noise(0, labels.shape), labels):
        assert labels[wall.slices].shape == wall.shape
        assert not labels[wall.slices].any()


def test_cancel_leaves_no_trace(project, tmp_path):
    correct_to(project, scenes(tmp_path / "large", most_of_the_view))
    job = fine_tuning.fine_tune(
        project, FineTuneSettings(model=str(write_tiny_model(tmp_path / "t.safetensors")))
    )
    next(progress for progress in job if getattr(progress, "loss", None))
    job.close()
    assert (project.models.active, project.models.versions()) == ("fast", [])
    assert not (project.folder / "models").exists()


def test_two_processes_under_torchrun_make_one_model(project, tmp_path):
    correct_to(project, scenes(tmp_path / "large", most_of_the_view))
    project.models.activate(str(write_shy_model(tmp_path / "tiny.safetensors")))
    launcher = [
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    options = [
        "--validate",
        other_scenes(tmp_path, most_of_the_view),
        "--learning-rate=3e-3",
        "--device=cpu",
        "--json",
    ]
    command = [
        sys.executable,
        "-m",
        *launcher,
        "-m",
        "napari_bptrans",
        "finetune",
        project.folder,
        *options,
    ]
    run = subprocess.run(
        command,
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    assert run.returncode == 0, run.stderr
    result = json.loads(run.stdout)
    assert result["new_dice"] > result["old_dice"]
    assert [version.name for version in project.models.versions()] == [result["model"]]


def test_too_little_to_learn_from_gets_a_clear_answer(project, tmp_path):
    (source,) = add(project, write_video(tmp_path / "a.mp4", [noise(i) for i in range(6)]))
    project.frames.save_predictions({FrameId(1, i): prediction(BLOB) for i in range(6)})
    save_reviews(project, {FrameId(1, 5): review(BLOB, State.UNUSABLE)})
    for frame, message in enumerate(["no reviewed frames", "only one", "No reviewed frame holds"]):
        with pytest.raises(BPTransError, match=message):
            tune(project)
        save_reviews(project, {FrameId(1, frame): review(0 * BLOB, State.ACCEPTED)})
    correct(project, source, [3])
    result = tune(project, model=str(write_tiny_model(tmp_path / "t.safetensors")), minutes=0.02)
    assert (result.frames, result.verdict.outcome, result.active) == (4, Outcome.UNDECIDED, False)
