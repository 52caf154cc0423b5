import itertools
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from making import add, awkward_masks, noise, prediction, review, write_image, write_video
from PIL import Image

from napari_bptrans import BPTransError
from napari_bptrans.exchange.destination.drafts import STAGING_NAME
from napari_bptrans.exchange.destination.guards import Confined
from napari_bptrans.exchange.destination.swap import UNFINISHED_NAME
from napari_bptrans.exchange.exporting import export
from napari_bptrans.exchange.importing import import_masks
from napari_bptrans.exchange.overlay_video import find_clip, write_overlay
from napari_bptrans.exchange.report import write_report
from napari_bptrans.exchange.settings import ExportSettings, Format
from napari_bptrans.masks.codec import encode_mask
from napari_bptrans.progress import finish
from napari_bptrans.project.records import FrameId
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.sources.own_files import MANIFEST_NAME, PROJECT_FILE_NAME, read_manifest

MASKS = awkward_masks()


def run(project, out, kind="png", **settings):
    return finish(export(project, out, ExportSettings(format=Format(kind), **settings)))


def contents(folder):
    """Every file's bytes, hidden ones too, and None for every folder."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


def single_file_jobs(project, out):
    return [
        export(project, out, ExportSettings(format=Format.COCO, overwrite=True)),
        write_report(project, out, overwrite=True),
        write_overlay(project, find_clip(project, "clip"), out, overwrite=True),
    ]


@pytest.fixture
def out(labelled, tmp_path):
    """An earlier export."""
    run(labelled, tmp_path / "out")
    return tmp_path / "out"


@pytest.mark.parametrize("kind", sorted(set(Format) - {Format.LESIONS}))
def test_nothing_is_overwritten_unasked_or_by_a_cancelled_job(labelled, tmp_path, kind):
    out = tmp_path / "exports" / "out"
    run(labelled, out, kind)
    before = contents(out.parent)
    with pytest.raises(BPTransError, match="exists already"):
        run(labelled, out, kind)
    job = export(labelled, out, ExportSettings(format=kind, overwrite=True, reviewed_only=True))
    assert next(step for step in job if step.stage == "Exporting").total == 1
    job.close()
    assert contents(out.parent) == before
    assert run(labelled, out, kind, overwrite=True, reviewed_only=True).frames == 1


def test_only_listed_files_are_replaced_and_others_do_not_block(labelled, out):
    (out / "notes.txt").write_text("mine")
    (out / "sub [ü]/labels.cache").write_text("mine too")
    run(labelled, out, "csv", with_frames=True, reviewed_only=True, overwrite=True)
    assert read_manifest(out) == {"polyps.csv", "images/sub [ü]/<b>.png"}
    assert {name for name, data in contents(out).items() if data} == {
        *read_manifest(out),
        *(MANIFEST_NAME, "notes.txt", "sub [ü]/labels.cache"),
    }
    assert not (out / "clip").exists()


def test_a_copied_export_is_still_ours(labelled, out, tmp_path):
    copy = shutil.copytree(out, tmp_path / "copy", copy_function=shutil.copyfile)
    assert run(labelled, copy, overwrite=True).frames == 7


@pytest.mark.parametrize("change", ["edited", "no manifest", "link"])
def test_a_file_that_is_not_as_we_wrote_it_is_refused(labelled, out, tmp_path, change):
    mask = out / "clip/000001.png"
    if change == "edited":
        write_image(mask, MASKS[0])
    elif change == "link":
        mask.symlink_to(mask.rename(tmp_path / "elsewhere.png"))
    else:
        (out / MANIFEST_NAME).unlink()
    before = contents(out)
    with pytest.raises(BPTransError, match="Move it away"):
        run(labelled, out, overwrite=True)
    assert contents(out) == before


@pytest.mark.parametrize("name", ["=cmd.png", "clip/000000.png"])
def test_a_file_that_is_saved_while_the_export_runs_stays(labelled, tmp_path, name):
    run(labelled, out := tmp_path / "out", reviewed_only=name != "=cmd.png")
    job = export(labelled, out, ExportSettings(overwrite=True))
    next(step for step in job if step.stage == "Exporting" and step.done == 7)
    write_image(out / name, MASKS[3])
    with pytest.raises(BPTransError, match="Move it away"):
        finish(job)
    assert np.array_equal(Image.open(out / name), MASKS[3])


def test_a_file_in_a_folder_replaces_only_itself(labelled, out):
    masks = contents(out)
    del masks[MANIFEST_NAME]
    assert run(labelled, out, "coco").path == str(out / "annotations.json")
    run(labelled, out, "coco", overwrite=True)
    assert masks.items() < contents(out).items()
    (out / "polyps.csv").write_text("mine")
    with pytest.raises(BPTransError, match="does not list it"):
        run(labelled, out, "csv", overwrite=True)


@pytest.mark.parametrize("way", ["dots", "absolute", "linked folder", "linked staging"])
def test_nothing_outside_the_folder_is_touched(labelled, out, tmp_path, way):
    outside = shutil.copytree(out / "clip", tmp_path / "outside")
    if way == "linked folder":
        shutil.rmtree(out / "clip")
        (out / "clip").symlink_to(outside)
    elif way == "linked staging":
        (out / STAGING_NAME).symlink_to(outside)
    else:
        prefix = "../outside/" if way == "dots" else f"{outside.as_posix()}/"
        manifest = out / MANIFEST_NAME
        manifest.write_text(manifest.read_text().replace("clip/", prefix))
    before = contents(outside)
    with pytest.raises(BPTransError, match=r"manifest|link"):
        run(labelled, out, overwrite=True, reviewed_only=True)
    assert contents(outside) == before


@pytest.mark.parametrize("name", ["", ".", "..", "/a", "/a/b", "a/../../b", "a//b", "a/", "./a"])
def test_the_last_guard_passes_only_plain_names(tmp_path, name):
    assert Confined(tmp_path) / "a/b.png" == tmp_path / "a/b.png"
    with pytest.raises(BPTransError, match="would lead out"):
        Confined(tmp_path) / name


@pytest.mark.parametrize("stem", ["", "..", "../up", "/root", "a//b", "..\\up", STAGING_NAME])
@pytest.mark.parametrize("kind", ["png", "tiff", "yolo", "coco"])
def test_no_stored_name_leads_out_of_an_export(labelled, tmp_path, stem, kind):
    with closing(sqlite3.connect(labelled.folder / PROJECT_FILE_NAME)) as database, database:
        database.execute("UPDATE sources SET stem = ? WHERE NOT is_still", [stem])
        database.execute("UPDATE sources SET name = ? WHERE id = 1", [f"{stem}/../a.jpg"])
    out = tmp_path / "deep/down/out"
    assert run(labelled, out, kind, with_frames=kind != "coco").frames == 7
    assert [path.name for path in out.parent.iterdir()] == ["out"]
    if kind == "coco":
        names = [image["file_name"] for image in json.loads(out.read_text())["images"]]
    else:
        names = [name for name in read_manifest(out) if (out / name).is_file()]
    assert len(names) >= 7
    assert not {"", ".."} & {part for name in names for part in name.replace("\\", "/").split("/")}


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_the_folder_stays_and_its_files_get_ordinary_permissions(labelled, tmp_path, monkeypatch):
    (out := tmp_path / "locked/out").mkdir(0o700, parents=True)
    out.parent.chmod(0o555)
    before, parent_before = out.stat(), out.parent.stat()
    monkeypatch.chdir(out)
    run(labelled, Path())
    run(labelled, Path(), overwrite=True)
    assert out.parent.stat().st_mtime_ns == parent_before.st_mtime_ns
    out.parent.chmod(0o755)
    assert (out.stat().st_ino, out.stat().st_mode) == (before.st_ino, before.st_mode)
    assert (out / "clip").stat().st_mode == (tmp_path / "in").stat().st_mode
    assert (out / "=cmd.png").stat().st_mode == (tmp_path / "in/=cmd.jpg").stat().st_mode


@pytest.mark.parametrize(
    "name",
    [
        *("in/day/clip.mp4", "link.mp4", "out/" + MANIFEST_NAME),
        *(f"project/{PROJECT_FILE_NAME}", f"project/{PROJECT_FILE_NAME}-journal"),
        *(f"other/{PROJECT_FILE_NAME}", "other/models/a.safetensors", "other/backups/old/a"),
    ],
)
def test_no_source_and_no_part_of_a_project_is_replaced(labelled, out, tmp_path, name):
    ProjectStore(tmp_path / "other", create=True).close()
    (tmp_path / "link.mp4").symlink_to(tmp_path / "in/day/clip.mp4")
    before = contents(tmp_path)
    folder_job = export(labelled, tmp_path / name, ExportSettings(overwrite=True))
    for job in [*single_file_jobs(labelled, tmp_path / name), folder_job]:
        with pytest.raises(BPTransError, match="Choose another path"):
            finish(job)
    assert contents(tmp_path) == before


def test_a_file_never_replaces_a_folder_but_does_a_named_file(labelled, out, tmp_path):
    for job in single_file_jobs(labelled, out)[1:]:
        with pytest.raises(BPTransError, match="is a folder"):
            finish(job)
    for job in single_file_jobs(labelled, named := tmp_path / "named"):
        named.write_text("earlier")
        finish(job)
        assert named.stat().st_size > 1000


def test_an_exported_frame_that_became_a_source_stays(labelled, tmp_path):
    run(labelled, out := tmp_path / "out", with_frames=True)
    add(labelled, out / "images/clip/000000.png")
    with pytest.raises(BPTransError, match="is a source"):
        run(labelled, out, overwrite=True)


def test_a_video_named_models_is_not_written_among_the_models(project, tmp_path):
    (source,) = add(project, write_video(tmp_path / "models.mp4", [noise(0), noise(1)]))
    project.frames.save_predictions({FrameId(source.id, 0): prediction(MASKS[0])})
    with pytest.raises(BPTransError, match="reserved for a project"):
        run(project, project.folder)


def test_two_exports_to_one_place_do_not_mix(labelled, out):
    first = export(labelled, out, ExportSettings(overwrite=True))
    next(step for step in first if step.stage == "Exporting")
    with pytest.raises(BPTransError, match="Another program"):
        run(labelled, out, overwrite=True, reviewed_only=True)
    assert finish(first).frames == len(list(out.rglob("*.png"))) == 7


def test_whichever_rename_fails_the_earlier_export_is_whole(labelled, out, monkeypatch):
    before, replace = contents(out), os.replace
    for failing in itertools.count():
        calls = itertools.count()

        def fail_once(*arguments, calls=calls, failing=failing):
            if next(calls) == failing:
                raise OSError(28, "No space left on device")
            replace(*arguments)

        monkeypatch.setattr(os, "replace", fail_once)
        try:
            run(labelled, out, "tiff", overwrite=True)
            break
        except BPTransError as error:
            assert "No space left" in str(error)
        assert contents(out) == before
    assert failing == 7 + 4 + 2  # Each old file, each new one, and the manifest twice.


KILL_AT_EVERY_STEP = """
import itertools, os, shutil, signal, sys
from pathlib import Path
from napari_bptrans.exchange.exporting import export
from napari_bptrans.exchange.settings import ExportSettings
from napari_bptrans.progress import finish
from napari_bptrans.project.store import ProjectStore

