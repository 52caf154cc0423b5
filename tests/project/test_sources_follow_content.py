import shutil
from pathlib import Path

import numpy as np
import pytest
from making import add, disc, noise, review, write_image, write_video

from napari_bptrans import BPTransError
from napari_bptrans.exchange.exporting import export
from napari_bptrans.exchange.settings import ExportSettings
from napari_bptrans.masks.codec import decode_mask
from napari_bptrans.progress import finish
from napari_bptrans.project.adding import add_paths
from napari_bptrans.project.records import FrameId
from napari_bptrans.project.relinking import relink, remove_sources
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.status import project_status
from napari_bptrans.sources import fingerprint


def mask_for(seed):
    return disc((40, 56), (20, 10 + 9 * seed), 6).astype(np.uint8)


@pytest.fixture
def stills(project, tmp_path):
    """Three reviewed stills of one size in bytes."""
    for seed in range(3):
        write_image(tmp_path / f"SMITH/{seed}.bmp", noise(seed))
    for seed, source in enumerate(add(project, tmp_path / "SMITH")):
        project.reviews.add({FrameId(source.id, 0): review(mask_for(seed))})
    return tmp_path / "SMITH"


def reviewed(project):
    """Each source's stem and its picture's seed, having checked that the mask is that picture's."""
    found = {}
    for source in project.sources:
        record = project.frames.record(FrameId(source.id, 0))
        if record.is_human:
            with source.open() as frames:
                (seed,) = (seed for seed in range(3) if np.array_equal(frames[0], noise(seed)))
            assert np.array_equal(decode_mask(record.mask), mask_for(seed))
            found[source.stem] = seed
    return found


def test_renumbered_stills_keep_their_own_masks(project, stills):
    for seed in (2, 1, 0):
        (stills / f"{seed}.bmp").rename(stills / f"{seed + 1}.bmp")
    write_image(stills / "0.bmp", noise(7))
    assert len(add(project, stills)) == 4
    assert reviewed(project) == {"1": 0, "2": 1, "3": 2}


def test_two_stills_may_swap_names(project, stills):
    for old, new in ("0x", "10", "x1"):
        (stills / f"{old}.bmp").rename(stills / f"{new}.bmp")
    add(project, stills)
    assert reviewed(project) == {"1": 0, "0": 1, "2": 2}


@pytest.mark.parametrize("deleted", ["SMITH", "copy"])
def test_a_copy_has_the_reviews_whichever_is_deleted(project, stills, tmp_path, deleted):
    add(project, Path(shutil.copytree(stills, tmp_path / "copy")))
    shutil.rmtree(tmp_path / deleted)
    assert reviewed(project) == {"0": 0, "1": 1, "2": 2}
    assert list(project.sources.stack_names().values()) == ["copy"]


def test_no_old_name_is_left_when_the_project_moves_with_a_renamed_folder(tmp_path):
    write_image(tmp_path / "SMITH/a.png", noise(0))
    with ProjectStore(tmp_path / "SMITH/work", create=True) as project:
        add(project, tmp_path / "SMITH/a.png")
    (tmp_path / "SMITH").rename(tmp_path / "case1")
    with ProjectStore(tmp_path / "case1/work") as project:
        add(project, tmp_path / "case1/a.png")
        assert list(project.sources.stack_names().values()) == ["case1"]


def test_a_renamed_file_leaves_no_trace_in_the_project(project, stills, tmp_path):
    add(project, stills.rename(tmp_path / "case1"))
    assert b"SMITH" not in (project.folder / "bptrans.sqlite").read_bytes()


def test_an_export_among_the_stills_is_not_read_as_more_stills(project, stills):
    finish(export(project, stills, ExportSettings()))
    assert len(add(project, stills)) == 3


