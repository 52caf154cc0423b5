import json

import numpy as np
import pytest
from making import (
    add,
    answers,
    awkward_masks,
    noise,
    review,
    stored,
    write_dataset,
    write_image,
    write_video,
)

from napari_bptrans import BPTransError
from napari_bptrans.exchange.formats import coco_file
from napari_bptrans.exchange.formats.coco_categories import is_polyp_category
from napari_bptrans.exchange.importing import import_masks
from napari_bptrans.exchange.settings import ImportSettings
from napari_bptrans.masks.codec import decode_mask
from napari_bptrans.progress import finish
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.project.store import ProjectStore

MASKS = awkward_masks()


def imported(project, path, **options):
    return finish(import_masks(project, path, ImportSettings(**options)))


def test_import_shares_sources_with_segment_and_spares_human_work(project, tmp_path):
    dataset = write_dataset(tmp_path / "set", {f"x/{i}": (noise(i), MASKS[i]) for i in range(3)})
    write_image(dataset / "masks/x/2.png", MASKS[2][1:])
    sources = add(project, dataset)
    project.reviews.add({FrameId(sources[0].id, 0): review(MASKS[3])})
    result = imported(project, dataset)
    assert (result.accepted, result.kept) == (1, 1)
    assert "2.png is 56 x 39" in result.failures[0]
    assert list(project.sources) == sources
    assert np.array_equal(stored(project, 1)[1], MASKS[3])
    assert np.array_equal(stored(project, 2)[1] > 0, MASKS[1] > 0)


@pytest.fixture
def cvat(tmp_path):
    """As CVAT writes it: a polygon, runs as a list, another category, and an empty image."""
    for seed, name in enumerate("ab"):
        write_image(tmp_path / f"cvat/images/default/{name}.png", noise(seed))
    runs = {"size": [40, 56], "counts": [45, 3, 2192]}
    return {
        "categories": [{"id": 1, "name": "Polyp"}, {"id": 2, "name": "snare"}],
        "images": [
            {"id": i, "file_name": f"{name}.png", "height": 40, "width": 56}
            for i, name in enumerate("ab")
        ],
        "annotations": [
            {"image_id": 0, "category_id": 1, "segmentation": [[10, 10, 30, 10, 30, 20, 10, 20]]},
            {"image_id": 0, "category_id": 1, "segmentation": runs, "iscrowd": 1},
            {"image_id": 1, "category_id": 2, "segmentation": runs},
        ],
    }


