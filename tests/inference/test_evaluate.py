import json

import numpy as np
import pytest
from making import synthetic, write_image
from typer.testing import CliRunner

from napari_bptrans.cli.app import app


@pytest.mark.parametrize("background", ["cyan", "0,255,255"])
def test_masks_are_read_against_the_named_background(tmp_path, background):
    frame, mask = synthetic(24)
    write_image(tmp_path / "images" / "a.png", frame)
    colours = np.where(mask[..., None], (0, 0, 0), (0, 255, 255)).astype(np.uint8)
    write_image(tmp_path / "masks" / "a.png", colours)
    command = ["evaluate", str(tmp_path), "--background", background, "--device=cpu", "--json"]
    assert json.loads(CliRunner().invoke(app, command).stdout)["dice"] > 0.9
