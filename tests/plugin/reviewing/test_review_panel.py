"""The cards, the timeline and the grid, without a window."""

import time

import numpy as np
import pytest
from making import segmented_stills, segmented_video, stored
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QDialog, QMenu, QMessageBox

from napari_bptrans.plugin.panels.review_panel import ReviewPanel
from napari_bptrans.plugin.reviewing import keys, thumbnails
from napari_bptrans.plugin.reviewing.facts_dialog import FactsDialog
from napari_bptrans.plugin.reviewing.tools import Tool
from napari_bptrans.progress import Progress
from napari_bptrans.project.records import FrameId, State

LEFT = Qt.MouseButton.LeftButton
STRETCHES = range(20, 40), range(100, 104), range(200, 230)


@pytest.fixture
def panel(workspace, qtbot, tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "LEAST_LOOK_SECONDS", -1)
    workspace.open_project(tmp_path / "work")
    qtbot.addWidget(made := ReviewPanel(workspace.viewer))
    made.resize(365, 660)
    made.show()
    return made


@pytest.fixture
def video(workspace, panel, tmp_path):
    near = {150: 0.4, 280: 0.3}
    source = segmented_video(workspace.project, tmp_path / "a.mp4", STRETCHES, confidences=near)
    workspace.show(FrameId(source.id, 0))
    panel.review.lesions.show_next_question()
    return workspace.current


@pytest.fixture
def grid(workspace, panel, qtbot, tmp_path):
    sources = segmented_stills(workspace.project, tmp_path / "stills", 14)
    workspace.show(FrameId(sources[0].id, 0))
    line = panel.fontMetrics().height()
    panel.review.grid.resize(32 * line, 21 * line)  # Three by two.
    panel.buttons["T"].click()
    look(qtbot, panel.review.grid)
    yield panel.review.grid
    panel.review.grid.put_away()


def look(qtbot, grid):
    qtbot.waitUntil(lambda: grid.page.seconds_in_sight > 0.5)


def states(panel):
    return [card.lesion.state for card in panel.review.watch.fresh().cards]


def test_each_verdict_leads_on_through_lesions_and_misses_to_the_next_video(
    workspace, panel, video, tmp_path
):
    following = segmented_video(workspace.project, tmp_path / "b.mp4", [range(50, 60)])
    for key, stretch in zip("YRY", STRETCHES, strict=True):
        assert video.index in stretch
        panel.buttons[key].click()
    assert states(panel) == ["accepted", "rejected", "accepted"]
    assert (video.index, panel.tabs.currentWidget()) == (150, panel.cards.misses_tab)
    assert panel.left.text() == "a.mp4: 2 misses to check"
    panel.buttons["R"].click()
    panel.buttons["R"].click()
    reviewed = np.flatnonzero(video.stack.frame_status["state"] != State.PREDICTED)
    assert reviewed.tolist() == [150, 280]
    panel.buttons["Shift-F"].click()
    assert workspace.current.key.source == following.id
    assert workspace.current.index in range(50, 60)
    workspace.current.labels.undo()
    assert (workspace.current.key.source, workspace.project.finishes.stacks()) == (1, {})


def test_a_double_press_judges_one_lesion(panel, video, monkeypatch):
    monkeypatch.setattr(keys, "LEAST_LOOK_SECONDS", 60)
    for key in "YYR":
        panel.buttons[key].click()
    assert states(panel) == ["accepted", "predicted", "predicted"]


def test_a_lesion_is_not_rejected_while_masks_are_being_propagated(workspace, panel, video):
    def endless():
        while True:
            time.sleep(0.01)
            yield Progress("Propagating")

    panel.job.start(endless())
    for key in ("R", "Shift-S", "Shift-M"):
        panel.buttons[key].click()
        assert "Wait for Propagate" in panel.note.text()
    assert states(panel) == ["predicted"] * 3
    workspace.jobs.cancel_all()


def test_the_queue_s_key_leaves_the_grid_for_a_marked_still(workspace, panel, grid, qtbot):
    grid.page.move_cursor(4)
    qtbot.keyClick(grid, "X")
    panel.keys.press("Q")
    assert (grid.is_open, workspace.current.index) == (False, 9)


def test_undoing_a_verdict_shows_its_lesion(panel, video):
    panel.buttons["Y"].click()
    video.labels.undo()
    assert video.index in STRETCHES[0]
    assert states(panel) == ["predicted"] * 3


def test_finishing_with_lesions_left_asks_first(workspace, panel, video, monkeypatch):
    asked = []
    monkeypatch.setattr(QMessageBox, "exec", lambda box: asked.append(box.text()))
    panel.buttons["Shift-F"].click()
    assert "Lesions to judge: 3" in asked[0]
    assert not workspace.project.finishes.stacks()


def test_a_yes_to_a_near_miss_hands_over_the_click_tool_and_stores_nothing(panel, video):
    video.go_to(150)
    panel.buttons["Y"].click()
    assert panel.review.tools.held is Tool.CLICK
    assert (video.stack.frame_status["state"] == State.PREDICTED).all()


