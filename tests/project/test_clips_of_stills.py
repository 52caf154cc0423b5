import json
import pickle
import shutil

import av
import numpy as np
import pytest
import tifffile
from making import disc, noise, prediction, write_image, write_video
from PIL import Image

from napari_bptrans import BPTransError, open_project
from napari_bptrans.errors import LeftOutWarning
from napari_bptrans.progress import finish
from napari_bptrans.project.adding import add_paths
from napari_bptrans.project.records import FrameId
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.sources import still_clip

NAMES = ["f1", "f2", "f10", "f11"]  # In natural order, which is not that of the alphabet.
SEEDS = {"a": range(4), "b": range(4, 8)}


def mask_for(seed):
    return disc((40, 56), (20, 8 + 5 * seed), 6).astype(np.uint8)


@pytest.fixture
def data(tmp_path):
    for clip, seeds in SEEDS.items():
        for name, seed in zip(NAMES, seeds, strict=True):
            write_image(tmp_path / f"data/images/{clip}/{name}.bmp", noise(seed))
            write_image(tmp_path / f"data/masks/{clip}/{name}.png", mask_for(seed) * 255)
    return tmp_path / "data"


@pytest.fixture
def work(tmp_path, data):
    with open_project(tmp_path / "work") as project:
        project.import_masks(data, clips=5)
        yield project


@pytest.fixture
def fresh(tmp_path):
    with open_project(tmp_path / "fresh") as project:
        yield project


def add(project, path, clips=None):
    with ProjectStore(project.folder) as store:
        return finish(add_paths(store, [path], clips=clips))


def reviewed(project):
    """The seed of each reviewed frame's picture, having checked that the mask is that picture's."""
    found = {}
    for name, video in project.sources.items():
        found[name] = []
        for frame in (video[index] for index in range(len(video))):
            if str(frame.state) == "accepted":
                (seed,) = (s for s in range(8) if np.array_equal(frame.image, noise(s)))
                assert np.array_equal(frame.labels > 0, mask_for(seed))
                found[name].append(seed)
    return found


WHOLE = {clip: list(seeds) for clip, seeds in SEEDS.items()}


def test_a_dataset_imports_as_clips_in_natural_order(work):
    assert reviewed(work) == WHOLE
    assert [source["kind"] for source in work.status()["sources"]] == ["clip", "clip"]
    assert work.status()["problems"] == []


def test_segment_takes_subfolders_top_stills_and_videos(fresh, data):
    images = data / "images"
    write_image(images / "top1.png", noise(20))
    write_image(images / "top2.png", noise(21))
    write_video(images / "a/real.mp4", [noise(seed, (48, 64)) for seed in range(3)])
    tifffile.imwrite(images / "a/stack.tif", np.stack([noise(30), noise(31)]), photometric="rgb")
    assert fresh.segment(data, clips=5).labelled == 15
    lengths = {"a": 4, "a/real.mp4": 3, "a/stack.tif": 2, "b": 4, "data": 2}
    assert {name: len(video) for name, video in fresh.sources.items()} == lengths
    again = fresh.segment(data)
    assert (again.labelled, again.kept) == (0, 15)
    assert list(fresh.sources) == list(lengths)
    assert np.array_equal(fresh.sources["a"][3].image, noise(3))


def test_a_worker_opens_a_clip_from_its_record_and_hashes_nothing(work, data, monkeypatch):
    with ProjectStore(work.folder) as store:
        record = pickle.loads(pickle.dumps(store.sources.named("b")[0]))
    (data / "images/b/f1.bmp").touch()
    record.open().close()
    monkeypatch.setattr(still_clip, "fingerprint", None)
    with record.open() as frames:
        assert np.array_equal(frames[2], noise(6))
        assert frames.seconds(2) == 0.4
    assert add(work, data).failures == []


def test_another_rate_updates_the_times(work, data, tmp_path):
    def times():
        work.export(tmp_path / "out.json", overwrite=True)
        return [
            image["time"] for image in json.loads((tmp_path / "out.json").read_text())["images"]
        ]

    assert times() == [0, 0.2, 0.4, 0.6] * 2
    add(work, data / "images/a", clips=10)
    add(work, data)
    assert times() == [0, 0.1, 0.2, 0.3, 0, 0.2, 0.4, 0.6]
    work.overlay("a", tmp_path / "a.mp4")
    with av.open(tmp_path / "a.mp4") as video:
        assert [f.time for f in video.decode(video=0)] == pytest.approx([0, 0.1, 0.2, 0.3])


@pytest.mark.parametrize("rate", [0, -1, float("nan"), float("inf")])
def test_a_bad_rate_is_refused(fresh, data, rate):
    for call in (fresh.segment, fresh.import_masks):
        with pytest.raises(BPTransError, match="--clips takes frames a second"):
            call(data, clips=rate)


