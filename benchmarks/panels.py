"""The panels' part of ``speed.py``: presses each button in a real window, and prints the times."""

import json
import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from qtpy.QtWidgets import QApplication, QFileDialog, QOpenGLWidget, QPushButton
from stalls import idle
from viewer import milliseconds, window

from napari_bptrans.exchange.settings import Format
from napari_bptrans.plugin.launch import PANELS
from napari_bptrans.plugin.panels.job_bar import JobBar
from napari_bptrans.plugin.reviewing.tools import Tool
from napari_bptrans.plugin.session.workspace import Workspace


def press(button: QPushButton, job: JobBar, expected: str) -> float:
    start = time.perf_counter()
    button.click()
    while job.is_running:
        idle(0.02)
    assert expected in job.note.text(), job.note.text()
    return time.perf_counter() - start


def main(folder: Path, device: str) -> dict[str, tuple[float, int]]:
    start = time.perf_counter()
    viewer = window(folder / "clip.mp4", folder / "panel")
    for canvas in QApplication.allWidgets():
        if isinstance(canvas, QOpenGLWidget):  # Xvfb would draw it in software.
            canvas.setUpdatesEnabled(False)
    times = {"start and open": (time.perf_counter() - start, 1)}
    segment, review, tune, batch = (
        viewer.window.add_plugin_dock_widget("napari-bptrans", name)[1] for name in PANELS
    )
    workspace = Workspace.of(viewer)
    workspace.model.change_settings(device=device)
    current = workspace.current
    count = len(current.stack)
    times["segment"] = press(segment.all_button, segment.job, f"{count:,} frames labelled"), count

    drawn = np.flatnonzero(current.stack.frame_status["polyp"])
    review.review.toggle_tool(Tool.CLICK)
    for name, action in {
        "step": current.go_to,
        "seek": lambda n: current.go_to(n * 7919 % count),
        "click": lambda n: review.review.tools.click.apply([(500, 1000 + 9 * n, n % 2 == 0)], None),
    }.items():
        times[name] = milliseconds(action, 15)[0] / 1000, 1
    # A range, or the job would go on for as long as it sees a polyp.
    current.go_to(int(drawn[0]) + 12)
    review.buttons["G"].click()
    current.go_to(int(drawn[0]))
    spent = press(review.buttons["Shift-G"], review.job, "Propagated")
    times["propagate"] = spent, len(workspace.jobs.tasks["propagate"].result.frames)

    for kind in Format:
        batch.format.value = kind
        with patch.object(QFileDialog, "getSaveFileName", lambda *shown: (shown[2], "")):
            times[f"export {kind}"] = (
                press(batch.export_button, batch.exchange, "exported"),
                count,
            )
    workspace.open_project(folder / "panel-imported")
    with patch.object(QFileDialog, "getExistingDirectory", lambda *_: str(folder / "masks")):
        spent = press(batch.import_button, batch.exchange, "imported")
    times["import"] = spent, len(list(workspace.project.sources))
    tune.minutes.value = 0.05
    times["fine-tune for 3 s"] = press(tune.start_button, tune.job, "tuned-1"), 1
    viewer.close()
    return times


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]), sys.argv[2])))
