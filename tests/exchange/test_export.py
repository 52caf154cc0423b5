import csv
import json

import av
import numpy as np
import pytest
import tifffile
import yaml
from making import add, awkward_masks, noise, prediction, write_image
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from napari_bptrans import open_frames
from napari_bptrans.exchange.exporting import export
from napari_bptrans.exchange.overlay_video import find_clip, write_overlay
from napari_bptrans.exchange.report import write_report
from napari_bptrans.exchange.settings import ExportSettings, Format
from napari_bptrans.progress import finish
from napari_bptrans.project.records import FrameId
from napari_bptrans.sources.own_files import OVERLAY_COMMENT

MASKS = awkward_masks()
STEMS = ["=cmd", *(f"clip/{i:06d}" for i in range(5)), "sub [ü]/<b>"]
EXPECTED = dict(zip(STEMS, [MASKS[0], *MASKS, MASKS[1]], strict=True))
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # In pycocotools.


def run(project, out, kind="png", **settings):
    return finish(export(project, out, ExportSettings(format=Format(kind), **settings)))


def files(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("[!.]*") if p.is_file())


@pytest.mark.parametrize("label_values", [False, True])
def test_png_has_a_mask_for_every_result(labelled, tmp_path, label_values):
    run(labelled, out := tmp_path / "out", label_values=label_values)
    assert files(out) == [f"{stem}.png" for stem in STEMS]
    for stem, mask in EXPECTED.items():
        assert np.array_equal(
            Image.open(out / f"{stem}.png"), mask if label_values else (mask > 0) * 255
        )


def test_reviewed_only(labelled, tmp_path):
    run(labelled, tmp_path / "out", reviewed_only=True)
    assert files(tmp_path / "out") == ["sub [ü]/<b>.png"]


def test_tiff_page_i_is_frame_i(labelled, tmp_path):
    run(labelled, out := tmp_path / "out", "tiff", label_values=True)
    assert np.array_equal(tifffile.imread(out / "clip.tif"), [*MASKS, MASKS[4], MASKS[4]])
    assert (out / "clip.tif.csv").read_text().split("\n")[5:7] == ["4,predicted", "5,no result"]
    assert np.array_equal(tifffile.imread(out / "=cmd.tif"), MASKS[0])


def test_pycocotools_reads_coco_back_pixel_for_pixel(labelled, tmp_path):
    run(labelled, tmp_path / "out.json", "coco")
    coco = COCO(tmp_path / "out.json")
    names = [image["file_name"] for image in coco.imgs.values()]
    assert names == ["=cmd.jpg", *(f"{stem}.png" for stem in STEMS[1:-1]), "sub [ü]/<b>.jpg"]
    assert {
        "source": "day/clip.mp4",
        "frame": 2,
        "time": 0.08,
        "state": "predicted",
    }.items() <= coco.imgs[4].items()
    for number, mask in zip(coco.imgs, EXPECTED.values(), strict=True):
        polyps = coco.imgToAnns[number]
        assert np.array_equal(sum((coco.annToMask(p) * p["label"] for p in polyps), 0 * mask), mask)
        for polyp in polyps:
            assert polyp["bbox"] == coco_mask.toBbox(polyp["segmentation"]).tolist()
            assert polyp["area"] == coco_mask.area(polyp["segmentation"])


def test_yolo_says_what_polygons_lost(labelled, tmp_path):
    result = run(labelled, out := tmp_path / "out", "yolo", with_frames=True, validation_share=0.2)
    assert "2 polyps lost a hole, and 2 polyps became several" in result.note
    assert f"in {2 * 113} pixels" in result.note  # The two holes, and nothing else.
    assert yaml.safe_load((out / "data.yaml").read_text())["val"] == "images/val"
    assert [name[:-4] for name in files(out / "labels")] == [
        name[:-4] for name in files(out / "images")
    ]
    (clip,) = out.glob("labels/*/clip")
    assert (clip / "000004.txt").read_text() == ""
    kind, *corners = map(float, (clip / "000003.txt").read_text().split())
    drawn = coco_mask.frPyObjects(
        [(np.reshape(corners, (-1, 2)) * (56, 40)).ravel().tolist()], 40, 56
    )
    assert kind == 0
    assert np.array_equal(coco_mask.decode(drawn)[..., 0], MASKS[3])


