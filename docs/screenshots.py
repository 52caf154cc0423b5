"""Makes the tutorial's pictures and the README's animation from the synthetic sample clip.

xvfb-run -a -s "-screen 0 1400x900x24" python docs/screenshots.py
"""

import os
import tempfile
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer

from napari_bptrans.plugin.launch import PANELS, dock_panels
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.review.marks import Mark

HERE = Path(__file__).parent
ANIMATION_SIZE = 1024, 576


def main() -> None:
    viewer = napari.Viewer(title="BP-Trans")
    viewer.window.resize(1366, 768)
    dock_panels(viewer, None, None)
    workspace = Workspace.of(viewer)
    docked = {name: viewer.window.add_plugin_dock_widget("napari-bptrans", name) for name in PANELS}
    panel, current = docked["Review"][1], workspace.current
    scenes: list[tuple[Image.Image, int]] = []

    def shoot(milliseconds: int = 1500) -> Image.Image:
        while True:
            QTimer.singleShot(milliseconds, (loop := QEventLoop()).quit)
            loop.exec()
            if not workspace.jobs.any_running:
                pixels = viewer.screenshot(canvas_only=False, flash=False)
                return Image.fromarray(pixels).convert("RGB")

    def film(milliseconds: int) -> None:
        scenes.append((shoot(400).resize(ANIMATION_SIZE, Image.Resampling.LANCZOS), milliseconds))

    shoot().save(HERE / "review.png")
    film(1500)
    for index in range(14, 48, 3):
        current.go_to(index)
        film(120)
    for key in ("Y", "D"):
        panel.keys.press(key)
        film(1500)

    panel.keys.press("T")
    shoot(3000)
    film(1000)
    marked = current.canvas.shown(panel.review.grid.page.frames[2]).record
    workspace.editor.mark_frame(Mark.TO_CORRECT, marked)
    shoot().save(HERE / "grid.png")
    film(1500)
    panel.review.grid.accept_page()
    panel.keys.press("T")
    pictures, durations = zip(*scenes, strict=True)
    pictures[0].save(HERE / "review.webp", append_images=pictures[1:], duration=list(durations))

    current.go_to(26)
    docked["Segment polyps"][0].raise_()
    shoot().save(HERE / "segment.png")
    docked["Fine-tune"][0].raise_()
    docked["Fine-tune"][1].minutes.value = 0.5
    docked["Fine-tune"][1].start_button.click()
    shoot().save(HERE / "fine-tune.png")
    workspace.close()
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["BPTRANS_HOME"] = home
        main()
