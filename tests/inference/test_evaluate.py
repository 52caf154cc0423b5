import json

import numpy as np
import pytest
from making import synthetic, write_dataset, write_image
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


def test_clips_add_the_scores_over_time_in_natural_order(tmp_path):
    order = [20, 20, 20, 20, 20, 20, 20, 20, 20, 52, 52, 52]
    examples = {f"a/{number}": synthetic(index) for number, index in enumerate(order)}
    write_dataset(tmp_path, examples | {"b/0": synthetic(54)})
    command = ["evaluate", str(tmp_path), "--clips", "0.5", "--device=cpu"]
    record = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    # In the order of text, 10 and 11 would come third and fourth, and split the lesion.
    assert (record["clips"], record["lesions"], record["lesions_found"]) == (2, 1, 1)
    assert "Id switches" in CliRunner().invoke(app, command).stdout
