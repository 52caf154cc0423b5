"""Makes the tutorial's pictures from the synthetic sample clip.

xvfb-run -a -s "-screen 0 1400x900x24" python docs/screenshots.py
"""

import os
import tempfile
from pathlib import Path

import napari
from qtpy.QtCore import QEventLoop, QTimer

from napari_bptrans.plugin.launch import PANELS, dock_panels
from napari_bptrans.plugin.session.workspace import Workspace


def main() -> None:
    viewer = napari.Viewer(title="BP-Trans")
    viewer.window.resize(1366, 768)
    dock_panels(viewer, None, None)
    workspace = Workspace.of(viewer)
    docked = {name: viewer.window.add_plugin_dock_widget("napari-bptrans", name) for name in PANELS}

    def idle() -> None:
        QTimer.singleShot(1500, (loop := QEventLoop()).quit)
        loop.exec()

    def shoot(panel: str, name: str) -> None:
        docked[panel][0].raise_()
        while any(task.is_running for task in workspace.jobs.tasks.values()):
            idle()
        viewer.reset_view()
        idle()
        viewer.screenshot(str(Path(__file__).with_name(name)), canvas_only=False, flash=False)

    shoot("Segment polyps", "segment.png")
    for index in (*range(8, 20), *range(44, 52)):
        workspace.current.go_to(index)
        docked["Review"][1].buttons["K"].click()
    workspace.current.go_to(26)
    shoot("Review", "review.png")
    docked["Fine-tune"][1].minutes.value = 0.5
    docked["Fine-tune"][1].start_button.click()
    shoot("Fine-tune", "fine-tune.png")
    workspace.close()
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["BPTRANS_HOME"] = home
        main()
