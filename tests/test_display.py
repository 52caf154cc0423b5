"""These are outside tests/plugin because they must also run where no window can open."""

import subprocess
import sys

import pytest

from napari_bptrans import BPTransError
from napari_bptrans.plugin.display import check_display


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_no_display_is_one_line(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(BPTransError, match=r"^There is no display.*bptrans segment\.$"):
        check_display()


def test_a_missing_system_library_is_named(tmp_path, monkeypatch):
    (tmp_path / "qtpy.py").write_text("raise ImportError('libEGL.so.1: cannot open')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    with pytest.raises(BPTransError, match=r"^Qt cannot.*libEGL\.so\.1.*docs/install\.md lists\.$"):
        check_display()


def test_qt_s_abort_spares_the_caller_which_never_imports_it(monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "no-such-platform")
    script = """
import sys
from napari_bptrans import BPTransError
from napari_bptrans.plugin.display import check_display
try:
    check_display()
except BPTransError as error:
    print(error)
print(sorted({"napari", "qtpy", "PyQt6"} & set(sys.modules)))
"""
    message, loaded = subprocess.check_output(
        [sys.executable, "-c", script], text=True
    ).splitlines()
    assert message.startswith("Qt cannot open a window")
    assert loaded == "[]"
