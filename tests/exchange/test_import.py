import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from making import (
    add,
    answers,
    awkward_masks,
    label_images,
    noise,
    prediction,
    review,
    stored,
    write_dataset,
    write_image,
)

from napari_bptrans import BPTransError
from napari_bptrans.exchange.exporting import export
from napari_bptrans.exchange.formats import coco_reader
from napari_bptrans.exchange.importing import import_masks
from napari_bptrans.exchange.settings import ExportSettings, Format
from napari_bptrans.progress import finish
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.project.store import ProjectStore

MASKS = awkward_masks()


@settings(max_examples=40)
@given(label_images, st.sampled_from([Format.PNG, Format.COCO]))
def test_export_then_import_is_exact(labels, kind):
    with (
        tempfile.TemporaryDirectory() as name,
        ProjectStore(Path(name, "first"), create=True) as first,
        ProjectStore(Path(name, "second"), create=True) as second,
    ):
        add(first, write_image(Path(name, "a.png"), noise(0, labels.shape)))
        first.frames.save_predictions({FrameId(1, 0): prediction(labels)})
        options = ExportSettings(kind, label_values=True, with_frames=True)
        finish(export(first, Path(name, "out"), options))
        assert not finish(import_masks(second, Path(name, "out"))).failures
        state, found = stored(second, 1)
    assert state == State.ACCEPTED
    assert np.array_equal(found, labels)


@pytest.mark.parametrize("known", [False, True])
def test_our_coco_lands_on_the_frames_of_the_original_video(labelled, tmp_path, known):
    finish(export(labelled, tmp_path / "out.json", ExportSettings(Format.COCO)))
    with ProjectStore(tmp_path / "second", create=True) as second:
        if known:
            add(second, tmp_path / "in")
        result = finish(
            import_masks(second, tmp_path / "out.json", None if known else tmp_path / "in")
        )
        assert (result.accepted, result.failures) == (7, [])
        assert answers(second).items() < answers(labelled).items()


def test_import_shares_sources_with_segment_and_spares_human_work(project, tmp_path):
    dataset = write_dataset(tmp_path / "set", {f"x/{i}": (noise(i), MASKS[i]) for i in range(3)})
    write_image(dataset / "masks/x/2.png", MASKS[2][1:])
    sources = add(project, dataset)
    project.frames.save_reviews({FrameId(sources[0].id, 0): review(MASKS[3])})
    result = finish(import_masks(project, dataset))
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


def import_cvat(project, content, encoding="utf-8"):
    (path := project.folder.parent / "cvat/annotations").mkdir(exist_ok=True)
    text = json.dumps(content, indent=1).replace("\n", "\r\n")
    (path / "instances_default.json").write_bytes(text.encode(encoding))
    return finish(import_masks(project, path.parent))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_cvat_s_coco(project, cvat, encoding):
    assert import_cvat(project, cvat, encoding).accepted == 2
    expected = np.zeros((40, 56))
    expected[10:20, 10:30], expected[5:8, 1] = 1, 2
    assert np.array_equal(stored(project, 1)[1], expected)
    assert not stored(project, 2)[1].any()


@pytest.mark.parametrize(
    ("part", "key", "value", "message"),
    [
        ("annotations", "segmentation", [], "only a box"),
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
    result = import_cvat(project, cvat)
    assert message in result.failures[0]
    assert [name for name, _ in answers(project)] == ["b.png"]


def test_a_name_cannot_lead_out_of_its_folder(project, cvat):
    cvat["images"][0]["file_name"] = "../../images/default/a.png"
    import_cvat(project, cvat)
    assert [source.stem for source in project.sources] == ["a", "b"]


def test_unusable_files_are_refused(project, cvat, monkeypatch):
    cvat["categories"][0]["name"] = "lesion"
    with pytest.raises(BPTransError, match="lesion, snare"):
        import_cvat(project, cvat)
    with pytest.raises(BPTransError, match="has no 'annotations'"):
        import_cvat(project, {})
    monkeypatch.setattr(coco_reader, "MAX_BYTES", 10)
    with pytest.raises(BPTransError, match="limit"):
        import_cvat(project, cvat)