def test_a_project_moved_beside_namesakes_keeps_its_own_files(project, stills, tmp_path):
    write_image(tmp_path / "elsewhere/SMITH/0.bmp", noise(7))
    project.close()
    with ProjectStore(project.folder.rename(tmp_path / "elsewhere/project")) as moved:
        (stranger,) = add(moved, tmp_path / "elsewhere/SMITH")
        assert (stranger.id, stranger.unique_name) == (4, "0~2.bmp")
        assert reviewed(moved) == {"0": 0, "1": 1, "2": 2}


def test_equal_stills_each_get_a_source_and_one_that_goes_leaves_its_review(project, tmp_path):
    for name in ("a/1.png", "a/2.png", "b/9.png"):
        write_image(tmp_path / name, noise(0))
    first, _ = add(project, tmp_path / "a")
    assert add(project, tmp_path / "b")[0].id == 3
    project.reviews.add({FrameId(first.id, 0): review(mask_for(0))})
    first.path.unlink()
    add(project, tmp_path / "a")
    assert reviewed(project) == {"2": 0}


def test_a_changed_file_is_refused_and_blocks_no_other(project, stills):
    write_image(stills / "1.bmp", noise(7))
    added = finish(add_paths(project, [stills]))
    assert (added.sources, len(added.failures)) == ([1, 3], 1)
    assert "--relink" in added.failures[0]
    with pytest.raises(BPTransError, match="may not fit"):
        finish(relink(project, "1.bmp", stills / "1.bmp"))


def test_an_unreadable_source_is_not_called_missing(project, stills, monkeypatch):
    def stat(path, real=Path.stat, **options):
        if path.parent == stills:
            raise PermissionError(13, "Permission denied")
        return real(path, **options)

    monkeypatch.setattr(Path, "stat", stat)
    problems = project_status(project)["problems"]
    assert len(problems) == 3
    assert all("Permission denied" in problem for problem in problems)


def test_a_half_copied_video_keeps_its_reviews_once_the_copy_is_whole(project, tmp_path):
    path = write_video(tmp_path / "late.mkv", [noise(seed) for seed in range(80)])
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    (half,) = add(project, path)
    project.reviews.add({FrameId(half.id, 2): review(mask_for(0))})
    path.write_bytes(whole)
    finish(relink(project, "late.mkv", path))
    (source,) = add(project, path)
    assert (half.frames < 80, source.frames, source.damage) == (True, 80, "")
    assert project.frames.record(FrameId(source.id, 2)).is_human


def test_a_folder_is_relinked_by_content(project, stills, tmp_path):
    stills.rename(tmp_path / "case1")
    write_image(tmp_path / "case1/other.png", noise(7))
    assert "3 of the 3 files" in finish(relink(project, "SMITH", tmp_path / "case1"))
    assert len(reviewed(project)) == len(list(project.sources)) == 3


def test_removing_reviews_needs_a_second_word_and_leaves_a_backup(project, stills, tmp_path):
    with pytest.raises(BPTransError, match="3 reviewed frames"):
        remove_sources(project, "SMITH", confirmed=False)
    remove_sources(project, "SMITH", confirmed=True)
    assert not list(project.sources)
    (backup,) = (project.folder / "backups").iterdir()
    (tmp_path / "restored").mkdir()
    shutil.copy(backup, tmp_path / "restored/bptrans.sqlite")
    with ProjectStore(tmp_path / "restored") as restored:
        assert len(reviewed(restored)) == 3


@pytest.mark.parametrize("name", [" .mp4", ". .mp4"])
def test_no_stem_leads_out_of_a_folder(project, tmp_path, name):
    (source,) = add(project, write_video(tmp_path / name, [noise(0)] * 2, format="mp4"))
    assert source.stem == "unnamed"


def test_a_file_is_hashed_once(project, tmp_path):
    path = write_video(tmp_path / "clip.mp4", [noise(0)] * 2)
    fingerprint._digest.cache_clear()
    for _ in range(2):
        add(project, path)[0].open().close()
    assert fingerprint._digest.cache_info().misses == 1