def test_csv_has_a_row_a_polyp_and_names_stay_text(labelled, tmp_path):
    run(labelled, tmp_path / "out.csv", "csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 8
    assert rows[0]["source"] == "'=cmd.jpg"
    pixel = rows[4]
    assert [pixel[key] for key in ("frame", "y0", "x0", "y1", "x1", "area")] == [
        "2",
        "17",
        "23",
        "17",
        "23",
        "1",
    ]
    assert json.loads(pixel["key_points"]) == [[17, 23]]
    assert (pixel["confidence"], pixel["model"], rows[-1]["state"]) == (
        "0.9",
        "model@0",
        "corrected",
    )


def test_only_a_person_is_a_reviewer_and_only_a_model_s_mask_has_a_confidence(mixed, tmp_path):
    run(mixed, tmp_path / "out.json", "coco")
    run(mixed, tmp_path / "out.csv", "csv")
    images = json.loads((tmp_path / "out.json").read_text())["images"]
    found = [(image["state"], image["reviewer"], image["confidence"]) for image in images]
    assert found == [
        ("accepted", "AB", 0.75),
        ("corrected", "CD", None),
        ("accepted", "AB", None),
        ("propagated", None, None),
        ("accepted", "AB", None),
        ("predicted", None, 0.75),
        ("predicted", None, 0.75),
        ("predicted", None, 0.5),
    ]
    rows = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert {(row["state"], row["reviewer"]) for row in rows} == {
        *(("accepted", "AB"), ("corrected", "CD"), ("propagated", ""), ("predicted", ""))
    }


def test_copies_are_on_one_side_of_a_split(project, tmp_path):
    for number in range(12):
        write_image(tmp_path / f"in/{number}.png", noise(number % 4))
    sources = add(project, tmp_path / "in")
    project.frames.save_predictions({FrameId(s.id, 0): prediction(MASKS[0]) for s in sources})
    run(project, tmp_path / "out", validation_share=0.25)
    held_out = [int(path.stem) for path in (tmp_path / "out/val").iterdir()]
    assert (len(held_out), len({number % 4 for number in held_out})) == (3, 1)


def test_a_report_names_the_source_that_it_has_no_picture_of(labelled, tmp_path):
    (tmp_path / "in/day/clip.mp4").unlink()
    (failure,) = finish(write_report(labelled, tmp_path / "report.html", overwrite=False)).failures
    assert "clip.mp4" in failure
    assert (tmp_path / "report.html").read_text().count("data:image/jpeg") == 2


def test_coco_keeps_equal_names_of_two_folders_apart(project, tmp_path):
    for seed, name in enumerate(["x/a.jpg", "x/a.png", "y/a.jpg"]):
        write_image(tmp_path / name, noise(seed))
    sources = add(project, tmp_path / "x", tmp_path / "y")
    project.frames.save_predictions({FrameId(s.id, 0): prediction(MASKS[0]) for s in sources})
    run(project, tmp_path / "out.json", "coco")
    images = json.loads((tmp_path / "out.json").read_text())["images"]
    assert [image["file_name"] for image in images] == ["a.jpg", "a.png", "a~3.jpg"]


def test_the_report_is_self_contained_and_names_stay_text(labelled, tmp_path):
    finish(write_report(labelled, tmp_path / "report.html", overwrite=False))
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;.jpg" in page
    assert "<b>" not in page
    assert "Frames 0 to 5" in page
    assert page.count("src=") == page.count('src="data:image/') == 5


def test_the_overlay_has_every_frame_with_its_outline(labelled, tmp_path):
    finish(
        write_overlay(labelled, find_clip(labelled, "clip"), tmp_path / "o.mp4", overwrite=False)
    )
    with av.open(str(tmp_path / "o.mp4")) as video:
        assert video.metadata["comment"] == OVERLAY_COMMENT
        assert [frame.time for frame in video.decode()] == pytest.approx(np.arange(7) / 25)
    with open_frames(tmp_path / "o.mp4") as frames:
        greenness = [frames[i][7:9, 45:55, 1].mean() for i in (3, 4)]
    assert greenness[0] > greenness[1] + 50
