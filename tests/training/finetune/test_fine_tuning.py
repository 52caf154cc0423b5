import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from making import (
    TINY,
    add,
    disc,
    noise,
    prediction,
    review,
    save_reviews,
    synthetic,
    write_dataset,
    write_image,
    write_tiny_model,
    write_video,
)

from napari_bptrans import BPTransError, Segmenter
from napari_bptrans.masks.metrics import FrameScore
from napari_bptrans.model.catalogue import Provenance, find_model
from napari_bptrans.model.checkpoint import save_checkpoint
from napari_bptrans.model.network import BPTrans
from napari_bptrans.progress import finish
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.sources.dataset import find_pairs
from napari_bptrans.training.data.examples import InMemoryExample
from napari_bptrans.training.finetune import job as fine_tuning
from napari_bptrans.training.finetune import reviewed_frames
from napari_bptrans.training.finetune.holdout import hold_out
from napari_bptrans.training.finetune.presence_calibration import PresenceCalibration
from napari_bptrans.training.finetune.verdict import Outcome, judge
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


def split(project):
    chosen, _ = reviewed_frames.choose_frames(project)
    return hold_out(
        finish(reviewed_frames.read_reviewed_frames(project, [frame_id for frame_id, _ in chosen]))
    )


def correct(project, source, frames):
    save_reviews(project, {FrameId(source.id, frame): review(BLOB) for frame in frames})


def correct_to(project, dataset):
    for pair in find_pairs(dataset, background="black"):
        (source,) = add(project, pair.image)
        save_reviews(project, {FrameId(source.id, 0): review(pair.read()[1].astype(np.uint8))})


def test_wrong_masks_are_reported_as_worse_and_change_nothing(project, tmp_path, monkeypatch):
    monkeypatch.setattr(fine_tuning, "EPOCHS", 12)
    correct_to(project, scenes(tmp_path / "wrong", lambda mask: ~mask))
    result = tune(project, validate=other_scenes(tmp_path), learning_rate=3e-3)
    assert result.verdict.outcome == Outcome.WORSE
    assert len(result.verdict.worse_frames) == 6
    assert (result.active, project.models.active) == (False, "fast")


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
    calibration = PresenceCalibration(
        network, [InMemoryExample(noise(i), BLOB > 0) for i in range(3)]
    )
    before = calibration.scores()
    network.presence.bias.data += drift
    calibration.restore()
    assert calibration.scores() - before == pytest.approx([left] * 3, abs=1e-4)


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
    model = write_shy_model(tmp_path / "tiny.safetensors")
    launcher = [
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    options = [
        "--model",
        model,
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


def test_a_video_and_its_renamed_copy_stay_on_one_side(project, tmp_path):
    for number in range(4):
        path = write_video(tmp_path / f"in/{number}.mp4", [noise(9 * number + i) for i in range(6)])
        shutil.copy(path, path.with_stem(f"copy of {number}"))
    for source in add(project, tmp_path / "in"):
        correct(project, source, range(3) if "copy" in source.name else range(3, 6))
    kept, held = split(project)
    assert (len(kept), len(held)) == (18, 6)
    assert not {x.source.fingerprint for x in kept} & {x.source.fingerprint for x in held}


@pytest.mark.parametrize(("milliseconds", "frames_apart"), [(40, 25), (20, 50)])
def test_one_video_is_split_into_stretches_a_second_apart(
    project, tmp_path, milliseconds, frames_apart
):
    frames, times = [noise(i) for i in range(200)], [milliseconds * i for i in range(200)]
    (source,) = add(project, write_video(tmp_path / "a.mp4", frames, times=times))
    correct(project, source, range(0, 200, 5))
    kept, held = split(project)
    assert len(held) == 10
    assert 0 <= min(x.frame for x in held) - max(x.frame for x in kept) - frames_apart <= 5


def test_each_side_gets_polyps_and_polyp_free_frames_and_the_longest_clip_trains(project, tmp_path):
    for number, length in enumerate([20, 2, 2, 3, 3, 3]):
        frames = [noise(100 * number + i) for i in range(length)]
        (source,) = add(project, write_video(tmp_path / f"{number}.mp4", frames))
        mask = BLOB if number < 3 else 0 * BLOB
        save_reviews(project, {FrameId(source.id, i): review(mask) for i in range(length)})
    kept, held = split(project)
    assert {x.mask.any() for x in kept} == {x.mask.any() for x in held} == {True, False}
    assert "0.mp4" not in {x.source.name for x in held}


def test_near_copies_among_stills_never_straddle_the_split(project, tmp_path):
    for number in range(24):
        write_image(tmp_path / f"in/{number}.png", noise(number // 2) // 2 + number % 2)
    for source in add(project, tmp_path / "in"):
        correct(project, source, [0])
    kept, held = ({int(x.source.stem) // 2 for x in side} for side in split(project))
    assert (len(kept), len(held), kept & held) == (9, 3, set())


def verdict(old, new, by_model=False, scene_numbers=None):
    sides = ([FrameScore(dice, *[0] * 6, True, True) for dice in side] for side in (old, new))
    scene_numbers = np.arange(len(old)) if scene_numbers is None else scene_numbers
    return judge(*sides, list("abcdef"), [by_model] * len(old), scene_numbers)


def test_verdicts():
    old, ahead = [0.7] * 6, [0.75, 0.78, 0.8, 0.76, 0.74, 0.79]
    assert verdict(old, ahead).outcome == Outcome.BETTER
    assert verdict(ahead, old).outcome == Outcome.WORSE
    assert verdict(old, ahead, scene_numbers=np.zeros(6, int)).outcome == Outcome.UNPROVEN
    mixed = verdict(old, [0.9, 0.9, 0.7, 0.7, 0.7, 0.4])
    assert (mixed.outcome, mixed.worse_frames) == (Outcome.UNPROVEN, (("f", 0.7, 0.4),))
    assert mixed.interval == pytest.approx((-0.176, 0.209), abs=1e-3)
    assert not verdict([0.9, 0.9, 0.7, 0.7, 0.7, 0.4], old).is_ahead


def test_accepted_predictions_do_not_favour_the_model_that_made_them():
    close = [0.95, 0.96, 0.94, 0.97, 0.95, 0.96]
    assert verdict([1] * 6, close).outcome == Outcome.WORSE
    assert verdict([1] * 6, close, by_model=True).gain == 0
