"""The Review panel."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QLabel, QPushButton, QTabWidget

from napari_bptrans.plugin.panels.history_list import HistoryList
from napari_bptrans.plugin.panels.job_bar import JobBar
from napari_bptrans.plugin.panels.layer_chooser import LayerChooser
from napari_bptrans.plugin.panels.lesion_list import LesionList
from napari_bptrans.plugin.panels.panel import Panel
from napari_bptrans.plugin.panels.review_keys import CLICK_HELP, PROPAGATING, KeyAction, ReviewKeys
from napari_bptrans.plugin.panels.review_lists import EpisodeList, SourceList
from napari_bptrans.plugin.widgets.controls import Listing, Note, button, column, row
from napari_bptrans.plugin.widgets.timeline_bar import TimelineBar
from napari_bptrans.project.records import FrameId
from napari_bptrans.review.timeline import STATE_COLOURS

_NEARBY = 40


class ReviewPanel(Panel):
    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.review = ReviewKeys(self.workspace)
        self.layers = LayerChooser(self.workspace)
        self.attach_button = button(
            "Review this layer",
            "Show the masks that the project has for it.",
            partial(self._do, partial(self.layers.attach, resume=True)),
        )
        self._empty = column(self.layers, self.attach_button)
        self.state = Note()
        self.timeline = TimelineBar(
            "The whole video. Bars are confidence; orange ones have a mask."
        )
        self._nearby = TimelineBar("The frames around this one.", _NEARBY)
        self.buttons = keys = {key: self._key_button(key) for key in self.review.by_key}
        self.episodes, self.sources = EpisodeList(self.workspace), SourceList(self.workspace)
        self.queue = Listing()
        rank = button("Rank again", "Make the queue anew.", partial(self._do, self.review.rank))
        self.tabs = QTabWidget()
        moves, verdicts = row(keys["Shift-J"], keys["J"]), row(keys["Shift-K"], keys["Shift-N"])
        self.lesions = LesionList(self.workspace)
        self.lesions.said.connect(self.note.say)
        self.tabs.addTab(self.lesions.with_buttons(self._do), "Lesions")
        self.tabs.addTab(column(self.episodes, moves, verdicts), "Episodes")
        self.tabs.addTab(column(self.queue, row(keys["Q"], rank)), "Queue")
        self.history = HistoryList(self.workspace)
        self.restore_button = button(
            "Restore", "Put the chosen entry in force again.", partial(self._do, self._restore)
        )
        self.tabs.addTab(column(self.history, self.restore_button), "History")
        self.tabs.addTab(self.sources, "Sources")
        self.tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.add(self._empty, self.state, column(self.timeline, self._nearby), _legend())
        pairs = ("K", "N"), ("U", "H"), ("Shift-W", "W"), ("Shift-G", "G")
        keys["Shift-W"].setCheckable(True)
        self._click_help = Note()
        self.job = JobBar(self.workspace, PROPAGATING, keys["Shift-G"])
        self.add(column(*(row(keys[a], keys[b]) for a, b in pairs), self._click_help, self.job))
        self.add(self.tabs, stretch=1)
        # Under the tabs, so that a message never moves a button from under the mouse.
        self.note.keep_room(lines=2)
        self.add(self.note)
        self.note.say("← → step through frames. Ctrl+Z undoes anything.")
        self._connect()
        self._bind_keys(True)
        self._show_frame()

    def _connect(self) -> None:
        self.workspace.said.connect(self.note.say)
        self.review.said.connect(self.note.say)
        self.review.started.connect(self.job.start)
        self.review.click_tool.changed.connect(self._show_tool)
        self.review.click_tool.failed.connect(partial(self.note.say, is_error=True))
        self.review.queue_changed.connect(self._show_queue)
        self.workspace.layers.view_changed.connect(self._show_frame)
        self.workspace.layers.list_changed.connect(self._show_frame)
        self.workspace.project_changed.connect(self.review.forget_other_project)
        self.timeline.clicked.connect(self._go_to)
        self._nearby.clicked.connect(self._go_to)
        self.episodes.clicked.connect(
            lambda at: self._do(self.review.show_episode, self.episodes.episodes[at.row()])
        )
        self.queue.clicked.connect(lambda at: self._do(self.review.show_queued, at.row()))
        self.sources.clicked.connect(
            lambda at: self._do(
                self.workspace.show, FrameId(self.sources.source_counts[at.row()].first_source, 0)
            )
        )

    def _key_button(self, key: str) -> QPushButton:
        action = self.review.by_key[key]
        return button(
            f"{action.title} ({key.replace('-', '+')})", action.tip, partial(self._do, action.run)
        )

    def _do(self, action: Callable[..., object], *arguments: object) -> None:
        self.note.say("")
        if not self.job.is_running:
            self.job.note.say("")
        with self.note.reporting():
            action(*arguments)
        self._show_tool()

    def _show_tool(self) -> None:
        is_held = self.review.click_tool.is_held
        self.buttons["Shift-W"].setChecked(is_held)
        self._click_help.say(CLICK_HELP if is_held else "")

    def _bind_keys(self, are_bound: bool) -> None:
        if not are_bound:
            self.review.click_tool.put_down()
        for key, action in self.review.by_key.items():
            pressed = self._key_handler(action) if are_bound else None
            self.workspace.viewer.bind_key(key, pressed, overwrite=True)

    def _key_handler(self, action: KeyAction) -> Callable[[object], object]:
        def until_released(_: object) -> Iterator[None]:
            self._do(action.run)
            yield  # napari drops a key's repeats while its generator waits here.

        if action.repeats:
            return lambda _: self._do(action.run)
        return until_released

    def event(self, event: Any) -> bool:
        # Closing a dock sends no close event; the panel only loses its parent.
        if event.type() == QEvent.Type.ParentChange:
            self._bind_keys(self.parent() is not None)
        return super().event(event)

    def _restore(self) -> None:
        self.review.restore(*self.history.chosen())

    def _go_to(self, index: int) -> None:
        if self.workspace.current:
            self.workspace.current.go_to(index)

    def _show_frame(self) -> None:
        current = self.workspace.current
        selected = self.workspace.viewer.layers.selection.active
        is_other = isinstance(selected, Image) and selected is not (current and current.image)
        self._empty.setVisible(current is None or is_other or bool(current.why_out_of_sight()))
        self.timeline.setVisible(current is not None)
        self._nearby.setVisible(current is not None and len(current.stack) > 4 * _NEARBY)
        title = "Cancel range" if self.review.has_range else "Start range"
        self.buttons["G"].setText(f"{title} (G)")
        if current is None:
            self.state.say("")
            return
        chosen = self.review.chosen()
        caption = current.why_out_of_sight() or current.caption()
        if self.review.has_range:
            caption += f"\nRange: {chosen[0]:,} to {chosen[-1]:,}"
        self.state.say(caption)
        for bar in (self.timeline, self._nearby):
            bar.show_frames(current.stack.frame_status, chosen, current.index)

    def _show_queue(self) -> None:
        self.queue.fill([title for _, title in self.review.queue])


def _legend() -> QLabel:
    entries = (
        f'<span style="color: rgb({r}, {g}, {b})">{"■" if a == 255 else "□"}</span>&nbsp;{state}'
        for state, (r, g, b, a) in STATE_COLOURS.items()
    )
    legend = QLabel(f"<small>{' '.join(entries)}</small>")
    legend.setWordWrap(True)
    return legend
