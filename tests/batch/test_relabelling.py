import numpy as np
import pytest
from making import prediction, synthetic, write_image

from napari_bptrans import open_project
from napari_bptrans.project.records import FrameId

POLYP, NOTHING = synthetic(24)[1].astype(np.uint8), synthetic(0)[1].astype(np.uint8)


@pytest.fixture
def work(project, tmp_path):
    """Five stills, of which an older model got only the last right."""
    for number, index in enumerate([24, 0, 24, 24, 0]):
        write_image(tmp_path / f"in/{number}.png", synthetic(index)[0] // 2 * 2 + number % 2)
        with (tmp_path / f"in/{number}.png").open("ab") as file:
            file.write(bytes(number))  # So that no file is another's copy.
    with open_project(project.folder) as opened:
        opened.segment(tmp_path / "in", device="cpu")
        masks = [NOTHING, POLYP, np.roll(POLYP, 30, 1), np.roll(POLYP, 30, 1), NOTHING]
        old = {FrameId(i, 0): prediction(mask, "old@1") for i, mask in enumerate(masks, start=1)}
        project.frames.save_predictions(old)
        yield opened


def test_labelling_again_names_what_changed_and_spares_reviews(work):
    work.sources["in"].accept(3)
    changes = work.relabel(device="cpu")
    assert (changes.labelled, changes.gained, changes.lost, changes.redrawn) == (4, 1, 1, 1)
    titles = sorted(title for _, title in changes.largest)
    assert titles == ["0.png: gained", "1.png: lost", "2.png: redrawn"]
    assert "Nothing changed" in str(work.relabel(device="cpu"))


def test_each_round_counts_the_corrections_of_its_own_model(work):
    stills = work.sources["in"]
    stills.correct(0, POLYP)
    stills.clear(1)
    stills.accept([3, 4])
    work.relabel(device="cpu")
    stills.accept(2)
    assert {name: each[1:] for name, each in work.rounds().items()} == {
        "old": (1, 2, pytest.approx(1 / 3)),
        "fast": (1, 0, 1),
    }
