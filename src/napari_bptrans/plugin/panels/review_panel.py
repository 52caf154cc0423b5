"""The Review panel: where the polyps are, whether this one is right, and what is left."""

from collections.abc import Callable
from functools import partial
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image
from napari.qt import QtViewer
from napari.utils.notifications import show_info
from qtpy.QtCore import QEvent, Qt, QTimer
from qtpy.QtWidgets import QMenu, QTabWidget, QWidget

from napari_bptrans.plugin.panels.job_bar import JobBar
from napari_bptrans.plugin.panels.layer_chooser import LayerChooser
from napari_bptrans.plugin.panels.panel import Panel
from napari_bptrans.plugin.reviewing.card_tabs import CardTabs, what_is_left
from napari_bptrans.plugin.reviewing.frame_actions import PROPAGATING
from napari_bptrans.plugin.reviewing.history_list import HistoryList
from napari_bptrans.plugin.reviewing.keys import Keys
from napari_bptrans.plugin.reviewing.review import Review
from napari_bptrans.plugin.reviewing.source_list import SourceList
from napari_bptrans.plugin.reviewing.timeline import Timeline
from napari_bptrans.plugin.reviewing.timeline_dock import TimelineDock
from napari_bptrans.plugin.reviewing.tools import Tool
from napari_bptrans.plugin.widgets.controls import (
    Listing,
    Note,
    button,
    column,
    heading,
    is_seen,
    row,
)
from napari_bptrans.progress import Job
from napari_bptrans.project.records import FrameId

_TOOLS = {
    Tool.CLICK: "Click (⇧W)",
    Tool.BRUSH: "Brush (W)",
    Tool.ERASER: "Erase (E)",
    Tool.POINTS: "Points (W)",
}
_NOTHING_OPEN = "Press Open…, or drop a video or a folder of images on the window."


