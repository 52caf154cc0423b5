import json

import pytest
from making import segmented_stills, segmented_video

from napari_bptrans import BPTransError, open_project


@pytest.fixture
def opened(project, tmp_path):
    segmented_video(project, tmp_path / "a.mp4", [range(8, 14)], frames=20)
    segmented_video(project, tmp_path / "b.mp4", [], frames=6)
    segmented_stills(project, tmp_path / "stills", 2)
    with open_project(project.folder) as made:
        yield made


def frames(path):
    return [(image["source"], image["frame"]) for image in json.loads(path.read_text())["images"]]


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"sources": "b.mp4", "every": 5}, [("b.mp4", 0), ("b.mp4", 5)]),
        ({"sources": ["stills", "stills"]}, [("000.png", 0), ("001.png", 0)]),
        ({"polyps_only": True, "every": 10}, [("a.mp4", 10), ("000.png", 0), ("001.png", 0)]),
        ({"confirmed_only": True, "every": 4}, [("a.mp4", 8), ("a.mp4", 12)]),
    ],
)
def test_only_what_is_asked_for_is_counted_and_written(opened, tmp_path, options, wanted):
    opened.sources["a.mp4"].lesions[0].accept()
    steps = []
    opened.export(tmp_path / "out.json", progress=steps.append, **options)
    assert frames(tmp_path / "out.json") == wanted
    assert {step.total for step in steps if step.stage == "Exporting"} == {len(wanted)}


def test_the_lesions_of_one_source(opened, tmp_path):
    assert opened.export(tmp_path / "out.csv", format="lesions", sources="a.mp4").lesions == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sources": "c.mp4"}, "no source named 'c.mp4'"),
        ({"sources": "b.mp4", "polyps_only": True}, "None of the frames"),
        ({"every": 0}, "whole number"),
    ],
)
def test_a_choice_that_leaves_nothing_writes_nothing(opened, tmp_path, options, cause):
    with pytest.raises(BPTransError, match=cause):
        opened.export(tmp_path / "out.json", **options)
    assert not (tmp_path / "out.json").exists()
