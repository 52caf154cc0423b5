import sys
import threading

import pytest
from making import (
    answers,
    prediction,
    stored,
    synthetic,
    write_dataset,
    write_image,
    write_tiny_model,
)
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QFileDialog, QMessageBox

from napari_bptrans.plugin.panels.batch_panel import BatchPanel
from napari_bptrans.plugin.panels.fine_tune_panel import FineTunePanel
from napari_bptrans.plugin.panels.review_panel import ReviewPanel
from napari_bptrans.plugin.panels.segment_panel import SegmentPanel
from napari_bptrans.plugin.widgets.tasks import wait_for
from napari_bptrans.progress import Progress
from napari_bptrans.project.records import FrameId, State


@pytest.fixture
def show(workspace, qtbot):
    def make(kind):
        qtbot.addWidget(panel := kind(workspace.viewer))
        panel.show()
        return panel

    return make


def test_this_frame_and_a_range(workspace, show, run, clip):
    panel = show(SegmentPanel)
    panel.all_button.click()
    assert "no image yet" in panel.note.text()
    workspace.open(clip)
    workspace.current.go_to(4)
    run(panel.frame_button, panel.job)
    panel.first.value, panel.last.value = 9, 99
    run(panel.range_button, panel.job)
    assert [frame for _, frame in answers(workspace.project)] == [4, 9, 10, 11]
    panel.first.value = 50
    panel.range_button.click()
    assert "from 0 to 11" in panel.note.text()


def test_the_sensitivity_slider_redraws_without_the_network(
    workspace, show, run, qtbot, clip, monkeypatch
):
    panel = show(SegmentPanel)
    workspace.open(clip)
    run(panel.all_button, panel.job)
    monkeypatch.delattr("napari_bptrans.inference.predictor.Predictor.segment_many")
    panel.models.sensitivity.value = 0.8
    qtbot.waitUntil(lambda: "sensitivity=0.8" in workspace.current.canvas.shown(5).record.origin)
    assert workspace.current.labels.data[5].any()


def test_a_missing_device_is_a_message_and_the_panel_recovers(workspace, show, run, clip):
    panel = show(SegmentPanel)
    workspace.open(clip)
    panel.models.device.value = absent = "cuda" if sys.platform == "darwin" else "mps"
    assert f"{absent} is not available" in run(panel.all_button, panel.job)
    panel.models.device.value = "cpu"
    assert "12 frames labelled" in run(panel.all_button, panel.job)


def test_cancel_closes_the_job_and_a_runtime_error_ends_it(workspace, show, qtbot, tmp_path):
    workspace.open_project(tmp_path / "work")
    panel, closed = show(SegmentPanel), threading.Event()

    def endless():
        try:
            while not closed.wait(0.01):
                yield Progress("Working", 1, 2)
        finally:
            closed.set()

    def failing():
        yield Progress("Working")
        raise RuntimeError("out of luck")

    panel.job.start(endless())
    qtbot.waitUntil(lambda: "1 of 2" in panel.job.note.text())
    assert not panel.all_button.isEnabled()
    show(SegmentPanel).job.cancel_button.click()  # A reopened panel picks the job up.
    qtbot.waitUntil(panel.all_button.isEnabled)
    assert closed.is_set()
    panel.job.start(failing())
    qtbot.waitUntil(panel.all_button.isEnabled)
    assert "out of luck" in panel.job.note.text()


def test_the_window_lives_while_something_slow_opens(qtbot):
    served = threading.Event()

    def slow():
        yield Progress("Indexing")
        return served.wait(20)

    QTimer.singleShot(0, served.set)
    assert wait_for(slow())


def test_a_failed_save_is_shown_at_once_and_tried_again(
    workspace, show, run, qtbot, clip, monkeypatch
):
    panel = show(ReviewPanel)
    workspace.open(clip)
    database = workspace.project._database
    database._writer.execute("PRAGMA query_only = 1")
    workspace.current.labels.paint((0, 9, 9), 1)
    qtbot.waitUntil(lambda: "Not saved" in panel.saved.text())
    segment = show(SegmentPanel)
    assert "readonly" in run(segment.all_button, segment.job)
    assert not answers(workspace.project)
    workspace.viewer.layers.clear()

    def retry(_):
        database._writer.execute("PRAGMA query_only = 0")
        return QMessageBox.StandardButton.Retry

    monkeypatch.setattr(QMessageBox, "exec", retry)
    workspace.close()
    assert stored(workspace.project, 1)[1][9, 9] == 1
    assert panel.saved.text().startswith("Project chosen, reviewer AB")


