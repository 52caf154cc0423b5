"""Reviews a hospital's project in the real window, by key and mouse events. It needs a display.

xvfb-run -a -s "-screen 0 1366x768x24" python benchmarks/viewer.py [FOLDER]

It counts the actions, and gives each task's longest stall of the GUI thread, first alone and then
while Batch label runs. The project is made in FOLDER, which can be given again.
"""

import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import napari
import numpy as np
from hospital import FALSE_ALARMS, make_hospital
from material import hardware
from qtpy.QtCore import QPoint, Qt, QTimer
from qtpy.QtGui import QKeySequence
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QOpenGLWidget, QWidget
from stalls import Stalls, idle

from napari_bptrans.plugin.launch import PANELS, dock_panels, open_window, spare_the_collector
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.project.records import FrameId, State

SORTED_STILLS = 1_000
WRONG_EVERY = 10
_LOOK_SECONDS = 0.5


def window(path: Path | None, project: Path | None) -> napari.Viewer:
    viewer = open_window()
    viewer.window.resize(1366, 768)
    dock_panels(viewer, path, project)
    return viewer


def milliseconds(action: Callable[[int], object], count: int) -> list[float]:
    """The median and the 95th percentile, with the events that each action causes."""
    times = []
    for number in range(count):
        start = time.perf_counter()
        action(number)
        QApplication.processEvents()
        times.append(1000 * (time.perf_counter() - start))
    return np.percentile(times, [50, 95]).round(1).tolist()


class Reviewer:
    """A simulated user, who knows the right answers."""

    def __init__(self, viewer: napari.Viewer) -> None:
        self.workspace = Workspace.of(viewer)
        self.docks = {x: viewer.window.add_plugin_dock_widget("napari-bptrans", x) for x in PANELS}
        self.panel = self.docks["Review"][1]
        self.review = self.panel.review
        self.canvas = self.panel.window().findChild(QOpenGLWidget)
        ours = self.panel.timeline, self.panel.cards.lesions.viewport(), self.review.grid.page
        self.stalls = Stalls(viewer, self.panel.window(), ours)
        self.actions = 0

    def act(self, action: Callable[[], object], pause: float) -> None:
        QTimer.singleShot(0, action)
        idle(pause)
        self.actions += 1

    def press(self, keys: str, pause: float = _LOOK_SECONDS) -> None:
        grid, combination = self.review.grid, QKeySequence(keys)[0]
        target = grid if grid.is_open else self.canvas
        key, modifiers = combination.key(), combination.keyboardModifiers()
        self.act(lambda: QTest.keyClick(target, key, modifiers), pause)

    def click(self, widget: QWidget, place: QPoint, pause: float = _LOOK_SECONDS) -> None:
        self.act(lambda: QTest.mouseClick(widget, Qt.MouseButton.LeftButton, pos=place), pause)

    def task(self, name: str, work: Callable[[], object]) -> None:
        self.actions, _ = 0, self.stalls.longest()
        remark = work() or ""
        ours, whole = self.stalls.longest()
        print(f"{name:<28}{self.actions:8}{ours:10.0f}{whole:14.0f}  {remark}", flush=True)

    def finish_procedure(self) -> None:
        watch, source = self.review.watch, self.workspace.current.key.source
        while watch.procedure.unjudged:
            index = self.workspace.current.index
            self.press("R" if any(index in frames for frames in FALSE_ALARMS) else "Y", 1)
        while not all(miss.is_checked for miss in watch.misses):
            self.press("R", 1)
        self.press("Shift+F", 3)
        assert source in self.workspace.project.finishes.stacks()

    def step(self) -> None:
        for key in 30 * ["Right"] + 90 * ["Left"]:
            self.press(key, 0.1)

    def jump(self) -> None:
        timeline = self.panel.timeline
        for number in range(15):
            place = QPoint(number * 7919 % timeline.width(), timeline.height() - 4)
            self.click(timeline, place)

    def correct(self) -> None:
        for key in ("Up", "Up", "D", "K", "N", "Ctrl+Z", "Shift+W"):
            self.press(key, 1)
        self.click(self.canvas, self.canvas.rect().center(), 1)
        self.press("W")
        self.click(self.canvas, self.canvas.rect().center() + QPoint(90, 90), 1)
        for key in ("Ctrl+Z", "Ctrl+Z", "Z"):
            self.press(key)

    def play(self) -> str:
        session, shown = self.workspace.current, []
        session.go_to(self.review.watch.procedure.cards[0].first)
        self.press("Shift+P", 0)
        session.changed.connect(note := lambda: shown.append(session.index))
        idle(seconds := 6)
        session.changed.disconnect(note)
        self.press("Shift+P")
        played = session.stack.times[shown[-1]] - session.stack.times[shown[0]]
        return (
            f"{played / seconds:.2f} of real speed, {len(set(shown)) / seconds:.0f} frames a second"
        )

    def open_stills(self) -> None:
        first = max(self.workspace.project.sources.stack_names())
        self.act(lambda: self.workspace.show(FrameId(first, 0)), 3)

    def sort_stills(self, count: int) -> None:
        status, page = self.workspace.current.stack.frame_status, self.review.grid.page

        def done() -> int:
            return int((status["to_correct"] | (status["state"] == State.ACCEPTED)).sum())

        start, seen = done(), 0
        self.press("T", 0.1)
        while done() - start < count:
            while page.seconds_in_sight < _LOOK_SECONDS:
                idle(0.05)
            for place in range(len(page.frames)):
                if (seen := seen + 1) % WRONG_EVERY == 0 and seen <= count:
                    self.click(page, page.cell(place).center(), 0.1)
            self.press("K", 0.2)
        self.review.grid.put_away()

    def look_at_lists(self) -> None:
        for tab in (2, 3, 4, 0):
            self.act(lambda tab=tab: self.panel.tabs.setCurrentIndex(tab), 2)
        for name in ("Fine-tune", "Batch label", "Review"):
            self.act(self.docks[name][0].raise_, 3)

    def start_job(self) -> None:
        self.workspace.model.change_settings(sensitivity=0.6)
        self.act(self.docks["Batch label"][1].start_button.click, 10)


def main(folder: Path) -> None:
    if not (folder / "hospital").exists():
        make_hospital(folder)
    shutil.rmtree(folder / "reviewed", ignore_errors=True)
    project = shutil.copytree(folder / "hospital", folder / "reviewed")
    viewer = window(None, folder / "empty")
    idle(1)
    user, start = Reviewer(viewer), time.perf_counter()
    user.workspace.open(project)
    user.workspace.review_wanted.emit()
    print(f"{hardware()}. The first lesion shows after {time.perf_counter() - start:.1f} s.")
    spare_the_collector()
    idle(2)
    print(f"{'':<28}{'actions':>8}{'stall, ms':>10}{'with napari':>14}")
    user.task("A procedure, to finished", user.finish_procedure)
    for is_busy in (False, True):
        if is_busy:
            user.task("Starting Batch label", user.start_job)
            user.workspace.show(FrameId(2, 0))
            user.review.lesions.show_next_question()
        user.task("Stepping", user.step)
        user.task("Jumping", user.jump)
        user.task("Playing", user.play)
        user.task("Correcting", user.correct)
        user.task("The other lists and panels", user.look_at_lists)
        user.task("Opening the stills", user.open_stills)
        count = SORTED_STILLS // 10 if is_busy else SORTED_STILLS
        user.task(f"Sorting {count:,} stills", lambda count=count: user.sort_stills(count))
    assert user.workspace.jobs.any_running
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
    user.workspace.close()
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
