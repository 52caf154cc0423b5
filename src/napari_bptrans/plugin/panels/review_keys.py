"""The review keys and buttons, and what each does. To add one, add a line to ``by_key``."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from qtpy.QtCore import QObject, Signal

from napari_bptrans.batch.propagating import propagate_stack
from napari_bptrans.errors import BPTransError
from napari_bptrans.plugin.layers.layer_session import LayerSession
from napari_bptrans.plugin.panels.click_tool import ClickTool
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.progress import count
from napari_bptrans.project.records import FrameId, ReviewRecord
from napari_bptrans.review.episodes import Episode
from napari_bptrans.review.marks import Mark, is_drawn
from napari_bptrans.review.queue import review_queue

PROPAGATING = "propagate"
CLICK_HELP = "Click to add, Shift+click to remove, or drag a box around a polyp."


class KeyAction(NamedTuple):
    """Unless it ``repeats``, a key that is held down acts once."""

    title: str
    tip: str
    run: Callable[[], None]
    repeats: bool = False


class ReviewKeys(QObject):
    """``by_key`` holds every action under its key, none of which napari uses itself."""

    said = Signal(str)
    queue_changed = Signal()
    started = Signal(object)  # A job for the panel to run and show.

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._range_start: tuple[LayerSession, int] | None = None
        self.queue: list[tuple[FrameId, str]] = []  # Each with its title.
        self.click_tool = ClickTool(workspace)
        self._queue_folder = workspace.folder
        mark, mark_episode, jump = self.mark, self.mark_episode, self.jump
        self.by_key = {
            "K": KeyAction(
                "Accept", "Keep this mask, and go on.", partial(mark, Mark.ACCEPT), repeats=True
            ),
            "N": KeyAction(
                "No polyp", "Empty the mask, and go on.", partial(mark, Mark.NO_POLYP), repeats=True
            ),
            "U": KeyAction(
                "Unusable",
                "Leave out of training and exports.",
                partial(mark, Mark.UNUSABLE),
                repeats=True,
            ),
            "H": KeyAction(
                "Back to prediction",
                "The review stays in the history.",
                partial(mark, Mark.PREDICTION),
            ),
            "G": KeyAction(
                "Start range", "The next K, N, U or H covers from here to there.", self.toggle_range
            ),
            "W": KeyAction(
                "Brush or points", "Switch between painting and dragging.", self.swap_tool
            ),
            "Shift-W": KeyAction("Click tool", CLICK_HELP, self.toggle_click_tool),
            "Shift-G": KeyAction(
                "Propagate", "Learn this mask, and carry it over its lesion.", self.propagate
            ),
            "J": KeyAction("Next", "Go to the next episode.", partial(jump, 1), repeats=True),
            "Shift-J": KeyAction(
                "Previous", "Go to the episode before.", partial(jump, -1), repeats=True
            ),
            "Shift-K": KeyAction(
                "Accept", "Accept this episode's masks.", partial(mark_episode, Mark.ACCEPT)
            ),
            "Shift-N": KeyAction(
                "Reject", "This episode shows no polyp.", partial(mark_episode, Mark.NO_POLYP)
            ),
            "Q": KeyAction(
                "Next in queue", "Go to the frame most worth a look.", self.next_in_queue
            ),
        }

    @property
    def _current(self) -> LayerSession:
        if self._workspace.current is None:
            raise BPTransError("Nothing is open for review. Press Open…, or choose an image layer.")
        return self._workspace.current

    @property
    def has_range(self) -> bool:
        return self._range_start is not None and self._range_start[0] is self._workspace.current

    def chosen(self) -> range:
        """The frame on screen, or the range from its start to that frame."""
        index = self._current.index
        start = self._range_start[1] if self._range_start and self.has_range else index
        return range(min(start, index), max(start, index) + 1)

    def toggle_range(self) -> None:
        self._range_start = None if self.has_range else (self._current, self._current.index)
        self._workspace.layers.view_changed.emit()

    def mark(self, mark: Mark) -> None:
        session, chosen, editor = self._current, self.chosen(), self._workspace.editor
        seen, call = session.seen_record(), self._workspace.autosave.call
        if len(chosen) > 1:
            self.said.emit(
                str(call(partial(editor.mark_frames, mark, session.stack.spans(chosen))))
            )
        else:
            call(partial(editor.mark_frame, mark, seen))
            if is_drawn(seen) and mark in (Mark.NO_POLYP, Mark.PREDICTION):
                self.said.emit(f"{seen.title}: the mask is in its History. Ctrl+Z brings it back.")
        self._range_start = None
        if mark is not Mark.PREDICTION:
            session.go_to(chosen.stop)
        session.changed.emit()

    def mark_episode(self, mark: Mark) -> None:
        session = self._current
        session.seen_record()
        episodes = session.stack.episodes()
        episode = next((e for e in episodes if e.first <= session.index <= e.last), None)
        if episode is None:
            self.said.emit("This frame is in no episode. Press J to go to the next one.")
            return
        spans = session.stack.spans(range(episode.first, episode.last + 1))
        marked = self._workspace.autosave.call(
            partial(self._workspace.editor.mark_frames, mark, spans, detections_only=True)
        )
        others = [e for e in episodes if e.waiting and e != episode]
        if others:
            self.show_episode(min(others, key=lambda e: (e.first < episode.first, e.first)))
        left = count(len(others), "episode") if others else "No episode"
        self.said.emit(f"{marked} {left} left to review.")

    def restore(self, key: FrameId, review: ReviewRecord) -> None:
        if self._current.seen_record().key == key:
            self._workspace.autosave.call(partial(self._workspace.editor.restore, key, review))

    def jump(self, direction: int) -> None:
        index, episodes = self._current.index, self._current.stack.episodes()
        if direction > 0:
            beyond = [episode for episode in episodes if episode.first > index]
        else:
            beyond = [episode for episode in reversed(episodes) if episode.last < index]
        if beyond:
            self.show_episode(beyond[0])
        else:
            self.said.emit(f"There is no {'later' if direction > 0 else 'earlier'} episode.")

    def show_episode(self, episode: Episode) -> None:
        self._current.go_to(episode.best)

    def swap_tool(self) -> None:
        session, selection = self._current, self._workspace.viewer.layers.selection
        was_painting = selection.active is session.labels and session.labels.mode == "paint"
        self.click_tool.put_down()
        session.show_layers()
        if was_painting:
            selection.active = session.handles.points
            session.handles.points.mode = "select"
        else:
            session.labels.mode = "paint"

    def toggle_click_tool(self) -> None:
        if self.click_tool.is_held:
            self.click_tool.put_down()
        else:
            self.click_tool.pick_up(self._current)

    def propagate(self) -> None:
        workspace, session = self._workspace, self._current
        if workspace.jobs.is_running(PROPAGATING):
            self.said.emit("Propagate is still running. Wait for it, or cancel it.")
            return
        session.seen_record()
        chosen = self.chosen() if self.has_range else None
        self._range_start = None
        stack = session.stack.copy()  # The job reads the store's changes apart from the screen.
        loading = workspace.model.load_job()
        self.started.emit(propagate_stack(stack, workspace.editor, loading, session.index, chosen))

    def rank(self) -> None:
        project = self._workspace.project
        keys = self._workspace.autosave.wait_for(review_queue(project))
        self._queue_folder = project.folder
        self.queue = self._workspace.autosave.call(
            lambda: [(key, project.sources[key.source].title(key.frame)) for key in keys]
        )
        self.queue_changed.emit()
        if not self.queue:
            self.said.emit("No prediction is waiting for review.")

    def forget_other_project(self) -> None:
        if self._queue_folder != self._workspace.folder:
            self.queue = []
            self.queue_changed.emit()

    def next_in_queue(self) -> None:
        self._workspace.autosave.call(self._drop_reviewed)
        if not self.queue:
            self.rank()
        if self.queue:
            self.show_queued(0)

    def _drop_reviewed(self) -> None:
        project = self._workspace.project
        while self.queue:
            key, _ = self.queue[0]
            if key.source in project.sources and not project.frames.record(key).is_human:
                return
            del self.queue[0]

    def show_queued(self, place: int) -> None:
        key, _ = self.queue.pop(place)
        self.queue_changed.emit()
        self._workspace.show(key)
