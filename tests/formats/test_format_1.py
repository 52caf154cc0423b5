"""A project and a checkpoint as format 1 stored them. Never make these files again."""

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
from making import awkward_masks, noise, stored

from napari_bptrans import BPTransError, Segmenter, open_project
from napari_bptrans.masks.logit_map import LogitMap
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.project.store import ProjectStore


@pytest.fixture
def old(tmp_path):
    shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "copy")
    with ProjectStore(tmp_path / "copy" / "project") as project:
        yield project


def test_the_project_opens_whole(old):
    states = State.PREDICTED, State.PROPAGATED, State.CORRECTED, State.ACCEPTED, State.UNUSABLE
    for frame, (state, mask) in enumerate(zip(states, awkward_masks(), strict=True)):
        assert stored(old, 1, frame)[0] == state
        assert np.array_equal(stored(old, 1, frame)[1], mask)
    assert stored(old, 1, 5) == (State.UNSEEN, None)
    beneath = old.frames.record(FrameId(1, 2)).prediction
    assert (beneath.origin, beneath.confidence) == ("model@0", 0.9)
    assert np.array_equal(
        LogitMap.decode(beneath.logit_map).logits, np.arange(-6, 6).reshape(3, 4) / 4
    )
    assert old.position == FrameId(1, 2)
    with old.sources.open(old.sources[1]) as frames:
        assert len(frames) == 6


@pytest.fixture
def in_use(tmp_path):
    """A study that the first release segmented, reviewed, imported into and exported."""
    return Path(shutil.copytree(Path(__file__).parent / "format-1-in-use", tmp_path / "study"))


def coco_frames(path):
    coco, keys = json.loads(path.read_text()), ("file_name", "state", "model", "time")
    return [
        [image[key] for key in keys]
        + [a["segmentation"] for a in coco["annotations"] if a["image_id"] == image["id"]]
        for image in coco["images"]
    ]


def check_whole(study):
    with open_project(study / "project") as project:
        project.export(study / "again.json")
        (review,) = project.sources["clip.mp4"][3].history
    assert coco_frames(study / "again.json") == coco_frames(study / "exported.json")
    assert (str(review.state), review.reviewer, review.time) == ("corrected", None, None)


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


def test_a_used_project_exports_as_it_did_and_is_backed_up_first(in_use):
    before = dump(in_use / "project/bptrans.sqlite")
    check_whole(in_use)
    (backup,) = (in_use / "project/backups").iterdir()
    assert dump(backup) == before


def test_a_project_that_cannot_be_written_still_opens(in_use, monkeypatch):
    before = (in_use / "project/bptrans.sqlite").read_bytes()
    monkeypatch.setattr("os.access", lambda path, mode: "project" not in Path(path).parts)
    check_whole(in_use)
    with open_project(in_use / "project") as project, pytest.raises(BPTransError, match="readonly"):
        project.sources["clip.mp4"].clear(3)
    assert (in_use / "project/bptrans.sqlite").read_bytes() == before


DIE_AT_STATEMENT = """
import itertools, os, sqlite3, sys
from pathlib import Path
from napari_bptrans.project.store import ProjectStore

def connect(*arguments, real=sqlite3.connect, **options):
    connection = real(*arguments, **options)
    connection.execute("PRAGMA cache_size = 1")  # Or nothing would reach the file before the end.
    connection.set_trace_callback(lambda _: next(statements) == last and os._exit(9))
    return connection

sqlite3.connect, statements = connect, itertools.count()
for folder in sys.argv[1:]:
    if not os.fork():
        last = int(Path(folder).name)
        ProjectStore(Path(folder, "project"))
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks a process for each kill")
def test_a_kill_anywhere_in_the_migration_loses_nothing(in_use, tmp_path):
    copies = [shutil.copytree(in_use, tmp_path / str(number)) for number in range(5, 90, 3)]
    run = subprocess.run([sys.executable, "-c", DIE_AT_STATEMENT, *copies], capture_output=True)
    endings = run.stdout.split()
    assert (endings[0], endings[-1]) == (b"9", b"0"), run.stderr
    for copy in copies:
        check_whole(copy)


def test_its_checkpoint_gives_the_same_answer(old):
    assert [(v.name, v.parent) for v in old.models.versions()] == [("tuned-1", "fast")]
    result = Segmenter.load(old.models.resolve(None), "cpu").segment(noise(0))
    assert result.logit_map.logits.mean() == pytest.approx(0.4956, abs=1e-3)
    assert result.confidence == pytest.approx(0.4538, abs=1e-3)
