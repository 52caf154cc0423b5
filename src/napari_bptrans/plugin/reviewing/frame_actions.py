"""Actions on the frame on screen, on a range or an episode, and on the queue."""

from functools import partial

from qtpy.QtCore import QObject, Signal

from napari_bptrans.batch.propagating import propagate_stack
from napari_bptrans.plugin.layers.layer_session import LayerSession
from napari_bptrans.plugin.reviewing.procedure_watch import ProcedureWatch
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.progress import count
from napari_bptrans.project.records import FrameId, ReviewRecord
from napari_bptrans.review.episodes import Episode
from napari_bptrans.review.marks import Mark, is_drawn
from napari_bptrans.review.queue import review_queue

PROPAGATING = "propagate"
_DONE = {
    Mark.ACCEPT: "is accepted",
    Mark.NO_POLYP: "has no polyp",
    Mark.UNUSABLE: "is unusable",
    Mark.PREDICTION: "has the model's answer again",
}


class FrameActions(QObject):
    said = Signal(str)
    queue_changed = Signal()
    started = Signal(object)  # A job for the panel to run and show.

    def __init__(self, workspace: Workspace, watch: ProcedureWatch) -> None:
        super().__init__()
        self._workspace, self._watch = workspace, watch
        self._range_start: tuple[LayerSession, int] | None = None
        self.queue: list[tuple[FrameId, str]] = []  # Each with its title.
        self._queue_folder = workspace.folder

    @property
    def _current(self) -> LayerSession:
        return self._watch.session

    def step(self, direction: int) -> None:
        current = self._workspace.current
        if current and not current.why_out_of_sight():
            current.go_to(current.index + direction)
        else:  # As napari would.
            dims = self._workspace.viewer.dims
            dims.set_current_step(dims.last_used, dims.current_step[dims.last_used] + direction)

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
        if self.has_range:
            self.said.emit("Go to the range's other end, and press K, N, U, H or Shift+G.")

    def mark(self, mark: Mark) -> None:
        session, chosen, editor = self._current, self.chosen(), self._workspace.editor
        seen, call = session.seen_record(), self._workspace.autosave.call
        if len(chosen) > 1:
            self.said.emit(
                str(call(partial(editor.mark_frames, mark, session.stack.spans(chosen))))
            )
        else:
            call(partial(editor.mark_frame, mark, seen))
            said = f"{session.stack.place(chosen[0])} {_DONE[mark]}."
            if is_drawn(seen) and mark in (Mark.NO_POLYP, Mark.PREDICTION):
                said += " Your mask is in its History, and Ctrl+Z brings it back."
            self.said.emit(said)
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
            self.said.emit("That entry is in force again.")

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
            self.forget_queue()

    def forget_queue(self) -> None:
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