def test_a_lesion_is_described_split_merged_and_rejected(panel, video, qtbot, monkeypatch):
    def fill_in(dialog):
        dialog.size_mm.setValue(6)
        dialog.choices["paris"].setCurrentText("0-Is")
        return QDialog.DialogCode.Accepted

    monkeypatch.setattr(FactsDialog, "exec", fill_in)
    monkeypatch.setattr(QMenu, "exec", lambda menu, _: menu.actions()[0])
    cards = panel.cards.lesions
    video.go_to(70)
    panel.buttons["R"].click()
    assert "in no lesion" in panel.note.text()
    video.go_to(30)
    for key, listed in (("I", 3), ("Shift-S", 4), ("Shift-M", 3), ("Y", 3)):
        panel.buttons[key].click()
        qtbot.waitUntil(lambda listed=listed: cards.count() == listed)
    assert cards.item(0).text() == "✓ Lesion 1: polyp\n0:02 to 0:03, 20 frames\n6 mm, 0-Is"
    qtbot.mouseClick(cards.viewport(), LEFT, pos=QPoint(30, 20))
    panel.buttons["R"].click()
    assert not video.labels.data[:50].any()
    video.labels.undo()
    assert video.labels.data[30].any()


def test_a_card_s_picture_follows_its_mask(panel, video, qtbot):
    wish = thumbnails.Wish(video.stack, video.index, 56)
    qtbot.waitUntil(lambda: panel.review.thumbnails.get(wish) is not None)
    before = panel.review.thumbnails.get(wish).image
    video.labels.paint((video.index, 20, 45), 1)
    qtbot.waitUntil(lambda: panel.review.thumbnails.get(wish).image != before)


def test_thumbnails_are_kept_in_flat_memory(panel, video, qtbot, monkeypatch):
    monkeypatch.setattr(thumbnails, "_KEPT_BYTES", 10 * 40 * 56 * 3)
    panel.hide()
    service = thumbnails.Thumbnails()
    for frame in range(30):
        with qtbot.waitSignal(service.drawn):
            service.get(thumbnails.Wish(video.stack, frame, 56))
    assert service.get(thumbnails.Wish(video.stack, 29, 56)) is not None
    assert service.get(thumbnails.Wish(video.stack, 15, 56)) is None


def test_the_timeline_zooms_about_a_frame_and_follows_the_picture(panel, video, qtbot):
    timeline = panel.timeline
    timeline.setFixedSize(600, 50)
    before = timeline.x_of(100)
    timeline.zoom(5, 100)
    assert (len(timeline.shown), timeline.x_of(100)) == (60, pytest.approx(before, abs=10))
    qtbot.mouseClick(timeline, LEFT, pos=QPoint(599, 48))
    assert video.index == timeline.shown[-1]
    video.go_to(290)
    assert 290 in timeline.shown
    timeline.zoom(0.01)
    assert timeline.shown == range(300)


def test_an_episode_plays_in_a_loop_until_a_frame_is_judged(panel, video, qtbot):
    video.go_to(102)
    panel.buttons["Shift-P"].click()
    assert panel.review.player.frames == range(95, 109)
    qtbot.waitUntil(lambda: video.index > 104)
    qtbot.waitUntil(lambda: video.index < 100)
    panel.buttons["Y"].click()
    assert 200 in panel.review.player.frames
    index = video.index
    panel.buttons["K"].click()
    qtbot.wait(300)
    assert (panel.review.player.is_playing, video.index) == (False, index + 1)


def test_a_page_is_accepted_but_for_the_marked_and_nothing_beyond_it(workspace, grid, qtbot):
    status = workspace.current.stack.frame_status
    assert grid.page.frames == [13, 12, 11, 10, 9, 8]
    qtbot.mouseClick(grid.page, LEFT, pos=grid.page.cell(1).center())
    qtbot.keyClick(grid, "K")
    qtbot.keyClick(grid, "K")  # Before the next page could be seen.
    assert np.flatnonzero(status["state"] == State.ACCEPTED).tolist() == [8, 9, 10, 11, 13]
    assert np.flatnonzero(status["to_correct"]).tolist() == [12]
    assert grid.page.frames == [7, 6, 5, 4, 3, 2]
    workspace.current.labels.undo()
    assert not (status["state"] == State.ACCEPTED).any()
    assert {8, 9, 10, 11, 13} <= set(grid.page.frames)


def test_a_still_that_cannot_be_read_is_not_accepted(workspace, panel, grid, qtbot, tmp_path):
    (tmp_path / "stills" / "005.png").unlink()
    grid.turn(1)
    look(qtbot, grid)
    qtbot.keyClick(grid, "K")
    assert "5 frames accepted, 0 to correct, 1 passed over" in panel.note.text()
    assert stored(workspace.project, 6)[0] == State.PREDICTED


def test_the_frame_under_the_grid_is_not_judged_and_a_double_click_opens(
    workspace, panel, grid, qtbot
):
    panel.keys.press("Shift-N")
    assert "grid covers" in panel.note.text()
    place = grid.page.cell(2).center()
    qtbot.mouseClick(grid.page, LEFT, pos=place)
    qtbot.mouseDClick(grid.page, LEFT, pos=place)
    qtbot.mouseRelease(grid.page, LEFT, pos=place)
    assert (grid.is_open, workspace.current.index) == (False, 11)
    assert not workspace.current.stack.frame_status["to_correct"].any()
