import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from making import (
    add,
    awkward_masks,
    label_images,
    noise,
    prediction,
    review,
    stored,
    write_image,
    write_video,
)
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from napari_bptrans.exchange.exporting import export
from napari_bptrans.exchange.importing import import_masks
from napari_bptrans.exchange.settings import ExportSettings, Format, ImportSettings
from napari_bptrans.progress import finish
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.project.store import ProjectStore

MASKS = awkward_masks()


def exported(project, out, kind="coco", **options):
    finish(export(project, out, ExportSettings(format=Format(kind), **options)))
    return out


def imported(project, path, **options):
    return finish(import_masks(project, path, ImportSettings(**options)))


def as_coco(project):
    out = exported(project, project.folder / "all.json", overwrite=True)
    return json.loads(out.read_text())


def states(project):
    return [image["state"] for image in as_coco(project)["images"]]


def as_version_0_1(path):
    """It wrote no reviewers, times or fingerprints of frames, and a confidence for every frame."""
    coco = json.loads(path.read_text())
    del coco["info"]["bptrans_format"]
    for image in coco["images"]:
        del image["reviewer"], image["review_time"]
        image.pop("file_fingerprint", None)
        image["confidence"] = image["confidence"] or 0.75
    path.write_text(json.dumps(coco))


@pytest.fixture
def second(tmp_path):
    with ProjectStore(tmp_path / "second", create=True, reviewer="XY") as opened:
        yield opened


@settings(max_examples=40)
@given(label_images, st.sampled_from([Format.PNG, Format.TIFF, Format.COCO]))
def test_export_then_import_is_exact(labels, kind):
    with (
        tempfile.TemporaryDirectory() as name,
        ProjectStore(Path(name, "first"), create=True) as first,
        ProjectStore(Path(name, "second"), create=True) as second,
    ):
        add(first, write_image(Path(name, "a.png"), noise(0, labels.shape)))
        first.frames.save_predictions({FrameId(1, 0): prediction(labels)})
        out = exported(first, Path(name, "out"), kind, label_values=True, with_frames=True)
        assert not imported(second, out).failures
        state, found = stored(second, 1)
    assert state == State.PREDICTED
    assert np.array_equal(found, labels)


@pytest.mark.parametrize("way", ["known", "images", "dataset"])
def test_our_exports_come_back_as_they_were_and_only_once(mixed, second, tmp_path, way):
    options = {"images": tmp_path / "in"} if way == "images" else {}
    if not options:
        add(second, tmp_path / "in")
    if way == "dataset":
        out = exported(mixed, tmp_path / "out", "png", with_frames=True, label_values=True)
    else:
        out = exported(mixed, tmp_path / "out.json")
    result = imported(second, out, **options)
    assert (result.polyp, result.clear, result.predicted, result.propagated) == (3, 1, 3, 1)
    assert as_coco(second) == as_coco(mixed)
    stamp = second.frames.stamp()
    assert imported(second, out, replace=True, **options).unchanged == 8
    assert second.frames.stamp() == stamp


@pytest.mark.parametrize("kind", ["png", "coco", "coco 0.1"])
def test_frames_without_their_video_become_stills_in_the_same_states(mixed, second, tmp_path, kind):
    out = exported(mixed, tmp_path / "out", kind.split()[0], with_frames=True)
    if kind == "coco 0.1":
        as_version_0_1(out / "annotations.json")
    assert not imported(second, out).failures
    assert states(second) == states(mixed)


def test_coco_of_version_0_1_keeps_its_states_and_names_nobody(mixed, second, tmp_path):
    as_version_0_1(out := exported(mixed, tmp_path / "out.json"))
    imported(second, out, images=tmp_path / "in")
    unknown = {"reviewer": None, "review_time": None}
    for found, first in zip(as_coco(second)["images"], as_coco(mixed)["images"], strict=True):
        assert found == first | unknown


@pytest.mark.parametrize("images", ["other", "other/clip.mp4"])
@pytest.mark.parametrize("is_old", [False, True])
def test_other_files_of_the_same_names_are_refused(mixed, second, tmp_path, images, is_old):
    out = exported(mixed, tmp_path / "out.json")
    if is_old:
        as_version_0_1(out)
    write_video(tmp_path / "other/clip.mp4", [noise(seed) for seed in range(20, 27)])
    write_image(tmp_path / "other/still.png", noise(30))
    result = imported(second, out, images=tmp_path / images)
    assert (result.failed, len(result.failures)) == (8, 2)
    assert all("fingerprint" in failure for failure in result.failures)
    assert not list(second.sources)


def test_renamed_originals_are_found_by_their_content(mixed, second, tmp_path):
    out = exported(mixed, tmp_path / "out.json")
    (tmp_path / "in/clip.mp4").rename(tmp_path / "in/case1.mp4")
    assert not imported(second, out, images=tmp_path / "in").failures
    assert states(second) == states(mixed)


def test_a_model_s_mask_never_supersedes_a_person_s(mixed, second, tmp_path):
    clip, _ = add(second, tmp_path / "in")
    second.reviews.add({FrameId(clip.id, i): review(MASKS[2] * 9) for i in (0, 3, 5)})
    result = imported(second, exported(mixed, tmp_path / "out.json"), replace=True)
    assert result.kept_frames == ["clip.mp4, frame 3", "clip.mp4, frame 5"]
    assert [stored(second, clip.id, i)[1].max() for i in (0, 3, 5)] == [1, 9, 9]


@pytest.mark.parametrize(("is_edited", "state"), [(False, "predicted"), (True, "accepted")])
def test_a_predicted_png_is_accepted_only_once_edited(mixed, second, tmp_path, is_edited, state):
    out = exported(mixed, tmp_path / "out", "png", with_frames=True)
    for folder in ("images", "masks"):
        (tmp_path / "set" / folder).mkdir(parents=True)
        shutil.copy(out / folder / "still.png", tmp_path / "set" / folder)
    notes = PngInfo()
    with Image.open(tmp_path / "set/masks/still.png") as image:
        notes.add_text(*next(iter(image.info.items())))
        pixels = np.array(image.convert("RGB"))
    if is_edited:
        pixels[:8, -8:] = 255
    write_image(tmp_path / "set/masks/still.png", pixels, pnginfo=notes)
    imported(second, tmp_path / "set")
    assert states(second) == [state]
    assert np.array_equal(stored(second, 1)[1] > 0, pixels[..., 0] > 0)


@pytest.mark.parametrize("fault", [{"state": "done"}, {"confidence": 7}, {"review_time": "x"}])
def test_a_faulty_field_of_ours_is_not_taken_for_accepted(mixed, second, tmp_path, fault):
    coco = as_coco(mixed)
    coco["images"][0] |= fault
    (tmp_path / "out.json").write_text(json.dumps(coco))
    (failure,) = imported(second, tmp_path / "out.json", images=tmp_path / "in").failures
    assert "clip/000000.png" in failure
    assert stored(second, 1)[0] == State.UNSEEN