def test_sources_show_their_progress_and_open_on_a_click(workspace, show, run, qtbot, clip):
    write_image(clip.parent / "<b>.jpg", synthetic(20)[0])
    batch, review = show(BatchPanel), show(ReviewPanel)
    batch.folder.value = clip.parent
    assert "13 frames labelled" in run(batch.start_button, batch.job)
    review.tabs.setCurrentWidget(review.sources)
    qtbot.waitUntil(lambda: review.sources.count() == 2)
    assert review.sources.item(1).text() == "clip.mp4\n12 of 12 labelled, 0 reviewed"
    for row, title in ((1, "Frame "), (0, "<b>.jpg: predicted")):
        place = review.sources.visualItemRect(review.sources.item(row)).center()
        qtbot.mouseClick(review.sources.viewport(), Qt.MouseButton.LeftButton, pos=place)
        assert workspace.viewer.canvas.overlays.text.text.startswith(title)
    assert review.left.textFormat() == Qt.TextFormat.PlainText
    assert len(workspace.viewer.layers) == 4


def test_handing_over_and_importing(workspace, show, run, clip, tmp_path, monkeypatch):
    panel = show(BatchPanel)
    workspace.open(clip)
    run(panel.start_button, panel.job)
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *arguments: (arguments[2], ""))
    for button in (panel.export_button, panel.report_button, panel.overlay_button):
        run(button, panel.exchange)
    made = {path.name for path in workspace.project.folder.iterdir()}
    assert {"polyps-png", "report.html", "clip-overlay.mp4"} <= made
    assert "exists already" in run(panel.export_button, panel.exchange)
    dataset = write_dataset(tmp_path / "set", {"a": synthetic(20)})
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(dataset))
    assert "1 mask imported" in run(panel.import_button, panel.exchange)


def test_fine_tuning_leaves_the_panels_usable(workspace, show, run, qtbot, clip, tmp_path):
    tune, review, segment = show(FineTunePanel), show(ReviewPanel), show(SegmentPanel)
    workspace.open(clip)
    run(segment.all_button, segment.job)
    assert "no reviewed frames" in run(tune.start_button, tune.job)
    workspace.current.go_to(2)
    for _ in range(4):
        review.buttons["K"].click()
    qtbot.waitUntil(lambda: "4 reviewed frames from 1 file" in tune.material.text())

    workspace.use_model(str(write_tiny_model(tmp_path / "tiny.safetensors")))
    tune.start_button.click()
    qtbot.waitUntil(lambda: len(tune.plot.curves["loss"]) > 0, timeout=60_000)
    review.buttons["U"].click()
    assert stored(workspace.project, 1, 6)[0] == State.UNUSABLE
    qtbot.waitUntil(tune.start_button.isEnabled, timeout=60_000)
    assert "It was saved" in tune.job.note.text()
    assert "tuned-1" in segment.models.model.choices

    tune.versions.setCurrentRow(0)
    tune.use_button.click()
    assert segment.models.model.value == workspace.project.models.active == "fast"
    assert "Nothing changed" in run(tune.again_button, tune.again)


def test_predicting_again_lists_what_changed_and_leads_there(workspace, show, run, qtbot, clip):
    tune, segment = show(FineTunePanel), show(SegmentPanel)
    workspace.open(clip)
    run(segment.all_button, segment.job)
    qtbot.waitUntil(lambda: len(tune.suggestions.frames) > 0)
    workspace.project.frames.save_predictions({FrameId(1, 5): prediction(0 * synthetic(0)[1])})
    assert "1 gained a mask, 0 lost" in run(tune.again_button, tune.again)
    assert tune.changes.item(0).text() == "clip.mp4, frame 5: gained"
    tune.changes.clicked.emit(tune.changes.model().index(0, 0))
    assert workspace.current.index == 5
