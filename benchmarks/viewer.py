"""Reviewing 4,500 and 45,000 frames of 1080p in the real window. It needs a display.

xvfb-run -a python benchmarks/viewer.py

The canvas is not drawn, since Xvfb draws in software; the panels and the layer list are. Every
frame has a prediction, and one in five a polyp.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import napari
import numpy as np
from material import CLIP_FRAMES, bptrans, hardware, hd_video, measure
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QApplication, QOpenGLWidget

from napari_bptrans.plugin.launch import dock_panels
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.progress import finish
from napari_bptrans.project.adding import add_paths
from napari_bptrans.project.records import FrameId
from napari_bptrans.project.store import ProjectStore


def window(path: Path, project: Path) -> napari.Viewer:
    viewer = napari.Viewer()
    dock_panels(viewer, path, project)
    viewer.window.add_plugin_dock_widget("napari-bptrans", "Review")[0].raise_()
    idle(0.5)
    for canvas in QApplication.allWidgets():
        if isinstance(canvas, QOpenGLWidget):
            canvas.setUpdatesEnabled(False)
    return viewer


def idle(seconds: float) -> None:
    QTimer.singleShot(round(1000 * seconds), (loop := QEventLoop()).quit)
    loop.exec()


def milliseconds(action: Callable[[int], object], count: int) -> list[float]:
    """The median and the 95th percentile, with the events that each action causes."""
    times = []
    for number in range(count):
        start = time.perf_counter()
        action(number)
        QApplication.processEvents()
        times.append(1000 * (time.perf_counter() - start))
    return np.percentile(times, [50, 95]).round(1).tolist()


def review(video: Path, project: Path) -> None:
    start = time.perf_counter()
    viewer = window(video, project)
    opened = time.perf_counter() - start
    current = Workspace.of(viewer).current
    panel = viewer.window.add_plugin_dock_widget("napari-bptrans", "Review")[1]
    current.go_to(1500)
    idle(3)
    times = {
        "step": milliseconds(lambda n: current.go_to(1501 + n), 140),
        "key points": milliseconds(lambda n: current.handles.draw(1500 + n), 40),
        "accept and next": milliseconds(lambda _: panel.buttons["K"].click(), 40),
    }
    times["jump"] = milliseconds(lambda n: current.go_to(n * 7919 % len(current.stack)), 15)
    current.labels.brush_size = 20
    for name, row in (("dab", 500), ("dab, no repainting", 600)):
        with current.labels.block_history():
            times[name] = milliseconds(
                lambda n, row=row: current.labels.paint((current.index, row, 700 + 5 * n), 1), 150
            )
        panel.window().setUpdatesEnabled(False)
    print(json.dumps({"open, s": round(opened, 1)} | times))
    viewer.close()


def main(folder: Path) -> None:
    bptrans("segment", hd_video(folder / "short.mp4", CLIP_FRAMES), "--project", folder / "short")
    with ProjectStore(folder / "short") as project:
        found = [record.prediction for record in project.frames.records(1)]
    nothing = min(found, key=lambda prediction: prediction.confidence)
    print(f"{hardware()}; milliseconds as [median, 95th percentile]")
    for count in (4_500, 45_000):
        video = hd_video(folder / f"{count}.mp4", count)
        with ProjectStore(folder / str(count), create=True) as project:
            start = time.perf_counter()
            finish(add_paths(project, [video]))
            indexing = time.perf_counter() - start
            project.frames.save_predictions(
                {
                    FrameId(1, i): nothing if i // CLIP_FRAMES % 5 else found[i % CLIP_FRAMES]
                    for i in range(count)
                }
            )
        cost = measure("viewer", video, folder / str(count))
        print(
            f"{count:,} frames: index {indexing:.1f} s, {cost.megabytes:.0f} MB, {cost.output}",
            end="",
        )


if __name__ == "__main__":
    if sys.argv[1:]:
        review(*map(Path, sys.argv[1:]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
