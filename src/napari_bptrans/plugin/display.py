"""Whether a window can open. Qt aborts the process if it cannot, so another process tries first."""

import os
import subprocess
import sys
from importlib.util import find_spec

from napari_bptrans.errors import BPTransError

_PROBE = "from qtpy.QtWidgets import QApplication; QApplication([])"
_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")


def check_display() -> None:
    """Raise `BPTransError`, with one line on what is lacking, unless Qt can start."""
    if find_spec("napari") is None:
        raise BPTransError(
            'The window needs napari, which is missing. In the clone, run: pip install ".[all]"'
        )
    if sys.platform == "linux" and not any(os.environ.get(name) for name in _DISPLAY_VARIABLES):
        raise BPTransError(
            "There is no display to open a window on. Use a desktop or ssh -X, "
            "or label without a window, with bptrans segment."
        )
    probe = subprocess.run(
        [sys.executable, "-P", "-c", _PROBE], capture_output=True, text=True, errors="replace"
    )
    if probe.returncode:
        raise BPTransError(_explain(probe.stderr))


def _explain(stderr: str) -> str:
    lines = stderr.strip().splitlines() or ["it gave no reason"]
    # Python ends with the cause, and Qt begins with it.
    cause = lines[-1] if "Traceback" in stderr else lines[0]
    if "could not connect to display" in stderr:
        step = "Check DISPLAY, or label without a window, with bptrans segment."
    else:
        step = "Install Qt and its system libraries, which docs/install.md lists."
    return f"Qt cannot open a window ({cause.strip().rstrip('.')}). {step}"
