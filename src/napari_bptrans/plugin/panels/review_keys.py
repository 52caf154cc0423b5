"""What the review keys and buttons do."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from qtpy.QtCore import QObject, Signal

from napari_bptrans.batch.propagating import Propagated, choose_anchors, propagate_stack
from napari_bptrans.errors import BPTransError
from napari_bptrans.plugin.layers.layer_session import LayerSession
from napari_bptrans.plugin.panels.click_tool import ClickTool
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.plugin.widgets.tasks import wait_for
from napari_bptrans.progress import Job, count
from napari_bptrans.project.records import FrameId
from napari_bptrans.review.editor import Mark
from napari_bptrans.review.episodes import Episode
from napari_bptrans.review.queue import review_queue

PROPAGATING = "propagate"
CLICK_HELP = "Click to add, Shift+click to remove, or drag a box around a polyp."


class Action(NamedTuple):
    title: str
    tip: str
    run: Callable[[], None]


class ReviewActions(QObject):
    """``by_key`` holds every action under its key, none of which napari uses itself."""

    said = Signal(str)
    queue_changed = Signal()
    started = Signal(object)  # A job for the panel to run and show.

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._anchor: tuple[LayerSession, int] | None = None
        self.queue: list[FrameId] = []
        self.click_tool = ClickTool(workspace)
        self._queue_of = workspace.project
        mark, judge, jump = self.mark, self.mark_episode, self.jump
        self.by_key = {
            "K": Action("Accept", "Keep this mask, and go on.", partial(mark, Mark.ACCEPT)),
            "N": Action("No polyp", "Empty the mask, and go on.", partial(mark, Mark.NO_POLYP)),
            "U": Action(
                "Unusable", "Leave out of training and exports.", partial(mark, Mark.UNUSABLE)
            ),
            "H": Action("Back to prediction", "Drop the review.", partial(mark, Mark.PREDICTION)),
            "G": Action("Start range", "The next verdict covers from here to there.", self.anchor),
            "W": Action("Brush or points", "Switch between painting and dragging.", self.swap_tool),
            "Shift-W": Action("Click tool", CLICK_HELP, self.toggle_click_tool),
            "Shift-G": Action(
                "Propagate", "Carry this mask to the frames around it.", self.propagate
            ),
            "J": Action("Next", "Go to the next episode.", partial(jump, 1)),
            "Shift-J": Action("Previous", "Go to the episode before.", partial(jump, -1)),
            "Shift-K": Action(
                "Accept", "Accept this episode's masks.", partial(judge, Mark.ACCEPT)
            ),
            "Shift-N": Action(
                "Reject", "This episode shows no polyp.", partial(judge, Mark.NO_POLYP)
            ),
            "Q": Action("Next in queue", "Go to the frame most worth a look.", self.next_in_queue),
        }

    @property
    def _current(self) -> LayerSession:
        if self._workspace.current is None:
            raise BPTransError("Nothing is open for review. Press Open…, or choose an image layer.")
        return self._workspace.current

    @property
    def has_range(self) -> bool:
        return self._anchor is not None and self._anchor[0] is self._workspace.current

    def chosen(self) -> range:
        """The frame on screen, or the range from its start to that frame."""
        index = self._current.index
        anchor = self._anchor[1] if self._anchor and self.has_range else index
        return range(min(anchor, index), max(anchor, index) + 1)

    def anchor(self) -> None:
        self._anchor = None if self.has_range else (self._current, self._current.index)
        self._workspace.view_changed.emit()

    def mark(self, mark: Mark) -> None:
        session, chosen = self._current, self.chosen()
        changed = session.editor.mark(mark, chosen)
        self._anchor = None
        if mark is not Mark.PREDICTION:
            session.go_to(chosen.stop)
        session.show_edit()
        if len(chosen) > 1:
            self.said.emit(
                f"{mark.value}: {len(changed):,} of {count(len(chosen), 'frame')} changed."
            )

    def mark_episode(self, mark: Mark) -> None:
        session = self._current
        episodes = session.stack.episodes()
        episode = next((e for e in episodes if e.first <= session.index <= e.last), None)
        if episode is None:
            self.said.emit("This frame is in no episode. Press J to go to the next one.")
            return
        frames = range(episode.first, episode.last + 1)
        changed = session.editor.mark(mark, frames, detections_only=True)
        others = [e for e in episodes if e.waiting and e != episode]
        if others:
            self.show_episode(min(others, key=lambda e: (e.first < episode.first, e.first)))
        session.show_edit()
        left = count(len(others), "episode") if others else "No episode"
        self.said.emit(f"{mark.value}: {count(len(changed), 'frame')}. {left} left to review.")

    def jump(self, direction: int) -> None:
        index, episodes = self._current.index, self._current.stack.episodes()
        beyond = [e for e in episodes if (e.first > index if direction > 0 else e.last < index)]
        if beyond:
            self.show_episode(beyond[::direction][0])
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
        workspace, session, carried = self._workspace, self._current, Propagated()
        if (running := workspace.tasks.get(PROPAGATING)) and running.is_running:
            return
        if not workspace.autosave.save():
            raise BPTransError(workspace.autosave.problem)
        session.follow_store()
        stack, settings = session.stack, workspace.settings
        chosen = self.chosen() if self.has_range else None
        anchors, within = choose_anchors(stack.frame_status, session.index, chosen)
        self._anchor = None

        def job() -> Job[Propagated]:
            segmenter = yield from workspace.model.get(settings)
            return (yield from propagate_stack(stack, segmenter, anchors, within, carried))

        def keep() -> None:
            session.editor.put_propagated(carried.masks, carried.origin)
            if session in workspace.sessions:
                session.show_edit()
            else:
                workspace.autosave.release(session.editor)

        self.started.emit(job())
        workspace.tasks[PROPAGATING].ended.connect(keep)

    def rank(self) -> None:
        self._workspace.autosave.save()
        self._queue_of = self._workspace.project
        self.queue = wait_for(review_queue(self._queue_of))
        self.queue_changed.emit()
        if not self.queue:
            self.said.emit("No prediction is waiting for review.")

    def forget_other_project(self) -> None:
        if self._queue_of is not self._workspace.project:
            self.queue = []
            self.queue_changed.emit()

    def next_in_queue(self) -> None:
        self._workspace.autosave.save()
        while self.queue and self._workspace.project.frames.record(self.queue[0]).is_human:
            del self.queue[0]
        if not self.queue:
            self.rank()
        if self.queue:
            self.show_queued(0)

    def show_queued(self, place: int) -> None:
        key = self.queue.pop(place)
        self.queue_changed.emit()
        self._workspace.show(key)