def test_exports_name_each_still(work, data, tmp_path):
    work.export(tmp_path / "png")
    work.export(tmp_path / "out.json")
    stills = [f"{clip}/{name}" for clip in SEEDS for name in NAMES]
    images = json.loads((tmp_path / "out.json").read_text())["images"]
    assert [image["file_name"] for image in images] == [f"{still}.bmp" for still in stills]
    for seed, still in enumerate(stills):
        assert np.array_equal(Image.open(tmp_path / f"png/{still}.png"), mask_for(seed) * 255)


def test_stills_that_share_a_stem_get_a_mask_each(fresh, tmp_path):
    for seed, name in enumerate(["x.bmp", "x.png"]):
        write_image(tmp_path / "seq" / name, noise(seed))
    add(fresh, tmp_path / "seq", clips=5)
    fresh.sources["seq"].clear(range(2))
    fresh.export(tmp_path / "out")
    assert sorted(p.name for p in (tmp_path / "out/seq").iterdir()) == ["x~0.png", "x~1.png"]


@pytest.mark.parametrize(
    ("kind", "with_frames"), [("coco", False), ("coco", True), ("png", True)], ids=str
)
@pytest.mark.parametrize("has_clips", [True, False])
def test_our_exports_import_back(work, fresh, data, tmp_path, kind, with_frames, has_clips):
    work.export(tmp_path / "out", format=kind, with_frames=with_frames)
    out = tmp_path / "out"
    if has_clips:
        add(fresh, data, clips=5)
        fresh.import_masks(out)
    else:
        fresh.import_masks(out, images=None if with_frames else data, clips=5)
    assert reviewed(fresh) == WHOLE


def test_stills_that_come_back_as_a_clip_show_one_lesion(fresh, tmp_path):
    stills = tmp_path / "stills"
    for number, name in enumerate(NAMES):
        frame = noise(0)
        frame[0, 0] = number
        write_image(stills / f"images/a/{name}.bmp", frame)
        write_image(stills / f"masks/a/{name}.png", mask_for(2) * 255)
    with open_project(tmp_path / "as-stills") as project:
        project.import_masks(stills)
        project.export(tmp_path / "out.json", format="coco")
    fresh.import_masks(tmp_path / "out.json", images=stills / "images", clips=5)
    assert len(fresh.sources["a"].lesions) == 1


def test_another_tools_coco_of_some_frames(fresh, data, tmp_path):
    coco = {
        "images": [{"id": 1, "file_name": "b/f10.bmp", "height": 40, "width": 56}],
        "annotations": [{"image_id": 1, "category_id": 1, "segmentation": [[2, 2, 20, 2, 20, 20]]}],
        "categories": [{"id": 1, "name": "polyp"}],
    }
    (tmp_path / "theirs.json").write_text(json.dumps(coco))
    fresh.import_masks(tmp_path / "theirs.json", images=data, clips=5)
    states = [str(fresh.sources["b"][index].state) == "accepted" for index in range(4)]
    assert states == [False, False, True, False]


def test_masks_for_copies_of_some_frames_go_to_the_clip(fresh, data, tmp_path):
    add(fresh, data, clips=5)
    part = shutil.copytree(data, tmp_path / "part", ignore=shutil.ignore_patterns("a", "f2.*"))
    fresh.import_masks(part)
    assert reviewed(fresh) == {"a": [], "b": [4, 6, 7]}


@pytest.mark.parametrize("take", [shutil.move, shutil.copytree])
def test_reviews_follow_a_folder_and_its_renumbered_stills(work, data, tmp_path, take):
    take(data / "images/a", tmp_path / "case1")
    for number, name in enumerate(NAMES):
        (tmp_path / f"case1/{name}.bmp").rename(tmp_path / f"case1/{number}.bmp")
    assert add(work, tmp_path / "case1").recognised == 1
    assert reviewed(work) == {"case1": WHOLE["a"], "b": WHOLE["b"]}
    work.export(tmp_path / "out")
    assert sorted(p.stem for p in (tmp_path / "out/case1").iterdir()) == list("0123")


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: write_image(folder / "f3.bmp", noise(9)),
        lambda folder: write_image(folder / "f10.bmp", noise(9)),
        lambda folder: (folder / "f10.bmp").unlink(),
    ],
    ids=["added", "changed", "removed"],
)
def test_a_changed_folder_never_shifts_masks(work, data, tmp_path, change):
    folder = data / "images/a"
    original = shutil.copytree(folder, tmp_path / "original/a")
    change(folder)
    (failure,) = add(work, data).failures
    assert "a still was added, removed or changed" in failure
    assert work.status()["problems"] == [failure]
    with pytest.warns(LeftOutWarning):
        assert work.export(tmp_path / "out").left_out == 4
    with pytest.raises(BPTransError, match=r"frame 2 was reviewed on f10\.bmp"):
        work.relink_source("a", folder)
    work.relink_source("a", original.parent)
    assert reviewed(work) == WHOLE


