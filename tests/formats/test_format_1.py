"""A project and a checkpoint as format 1 stored them. Never make these files again."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from making import awkward_masks, noise, stored

from napari_bptrans import Segmenter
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


def test_its_checkpoint_gives_the_same_answer(old):
    assert [(v.name, v.parent) for v in old.models.versions()] == [("tuned-1", "fast")]
    result = Segmenter.load(old.models.resolve(None), "cpu").segment(noise(0))
    assert result.logit_map.logits.mean() == pytest.approx(0.4956, abs=1e-3)
    assert result.confidence == pytest.approx(0.4538, abs=1e-3)
