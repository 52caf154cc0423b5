"""A checkpoint with a partner, as format 2 stored it. Never make this file again."""

from pathlib import Path

import pytest
from making import noise

from napari_bptrans import Segmenter


def test_the_checkpoint_gives_the_same_answer():
    path = Path(__file__).parent / "format-2" / "with-partner.safetensors"
    result = Segmenter.load(path, "cpu").segment(noise(0))
    assert result.logit_map.logits.mean() == pytest.approx(0.0136, abs=1e-3)
    assert result.confidence == pytest.approx(0.5020, abs=1e-3)