class ReviewPanel(Panel):
    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.review = review = Review(self.workspace, self, self._do)
        self.keys = Keys(review.actions(), self._do)
        self.buttons = self.keys.buttons
        self.layers = LayerChooser(self.workspace)
        self.attach_button = button(
            "Review this layer",
            "Show the masks that the project has for it.",
            partial(self._do, partial(self.layers.attach, resume=True)),
        )
        self._empty = column(self.layers, self.attach_button)
        self.left = Note()
        self.timeline = Timeline(self.workspace, review.watch, review.thumbnails)
        self._timeline_dock = TimelineDock(self.timeline, review.player, self.keys)
        self.cards = CardTabs(review, self.keys, self._do)
        self.tabs = self._make_tabs()
        self._by_picture = column(self.tabs, self._make_frame_buttons())
        self._by_picture.layout().setStretch(0, 1)  # type: ignore[union-attr]
        self.job = JobBar(self.workspace, PROPAGATING, self.buttons["Shift-G"], note=self.note)
        self._spare = QWidget()
        self._propagating_in = ""
        self._shown_key: FrameId | None = None
        self.add(self._empty, self.left, review.grid.controls)
        self.add(self._by_picture, self._spare, stretch=1)
        # The progress takes Finish's place, and the note has its room, so that no button moves.
        finish = self.keys.button("Shift-F", is_main=True)
        self.job.running_changed.connect(finish.setHidden)
        finish.setHidden(self.job.is_running)
        self.job.setHidden(not self.job.is_running)
        self.job.running_changed.connect(self.job.setVisible)
        self.add(last_row := row(self.job, finish))
        last_row.setFixedHeight(2 * self.fontMetrics().height())
        self.note.keep_room(lines=3)
        self.add(self.note)
        self.note.say("↑ ↓ go from card to card, and ← → from frame to frame. Ctrl+Z undoes.")
        self._connect()
        self.keys.bind(self.workspace.viewer, are_bound=True)
        self._show_grid(False)
        self._show_frame()

    def _make_tabs(self) -> QTabWidget:
        self.queue, self.sources = Listing(), SourceList(self.workspace)
        self.queue.empty_text = "Press Q for the frames that are most likely wrong, in all sources."
        self.history = HistoryList(self.workspace)
        rank = button(
            "Rank again", "Make the queue anew.", partial(self._do, self.review.frames.rank)
        )
        self.restore_button = button(
            "Restore", "Put the chosen entry in force again.", partial(self._do, self._restore)
        )
        tabs = QTabWidget()
        tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        tabs.addTab(self.cards.lesions_tab, "Lesions")
        tabs.addTab(self.cards.misses_tab, "Misses")
        tabs.addTab(column(self.queue, row(self.keys.button("Q"), rank)), "Queue")
        tabs.addTab(column(self.history, self.restore_button), "History")
        tabs.addTab(self.sources, "Sources")
        return tabs

    def _make_frame_buttons(self) -> QWidget:
        keys, layers = self.keys, self.workspace.layers
        self.tool_buttons = {
            tool: button(title, tool.value, partial(self._do, self.review.toggle_tool, tool))
            for tool, title in _TOOLS.items()
        }
        for each in self.tool_buttons.values():
            each.setCheckable(True)
        menu = QMenu(self)
        menu.addAction("Undo\tCtrl+Z", layers.undo_pressed.emit)
        menu.addAction("Redo\tCtrl+⇧Z", layers.redo_pressed.emit)
        for group in (("H",), ("J", "Shift-J", "Shift-K", "Shift-N"), ("Down", "Up")):
            menu.addSeparator()
            keys.add_to_menu(menu, *group)
        menu.addSeparator()
        menu.addAction("Fit the picture", partial(self._do, self._fit_picture))
        more = button("More", "The other actions, with their keys.", lambda: None)
        more.setMenu(menu)
        return column(
            heading("This frame"),
            row(*self.tool_buttons.values()),
            row(keys.button("K"), keys.button("N"), keys.button("U")),
            row(keys.button("Shift-G"), keys.button("G"), keys.button("T"), more),
        )

    def _connect(self) -> None:
        review, frames, tabs = self.review, self.review.frames, self.tabs
        review.said.connect(self.note.say)
        review.tools.changed.connect(self._show_tool)
        review.tools.click.failed.connect(partial(self.note.say, is_error=True))
        review.watch.changed.connect(self._show_frame)
        review.grid.toggled.connect(self._show_grid)
        review.lesions.reached_lesion.connect(lambda: tabs.setCurrentWidget(self.cards.lesions_tab))
        review.lesions.reached_miss.connect(lambda: tabs.setCurrentWidget(self.cards.misses_tab))
        frames.started.connect(self._start_propagating)
        frames.queue_changed.connect(lambda: self.queue.fill([x for _, x in frames.queue]))
        self.job.succeeded.connect(self._say_propagated)
        self.workspace.layers.view_changed.connect(self._show_frame)
        self.workspace.layers.list_changed.connect(self._show_frame)
        self.workspace.project_changed.connect(frames.forget_other_project)
        self.workspace.review_wanted.connect(self.begin)
        self.timeline.card_clicked.connect(
            lambda card: self._do(review.keep_playing, partial(review.lesions.show_card, card))
        )
        self.queue.clicked.connect(lambda at: self._do(frames.show_queued, at.row()))
        self.sources.clicked.connect(lambda at: self._do(self._open_source, at.row()))

    def _do(self, action: Callable[..., object], *arguments: object) -> None:
        self.note.say("")
        with self.note.reporting():
            action(*arguments)
        if self.note.text() and self.parent() and not is_seen(self):  # The keys work on any tab.
            show_info(self.note.text())
        self._show_tool()

    def begin(self) -> None:
        """Come to the front, at the first thing that the source on screen needs."""
        if dock := self.parentWidget():
            dock.raise_()
            self._do(lambda: self.note.say(self.review.lesions.show_next_question()))

    def _open_source(self, place: int) -> None:
        first = self.sources.source_counts[place].first_source
        self.workspace.show(FrameId(first, 0))
        self.note.say(self.review.lesions.show_next_question())

    def _start_propagating(self, job: Job[Any]) -> None:
        self._propagating_in = self.review.watch.session.stack.name
        self.job.start(job)

    def _say_propagated(self, result: object) -> None:
        current = self.workspace.current
        if not current or current.stack.name != self._propagating_in:
            self.note.say(f"In {self._propagating_in}: {result}")

    def _fit_picture(self) -> None:
        self.review.watch.session.fit_picture()

    def _restore(self) -> None:
        self.review.frames.restore(*self.history.chosen())

    def event(self, event: Any) -> bool:
        # Closing a dock sends no close event; the panel only loses its parent.
        if event.type() == QEvent.Type.ParentChange:
            self.keys.bind(self.workspace.viewer, are_bound=self.parent() is not None)
            QTimer.singleShot(0, self.join_window)  # Once napari has placed the dock.
        return super().event(event)

    def join_window(self) -> None:
        """The timeline and the grid are in the window for as long as the panel is."""
        if self.parent() is None:
            self.review.put_away()
            self._timeline_dock.undock_from(self.workspace.viewer)
        elif canvas := self.window().findChild(QtViewer):  # type: ignore[union-attr]
            self._timeline_dock.dock_in(self.workspace.viewer)
            self.review.grid.cover(canvas.widget(0))

    def _show_grid(self, is_open: bool) -> None:
        self.review.grid.controls.setVisible(is_open)
        self._spare.setVisible(is_open)
        self._by_picture.setVisible(not is_open)
        if is_open and (dock := self.parentWidget()):
            dock.raise_()

    def _show_tool(self) -> None:
        for tool, each in self.tool_buttons.items():
            each.setChecked(tool is self.review.tools.held)

    def _show_frame(self) -> None:
        current, watch, frames = self.workspace.current, self.review.watch, self.review.frames
        selected = self.workspace.viewer.layers.selection.active
        is_other = isinstance(selected, Image) and selected is not (current and current.image)
        hidden = current.why_out_of_sight() if current and not current.is_covered else ""
        has_images = any(isinstance(layer, Image) for layer in self.workspace.viewer.layers)
        self._empty.setVisible(has_images and (current is None or is_other or bool(hidden)))
        self.keys.retitle("G", "Cancel" if frames.has_range else "Range")
        self.timeline.marked = frames.chosen() if frames.has_range else range(0)
        self.cards.show()
        if current and current.key != self._shown_key:
            self._shown_key = current.key
            if self.note.is_error:  # It was about another frame.
                self.note.say("")
        if current is None:
            self.left.say("" if has_images else _NOTHING_OPEN)
        elif procedure := watch.procedure:
            name = self.fontMetrics().elidedText(
                current.stack.name, Qt.TextElideMode.ElideLeft, 150
            )
            self.left.say(hidden or f"{name}: {what_is_left(procedure, watch.misses)}")
            self.keys.retitle("Shift-F", "Reopen" if procedure.finished else "Finish, and go on")
            current.point_out(watch.chosen.labels.get(current.index) if watch.chosen else None)