project, start, killed = map(Path, sys.argv[1:])
for step in itertools.count():
    out = shutil.copytree(start, killed / str(step))
    if not os.fork():
        seen = itertools.count()
        def kill(event, arguments):
            if event in ("os.rename", "os.remove", "os.rmdir") and next(seen) == step:
                os.kill(os.getpid(), signal.SIGKILL)
        with ProjectStore(project) as store:
            sys.addaudithook(kill)
            finish(export(store, out, ExportSettings(overwrite=True, label_values=True)))
        os._exit(0)
    if os.wait()[1] != signal.SIGKILL:
        break
"""


def kill_at_every_step(project, start, killed):
    """Copies of a folder, in each of which an export was killed one step later."""
    command = [sys.executable, "-c", KILL_AT_EVERY_STEP, project.folder, start, killed]
    subprocess.run(command, check=True)
    return sorted(killed.iterdir(), key=lambda folder: int(folder.name))


@pytest.mark.skipif(os.name == "nt", reason="needs fork")
def test_a_killed_first_export_needs_no_overwrite(labelled, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    *folders, finished = kill_at_every_step(labelled, empty, tmp_path / "killed")
    torn = [folder for folder in folders if (folder / UNFINISHED_NAME).exists()]
    assert len(torn) > 7
    for folder in torn:
        run(labelled, folder, label_values=True)
        assert contents(folder) == contents(finished)


@pytest.mark.skipif(os.name == "nt", reason="needs fork")
def test_a_kill_at_any_step_is_mended_by_the_next_run(labelled, out, tmp_path):
    def masks(folder):
        return {n: data for n, data in contents(folder).items() if data and n[0] != "."}

    (out / "clip/notes.txt").write_text("mine")
    labelled.reviews.add({FrameId(2, 6): review(MASKS[0])})
    earlier = contents(out)
    *folders, finished = kill_at_every_step(labelled, out, tmp_path / "once")
    torn = [folder for folder in folders if masks(folder) not in (masks(out), masks(finished))]
    assert len(torn) > 7 + 7
    assert all((folder / UNFINISHED_NAME).exists() for folder in torn)
    with pytest.raises(BPTransError, match="interrupted"):
        finish(import_masks(labelled, torn[-1]))
    folders += kill_at_every_step(labelled, torn[-1], tmp_path / "during the recovery")
    for folder in folders:
        with pytest.raises(BPTransError, match="exists already"):
            run(labelled, folder)
        assert contents(folder) in (earlier, contents(finished))
        run(labelled, folder, overwrite=True, label_values=True)
        assert contents(folder) == contents(finished)


@pytest.mark.parametrize("kind", ["png", "tiff", "yolo"])
def test_a_changed_source_is_left_out_and_keeps_its_earlier_files(labelled, tmp_path, kind):
    run(labelled, out := tmp_path / "out", kind)
    earlier = {name: data for name, data in contents(out).items() if "=cmd" in name}
    write_image(tmp_path / "in/=cmd.jpg", noise(77))
    result = run(labelled, out, kind, overwrite=True, label_values=True)
    assert (result.frames, result.left_out, result.kept) == (6, 1, 1)
    assert "=cmd.jpg has changed" in result.failures[0]
    assert earlier.items() < contents(out).items()
    write_image(tmp_path / "in/=cmd.jpg", noise(8))
    assert run(labelled, out, kind, overwrite=True).frames == 7


def test_a_missing_source_has_masks_but_no_frames(labelled, tmp_path):
    (tmp_path / "in/day/clip.mp4").unlink()
    result = run(labelled, tmp_path / "out.json", "coco")
    assert (result.frames, result.failures) == (7, [])
    assert json.loads((tmp_path / "out.json").read_text())["images"][2]["time"] == 0.04
    labelled.sources.set_times(2, None)  # As after a migration from format 1.
    assert "no times: day/clip.mp4" in str(run(labelled, tmp_path / "out.csv", "csv"))
    result = run(labelled, tmp_path / "out", with_frames=True)
    assert (result.frames, result.left_out, len(result.failures)) == (2, 5, 1)


def test_an_unreadable_source_is_not_taken_for_a_missing_one(labelled, tmp_path):
    (clip := tmp_path / "in/day/clip.mp4").unlink()
    clip.symlink_to(clip)  # Unlike permissions, a loop of links stops root too.
    result = run(labelled, tmp_path / "out")
    assert (result.frames, result.left_out) == (2, 5)
    assert "Cannot read" in result.failures[0]


def test_with_nothing_readable_the_earlier_file_stays(labelled, tmp_path):
    run(labelled, out := tmp_path / "out.json", "coco")
    before = out.read_bytes()
    write_image(tmp_path / "in/sub [ü]/<b>.jpg", noise(77))
    result = run(labelled, out, "coco", overwrite=True, reviewed_only=True)
    assert "nothing was written" in str(result)
    assert out.read_bytes() == before


def test_a_damaged_mask_is_named_and_stops_nothing_else(labelled, out, tmp_path):
    mask = encode_mask(MASKS[2])
    database = labelled.folder / PROJECT_FILE_NAME
    labelled.close()
    database.write_bytes(database.read_bytes().replace(mask, mask[:-1] + bytes([mask[-1] ^ 1])))
    with ProjectStore(database) as project:
        result = run(project, out, overwrite=True)
        clip = find_clip(project, "clip")
        overlay = finish(write_overlay(project, clip, tmp_path / "o.mp4", overwrite=False))
    assert (result.frames, result.left_out, result.kept) == (6, 1, 1)
    assert "clip.mp4, frame 2" in result.failures[0]
    assert "clip.mp4, frame 2" in overlay.failures[0]
    assert (out / "clip/000002.png").exists()
