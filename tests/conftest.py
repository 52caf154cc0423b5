import os
import shutil
import subprocess
from pathlib import Path

import hypothesis
import pytest
from making import synthetic, write_video

from napari_bptrans import BPTransError, Segmenter
from napari_bptrans.plugin.display import check_display
from napari_bptrans.project.store import ProjectStore

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")

WINDOW_TESTS = Path(__file__).parent / "plugin"
NO_WINDOW = pytest.StashKey[str]()


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    """This runs before pytest-qt imports Qt, which fails without its system libraries."""
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if not has_display and shutil.which("Xvfb"):
        start_virtual_display(config)
    try:
        check_display()
    except BPTransError as error:
        if os.environ.get("BPTRANS_REQUIRE_DISPLAY"):
            raise pytest.UsageError(f"The window's tests cannot run. {error}") from error
        config.stash[NO_WINDOW] = str(error)
        config.pluginmanager.set_blocked("pytest-qt")


def start_virtual_display(config):
    # With -displayfd, Xvfb takes a free number and prints it once it is ready.
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x900x24", "-noreset"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    config.add_cleanup(server.communicate)
    config.add_cleanup(server.terminate)
    os.environ["DISPLAY"] = f":{server.stdout.readline().strip()}"


def pytest_ignore_collect(collection_path, config):
    if collection_path == WINDOW_TESTS and NO_WINDOW in config.stash:
        return True
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if WINDOW_TESTS in item.path.parents:
            item.add_marker(pytest.mark.xdist_group("window"))  # They share a display.
            if NO_WINDOW in config.stash:  # Those named on the command line are collected even so.
                item.add_marker(pytest.mark.skip(reason="no window can open"))


def pytest_terminal_summary(terminalreporter, config):
    if NO_WINDOW in config.stash:
        terminalreporter.write_line(
            f"SKIPPED tests/plugin, the window's tests. {config.stash[NO_WINDOW]}\n"
            "To run them, install xvfb and the Qt libraries that docs/install.md lists.",
            yellow=True,
        )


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
