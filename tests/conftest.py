import os
from pathlib import Path

import hypothesis
import pytest
from making import synthetic, write_video

from napari_bptrans import Segmenter
from napari_bptrans.project.store import ProjectStore

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def shared_home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    (folder / "cache").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BPTRANS_HOME", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def home(tmp_path_factory, shared_home, monkeypatch):
    """A default project for each test, and one cache for all, since exporting is slow."""
    folder = tmp_path_factory.mktemp("home")
    (folder / "cache").symlink_to(shared_home / "cache")
    monkeypatch.setenv("BPTRANS_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("BPTRANS_TEST_DATA")):
        pytest.skip("BPTRANS_TEST_DATA does not name the folder of real frames")
    return Path(folder)


@pytest.fixture(scope="session")
def segmenter(shared_home):
    return Segmenter.load("fast", "cpu")


@pytest.fixture
def project(tmp_path):
    with ProjectStore(tmp_path / "project", create=True) as opened:
        yield opened


@pytest.fixture
def clip(tmp_path):
    """Twelve frames, of which 3 to 8 hold a polyp."""
    frames = [synthetic(index)[0] for index in (52, 54, 56, 20, 22, 24, 26, 28, 30, 56, 54, 52)]
    return write_video(tmp_path / "in" / "clip.mp4", frames)
