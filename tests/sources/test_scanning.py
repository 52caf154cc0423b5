import errno
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import av
import pytest
from making import disc, noise, write_dataset, write_image, write_video

from napari_bptrans import BPTransError, open_frames
from napari_bptrans.errors import UnreadableError
from napari_bptrans.progress import finish
from napari_bptrans.sources.dataset import find_pairs
from napari_bptrans.sources.files import find_inputs
from napari_bptrans.sources.opening import join_inputs
from napari_bptrans.sources.own_files import (
    MANIFEST_NAME,
    OVERLAY_COMMENT,
    PROJECT_FILE_NAME,
    read_manifest,
)

EXAMPLE = noise(0), disc((40, 56), (20, 20), 9)


def stills(folder, *names):
    for name in names:
        write_image(folder / name, noise(0))


def manifest(folder, *names):
    (folder / MANIFEST_NAME).write_text(json.dumps({"files": names}))


def found(path, problems=None):
    return [item.name for item in find_inputs(path, problems)]


@pytest.fixture
def deny(monkeypatch):
    """Makes a folder as mode 000 would for anyone but root, who may be running the tests."""

    def refuse_within(folder):
        def guarded(call, *, includes_folder):
            def guard(path=".", *arguments, **options):
                if isinstance(path, str | Path) and (
                    folder in Path(path).parents or (includes_folder and Path(path) == folder)
                ):
                    raise PermissionError(errno.EACCES, "Permission denied", str(path))
                return call(path, *arguments, **options)

            return guard

        monkeypatch.setattr(os, "stat", guarded(os.stat, includes_folder=False))
        monkeypatch.setattr(os, "scandir", guarded(os.scandir, includes_folder=True))

    return refuse_within


def test_a_project_is_input_only_when_named(tmp_path):
    stills(tmp_path, "a.png", "work/b.png", "work/arrays/c.tif")
    (tmp_path / "work" / PROJECT_FILE_NAME).touch()
    assert found(tmp_path) == ["a.png"]
    assert found(tmp_path / "work") == ["arrays/c.tif", "b.png"]


@pytest.mark.skipif(sys.platform == "win32", reason="the locks are POSIX's")
def test_a_scan_leaves_the_project_s_lock_in_place(tmp_path):
    stills(tmp_path, "a.png")
    file = tmp_path / PROJECT_FILE_NAME
    (tmp_path / "link").symlink_to(file)
    with closing(sqlite3.connect(file, autocommit=True)) as database:
        database.executescript("CREATE TABLE t (x); BEGIN EXCLUSIVE; INSERT INTO t VALUES (1)")
        assert found(tmp_path) == ["a.png"]
        with pytest.raises(BPTransError, match="project's own file"):
            found(file)
        script = "import sqlite3, sys; sqlite3.connect(sys.argv[1], 0).execute('BEGIN IMMEDIATE')"
        other = subprocess.run([sys.executable, "-c", script, file], capture_output=True, text=True)
    assert "database is locked" in other.stderr


def test_only_an_export_s_listed_files_are_passed_over(tmp_path):
    stills(tmp_path / "out", "clip/0.png", "clip/mine.png", "1.png", "mine.png")
    manifest(tmp_path / "out", "clip/0.png", "1.png")
    assert found(tmp_path) == ["out/clip/mine.png", "out/mine.png"]
    assert found(tmp_path / "out") == ["clip/mine.png", "mine.png"]
    assert found(tmp_path / "out" / "clip") == ["0.png", "mine.png"]
    for name in ("clip/mine.png", "mine.png"):
        (tmp_path / "out" / name).unlink()
    assert found(tmp_path / "out") == ["1.png", "clip/0.png"]


def test_an_exported_dataset_is_paired_only_when_named(tmp_path):
    for name in ("drawn", "out"):
        write_dataset(tmp_path / name, {"a": EXAMPLE})
    manifest(tmp_path / "out", "images/a.png", "masks/a.png")
    assert [pair.name.as_posix() for pair in find_pairs(tmp_path)] == ["drawn/images/a.png"]
    assert len(find_pairs(tmp_path / "out")) == 1


@pytest.mark.parametrize(
    "content", ["{", "[]", '{"files": [1]}', '{"files": ["../a.png"]}', '{"files": ["/a.png"]}']
)
def test_a_damaged_manifest_is_named_and_its_folder_is_left_out(tmp_path, content):
    stills(tmp_path, "a.png", "out/sub/b.png")
    (tmp_path / "out" / MANIFEST_NAME).write_text(content)
    problems = []
    assert found(tmp_path, problems) == ["a.png"]
    assert [MANIFEST_NAME in problem for problem in problems] == [True]
    assert read_manifest(tmp_path) == set()


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_an_overlay_is_input_only_when_named(tmp_path, suffix):
    for name, comment in {"overlay": OVERLAY_COMMENT, "case": "withdrawal"}.items():
        with av.open(str(tmp_path / f"{name}{suffix}"), "w") as video:
            video.metadata["comment"] = comment
            stream = video.add_stream("libx264", 25, width=56, height=40)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(noise(0))) + stream.encode())
    (tmp_path / "broken.mp4").write_bytes(b"no video")
    assert found(tmp_path) == ["broken.mp4", f"case{suffix}"]
    assert found(tmp_path / f"overlay{suffix}") == [f"overlay{suffix}"]


def test_an_unreadable_subfolder_is_named_and_the_rest_is_found(tmp_path, deny):
    stills(tmp_path, "a.png", "locked/b.png", "z/c.png")
    deny(tmp_path / "locked")
    problems = []
    assert found(tmp_path, problems) == ["a.png", "z/c.png"]
    assert ["locked: Permission denied" in problem for problem in problems] == [True]
    with pytest.raises(UnreadableError, match="locked"):
        found(tmp_path)


@pytest.mark.parametrize("name", ["", "images", "images/a.png"])
@pytest.mark.parametrize("call", [find_inputs, find_pairs, open_frames])
def test_unreadable_is_never_missing(tmp_path, deny, call, name):
    write_dataset(tmp_path / "locked", {"a": EXAMPLE})
    deny(tmp_path / "locked")
    with pytest.raises(UnreadableError, match="Permission denied"):
        call(tmp_path / "locked" / name)


def test_joining_leaves_out_and_names_what_cannot_be_read(tmp_path):
    (tmp_path / "a.png").write_bytes(b"no image")
    write_video(tmp_path / "b.mp4", [noise(0)] * 3)
    write_image(tmp_path / "c.png", noise(0, (20, 30)))
    problems = []
    frames, shapes = finish(join_inputs(tmp_path, find_inputs(tmp_path), problems))
    with frames:
        assert [len(frame) for frame in frames] == [40, 40, 40, 20]
    assert {item.name: shapes[item] for item in shapes} == {"b.mp4": (40, 56), "c.png": (20, 30)}
    assert ["a.png" in problem for problem in problems] == [True]
