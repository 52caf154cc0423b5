import shutil
import sqlite3
from contextlib import closing

import pytest
from durability import kill_rounds
from making import add, awkward_masks, noise, prediction, review, stored, write_image, write_video

from napari_bptrans import BPTransError
from napari_bptrans.progress import finish
from napari_bptrans.project.adding import add_paths
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.review.status import project_status
from napari_bptrans.project.store import FILE_NAME, ProjectStore

RING, PARTS, PIXEL, BORDER, EMPTY = awkward_masks()


def test_kills_lose_no_acknowledged_edit(tmp_path):
    assert kill_rounds(tmp_path, 3) >= 3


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


def test_a_moved_source_is_found_again_by_its_content(project, tmp_path):
    (source,) = add(project, path := write_image(tmp_path / "a.png", noise(0)))
    project.frames.save_reviews({FrameId(source.id, 0): review(RING)})
    path = path.rename(tmp_path / "renamed.png")
    assert "is missing" in project_status(project)["problems"][0]
    with pytest.raises(BPTransError, match="its new place"):
        project.sources[source.id].open()
    (found,) = add(project, path)
    assert (found.id, found.path) == (source.id, path)


def test_a_changed_source_is_refused(project, tmp_path):
    (source,) = add(project, path := write_image(tmp_path / "a.bmp", noise(0)))
    write_image(path, noise(1))
    assert "has changed" in finish(add_paths(project, [path])).failures[0]
    with pytest.raises(BPTransError, match="has changed"):
        source.open()


def test_a_newer_project_is_refused_and_left_alone(project):
    with closing(sqlite3.connect(file := project.folder / FILE_NAME)) as connection:
        connection.execute("PRAGMA user_version = 2")
    before = file.read_bytes()
    with pytest.raises(BPTransError, match="newer napari-bptrans"):
        ProjectStore(project.folder, create=True)
    assert file.read_bytes() == before


def test_what_is_no_project_is_named(tmp_path):
    with pytest.raises(BPTransError, match="not a project"):
        ProjectStore(tmp_path)
    (tmp_path / FILE_NAME).write_bytes(b"x" * 999)
    with pytest.raises(BPTransError, match="damaged"):
        ProjectStore(tmp_path)


def test_status_counts_each_state_for_each_source(project, tmp_path):
    write_video(tmp_path / "in/clip.mp4", [noise(0)] * 6)
    for name in "ab":
        write_image(tmp_path / f"in/{name}.png", noise(ord(name)))
    still, _, clip = add(project, tmp_path / "in")
    project.frames.save_predictions({FrameId(clip.id, i): prediction(RING) for i in range(4)})
    project.frames.save_reviews(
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