def test_relinking_takes_stills_added_behind_the_reviews(work, data):
    write_image(data / "images/a/f12.bmp", noise(9))
    work.relink_source("a", data / "images/a")
    assert len(work.sources["a"]) == 5
    assert reviewed(work) == WHOLE
    work.remove_source("a", with_reviews=True)
    assert list(work.sources) == ["b"]


@pytest.mark.parametrize("out", ["a", "a/masks", "a/f1.bmp", "a/polyps.json", "."])
def test_no_export_writes_into_a_clip(work, data, out):
    before = {path: path.read_bytes() for path in data.rglob("*.*")}
    with pytest.raises(BPTransError, match="holds the frames of a clip"):
        work.export(
            data / "images" / out, format="coco" if "." in out[1:] else "png", overwrite=True
        )
    assert {path: path.read_bytes() for path in data.rglob("*.*")} == before


def test_reviewed_stills_stay_and_the_next_step_works(fresh, data, tmp_path):
    fresh.import_masks(data)
    failures = add(fresh, data, clips=5).failures
    assert len(failures) == 2
    assert "a/f1.bmp has been reviewed as a still" in failures[0]
    assert reviewed(fresh) == {"data": list(range(8))}
    fresh.export(tmp_path / "out.json")
    with open_project(tmp_path / "new") as new:
        new.import_masks(tmp_path / "out.json", images=data, clips=5)
        assert reviewed(new) == WHOLE


def test_a_clip_replaces_its_unreviewed_stills(fresh, data):
    add(fresh, data)
    add(fresh, data, clips=5)
    assert list(fresh.sources) == ["a", "b"]


def test_a_folder_of_two_sizes_stays_stills_and_says_so(fresh, data, tmp_path):
    write_image(data / "images/a/f2.bmp", noise(1, (30, 44)))
    write_image(data / "masks/a/f2.png", np.zeros((30, 44), np.uint8))
    with pytest.warns(LeftOutWarning, match=r"not as a clip.*f2\.bmp is 44 x 30"):
        assert fresh.import_masks(data, clips=5).accepted == 8
    fresh.export(tmp_path / "out")
    assert Image.open(tmp_path / "out/a/f2.png").size == (44, 30)
    assert len(fresh.sources["b"]) == 4


def test_a_damaged_still_costs_its_own_frame_until_it_is_repaired(fresh, data):
    (data / "images/a/f1.bmp").write_bytes(b"no image")
    with pytest.warns(LeftOutWarning, match=r"f1\.bmp"):
        fresh.import_masks(data, clips=5)
    assert reviewed(fresh) == {"a": [1, 2, 3], "b": WHOLE["b"]}
    with pytest.warns(LeftOutWarning, match=r"f1\.bmp"):
        assert fresh.segment(data).kept == 7
    write_image(data / "images/a/f1.bmp", noise(0))
    fresh.relink_source("a", data / "images/a")
    fresh.import_masks(data)
    assert reviewed(fresh) == WHOLE


def test_a_layer_of_a_clips_stills_is_that_clip(work, data):
    from napari_bptrans.plugin.session.stack_jobs import add_files
    from napari_bptrans.sources.files import find_inputs

    with ProjectStore(work.folder) as store:
        inputs = find_inputs(data)
        stack = finish(add_files(store, inputs))
        assert [source.name for source in stack.sources] == ["a", "b"]
        assert np.array_equal(stack.frames[6], noise(6))
        with pytest.raises(BPTransError, match="does not show that clip whole"):
            finish(add_files(store, inputs[1:]))


def test_another_rate_regroups_the_lesions(fresh, data):
    add(fresh, data, clips=5)
    video = fresh.sources["a"]
    video.clear(range(4))
    for index in (0, 3):
        video.correct(index, mask_for(2))
    assert len(video.lesions) == 1
    add(fresh, data, clips=0.2)
    assert len(video.lesions) == 2


def test_a_verdict_on_a_lesion_counts_as_a_review(fresh, data):
    add(fresh, data, clips=5)
    with ProjectStore(fresh.folder) as store:
        key = FrameId(store.sources.named("a")[0].id, 2)
        store.frames.save_predictions({key: prediction(mask_for(2))})
    fresh.sources["a"].lesions[0].accept()
    (data / "images/a/f1.bmp").unlink()
    with pytest.raises(BPTransError, match="frame 2 was reviewed"):
        fresh.relink_source("a", data / "images/a")
    with pytest.raises(BPTransError, match="was not removed"):
        fresh.remove_source("a")
