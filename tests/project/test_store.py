import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from making import add, awkward_masks, noise, prediction, review, stored, write_image, write_video

from napari_bptrans import BPTransError
from napari_bptrans.masks.codec import decode_mask, encode_mask
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.editor import Editor
from napari_bptrans.review.status import project_status
from napari_bptrans.sources.own_files import PROJECT_FILE_NAME

RING, PARTS, PIXEL, BORDER, EMPTY = awkward_masks()


def test_a_file_is_one_source_however_it_was_reached(project, tmp_path, monkeypatch):
    path = write_image(tmp_path / "in/sub/a.png", noise(0))
    (tmp_path / "link").symlink_to(tmp_path / "in")
    monkeypatch.chdir(path.parent)
    (source,) = add(
        project, tmp_path / "in", path, tmp_path / "link", path.relative_to(path.parent)
    )
    assert source.name == "sub/a.png"


def test_names_that_would_collide_are_kept_apart(project, tmp_path):
    for seed, name in enumerate(["x/a.jpg", "x/a.png", "y/A.png", "y/clip/000001.png"]):
        write_image(tmp_path / name, noise(seed))
    for seed, name in enumerate(["x/p/clip.mp4", "x/q/clip.mp4"]):
        write_video(tmp_path / name, [noise(seed)] * 2)
    stems = [source.stem for source in add(project, tmp_path / "x", tmp_path / "y")]
    assert stems == ["a", "a~2", "clip", "q/clip", "A~3", "clip/000001~2"]


@pytest.mark.parametrize("moved", ["both", "project"])
def test_a_moved_project_just_opens(tmp_path, moved):
    write_image(tmp_path / "old/in/a.png", noise(0))
    with ProjectStore(tmp_path / "old/project", create=True) as project:
        add(project, tmp_path / "old/in")
    new = tmp_path / "new"
    shutil.move(tmp_path / ("old" if moved == "both" else "old/project"), new)
    with ProjectStore(new / "project" if moved == "both" else new) as project:
        (source,) = project.sources
        assert (source.open()[0] == noise(0)).all()
        assert add(project, source.path) == [source]


def test_a_damaged_mask_names_its_frame_and_can_be_drawn_again(project, tmp_path):
    (source,) = add(project, write_video(tmp_path / "clip.mp4", [noise(0)] * 3))
    whole = encode_mask(RING)
    for bit in range(8 * len(whole)):
        flipped = bytearray(whole)
        flipped[bit // 8] ^= 1 << bit % 8
        record = replace(project.frames.record(FrameId(source.id, 2)), stored_mask=bytes(flipped))
        try:
            assert np.array_equal(decode_mask(record.mask), RING)  # Some bits are only padding.
        except BPTransError as error:
            assert "clip.mp4, frame 2" in str(error)
    project.reviews.add({record.key: review(RING)._replace(mask=bytes(flipped))})
    Editor(project).correct(record.key, whole)
    assert project.frames.record(record.key).mask == whole


def test_an_empty_project_file_is_never_made_anew(tmp_path):
    (file := tmp_path / PROJECT_FILE_NAME).touch()
    with pytest.raises(BPTransError, match="is empty"):
        ProjectStore(tmp_path, create=True)
    assert not file.stat().st_size


def test_a_lock_is_not_blamed_on_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_bptrans.project.database.BUSY_SECONDS", 0.05)
    with (
        ProjectStore(tmp_path, create=True) as project,
        closing(sqlite3.connect(tmp_path / PROJECT_FILE_NAME)) as other,
    ):
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(BPTransError, match="another program has it locked"):
            project.remember_position(FrameId(1, 0))


def test_a_newer_project_is_refused_and_left_alone(project):
    with closing(sqlite3.connect(file := project.folder / PROJECT_FILE_NAME)) as connection:
        connection.execute("PRAGMA user_version = 3")
    before = file.read_bytes()
    with pytest.raises(BPTransError, match="newer napari-bptrans"):
        ProjectStore(project.folder, create=True)
    assert file.read_bytes() == before


def test_what_is_no_project_is_named(tmp_path):
    with pytest.raises(BPTransError, match="not a project"):
        ProjectStore(tmp_path)
    (tmp_path / PROJECT_FILE_NAME).write_bytes(b"x" * 999)
    with pytest.raises(BPTransError, match="damaged"):
        ProjectStore(tmp_path)


def test_status_counts_each_state_for_each_source(project, tmp_path):
    write_video(tmp_path / "in/clip.mp4", [noise(0)] * 6)
    for name in "ab":
        write_image(tmp_path / f"in/{name}.png", noise(ord(name)))
    still, _, clip = add(project, tmp_path / "in")
    project.frames.save_predictions({FrameId(clip.id, i): prediction(RING) for i in range(4)})
    project.reviews.add(
        {
            FrameId(clip.id, 0): review(EMPTY, State.ACCEPTED),
            FrameId(clip.id, 1): review(RING, State.UNUSABLE),
            FrameId(still.id, 0): review(PIXEL),
        }
    )
    status = project_status(project)
    assert (status["files"], status["frames"], status["with_polyp"]) == (3, 8, 3)
    assert [list(source["states"].values()) for source in status["sources"]] == [
        [1, 0, 0, 1, 0, 0],
        [2, 2, 0, 0, 1, 1],
    ]
    assert stored(project, clip.id, 5) == (State.UNSEEN, None)