def import_cvat(project, content, encoding="utf-8", **options):
    (path := project.folder.parent / "cvat/annotations").mkdir(exist_ok=True)
    text = json.dumps(content, indent=1).replace("\n", "\r\n")
    (path / "instances_default.json").write_bytes(text.encode(encoding))
    return imported(project, path.parent, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_cvat_s_coco(project, cvat, encoding):
    result = import_cvat(project, cvat, encoding)
    assert (result.accepted, result.polyp, result.clear, result.unlabelled) == (1, 1, 0, 1)
    assert result.dropped == {"category 'snare'": 1}
    assert "snare" in str(result)
    assert "b.png" in str(result)
    expected = np.zeros((40, 56))
    expected[10:20, 10:30], expected[5:8, 1] = 1, 2
    assert np.array_equal(stored(project, 1)[1], expected)
    assert stored(project, 2)[0] == State.UNSEEN


@pytest.mark.parametrize(
    ("part", "key", "value", "message"),
    [
        ("annotations", "segmentation", [], "only a box"),
        ("annotations", "segmentation", [[]], "encloses nothing"),
        ("annotations", "segmentation", [[10, 10, 30, 20]], "encloses nothing"),
        ("annotations", "segmentation", [[10, 10, 20, 10, 30, 10]], "encloses nothing"),
        ("annotations", "segmentation", {"size": [40, 56], "counts": [2240]}, "encloses nothing"),
        ("annotations", "segmentation", {"size": [40, 56], "counts": [5, 5]}, "does not cover"),
        ("annotations", "segmentation", {"size": [9, 9], "counts": [81]}, "size"),
        ("annotations", "segmentation", [[0, 0, 1e9, 0, 5, 5]], "far outside"),
        ("annotations", "segmentation", [[0, 0, None, 0, 5, 5]], "no number"),
        ("images", "width", 57, "listed as"),
        ("images", "file_name", "gone.png", "not found"),
    ],
)
def test_a_faulty_entry_is_named_and_not_taken_for_no_polyp(
    project, cvat, part, key, value, message
):
    cvat[part][0][key] = value
    result = import_cvat(project, cvat, unlabelled_is_clear=True)
    assert message in result.failures[0]
    assert [name for name, _ in answers(project)] == ["b.png"]


def test_a_name_cannot_lead_out_of_its_folder(project, cvat):
    cvat["images"][0]["file_name"] = "../../images/default/a.png"
    import_cvat(project, cvat)
    assert [source.stem for source in project.sources] == ["a", "b"]


def test_unusable_files_are_refused(project, cvat, monkeypatch):
    cvat["categories"][0]["name"] = "forceps"
    with pytest.raises(BPTransError, match=r"'forceps', 'snare'.*--category"):
        import_cvat(project, cvat)
    with pytest.raises(BPTransError, match="no category 'polyp'"):
        import_cvat(project, cvat, categories=("snare", "polyp"))
    assert not list(project.sources)
    with pytest.raises(BPTransError, match="has no 'annotations'"):
        import_cvat(project, {})
    monkeypatch.setattr(coco_file, "MAX_BYTES", 10)
    with pytest.raises(BPTransError, match="limit"):
        import_cvat(project, cvat)


@pytest.mark.parametrize(
    "name",
    [
        *("Polyps", "polyp_1", "sessile serrated", "TubularAdenoma", "non-neoplastic"),
        *("NON_NEOPLASTIC", "non-adenomatous polyp", "lesion", "polyp, not resected"),
    ],
)
def test_words_for_polyps(name):
    assert is_polyp_category(name)


@pytest.mark.parametrize(
    "name",
    [
        *("non-polyp", "NonPolyp", "nonpolyp", "no_polyp", "not a polyp", "polyp-free"),
        *("polypectomy snare", "no serrated lesion", "instrument", "polyp-like fold", ""),
    ],
)
def test_words_for_other_things(name):
    assert not is_polyp_category(name)


def test_an_unused_parent_category_hides_nothing(project, cvat):
    cvat["categories"] = [{"id": 0, "name": "polyps"}, {"id": 1, "name": "adenoma"}]
    del cvat["annotations"][2]
    assert import_cvat(project, cvat).polyp == 1


def test_named_categories_are_taken_in_place_of_the_usual(project, cvat):
    result = import_cvat(project, cvat, categories=("SNARE",))
    assert result.dropped == {"category 'Polyp'": 2}
    assert [name for name, _ in answers(project)] == ["b.png"]


def test_an_id_as_text_is_the_same_id_and_an_unknown_one_is_never_clear(project, cvat):
    cvat["annotations"][0] |= {"category_id": "1", "image_id": "0"}
    cvat["annotations"][2]["category_id"] = 7
    result = import_cvat(project, cvat, unlabelled_is_clear=True)
    assert (result.polyp, result.clear, result.unlabelled_frames) == (1, 0, ["b.png"])
    assert "'7'" in str(result)
    assert stored(project, 1)[1].max() == 2


def test_the_user_may_call_unlabelled_images_clear(project, cvat):
    result = import_cvat(project, cvat, unlabelled_is_clear=True)
    assert (result.polyp, result.clear, result.unlabelled) == (1, 1, 0)
    state, labels = stored(project, 2)
    assert (state, labels.any()) == (State.ACCEPTED, False)


def test_a_detector_s_results_are_not_accepted(project, cvat):
    cvat["annotations"][0]["score"] = 0.6
    result = import_cvat(project, cvat)
    assert (result.accepted, result.predicted) == (0, 1)
    assert stored(project, 1)[0] == State.PREDICTED


def test_the_finished_file_fills_in_and_only_replace_supersedes(project, cvat):
    import_cvat(project, cvat)
    cvat["annotations"][2]["category_id"] = 1
    del cvat["annotations"][1]
    result = import_cvat(project, cvat)
    assert (result.accepted, result.kept_frames, stored(project, 1)[1].max()) == (1, ["a.png"], 2)
    for unchanged in (1, 2):
        result = import_cvat(project, cvat, replace=True)
        assert (result.accepted, result.unchanged, result.kept) == (2, unchanged, 0)
    history = project.reviews.history(FrameId(1, 0))
    assert [decode_mask(each.mask).max() for each in history] == [2, 1]


def test_of_two_masks_for_one_frame_the_first_counts(project, cvat):
    cvat["images"][1]["file_name"] = "a.png"
    cvat["annotations"][2]["category_id"] = 1
    for _ in range(2):
        result = import_cvat(project, cvat, replace=True)
        assert result.accepted == 1
        assert "twice" in result.failures[0]
    assert len(project.reviews.history(FrameId(1, 0))) == 1


def test_cvat_s_frame_names_land_on_the_frames_of_a_video(project, cvat, tmp_path):
    video = write_video(tmp_path / "clip.mp4", [noise(seed) for seed in range(4)])
    names = ["frame_000003", "frame_000001.PNG", "frame_000004.png", "other.png"]
    cvat["images"] = [cvat["images"][0] | {"id": i, "file_name": n} for i, n in enumerate(names)]
    result = import_cvat(project, cvat, images=video)
    assert list(answers(project)) == [("clip.mp4", 3)]
    assert result.unlabelled_frames == ["clip.mp4, frame 1"]
    assert "names no frame" in result.failures[0]
    assert "has no frame 4" in result.failures[1]
    cvat["images"][1]["file_name"] = "second video/frame_000001.png"
    with pytest.raises(BPTransError, match="is one video"):
        import_cvat(project, cvat, images=video)


def test_masks_for_copies_attach_to_the_stills_that_the_project_has(project, tmp_path):
    dataset = write_dataset(tmp_path / "set", {"a": (noise(0), MASKS[0])})
    add(project, write_image(tmp_path / "mine/first.png", noise(0)))
    imported(project, dataset)
    assert list(answers(project)) == [("first.png", 0)]


def test_a_background_is_left_out_and_a_speck_is_counted(tmp_path):
    drawn = MASKS[3] | MASKS[2]
    write_image(tmp_path / "set/images/a.png", noise(0))
    colours = np.where(drawn[..., None], (255, 0, 255), (0, 255, 255))
    write_image(tmp_path / "set/masks/a.png", colours.astype(np.uint8))
    with ProjectStore(tmp_path / "work", create=True, reviewer="EF") as project:
        result = imported(project, tmp_path / "set", background="cyan")
        assert np.array_equal(stored(project, 1)[1], MASKS[3])
        assert project.frames.record(FrameId(1, 0)).reviewer == "EF"
    assert list(result.dropped.values()) == [1]
