"""The Fine-tune panel's lists: frames to go to, and the models with their rounds."""

from qtpy.QtCore import QModelIndex, Qt, Signal

from napari_bptrans.plugin.session.following_list import FollowingList
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.plugin.widgets.controls import Listing, plain_tip
from napari_bptrans.progress import Job, count
from napari_bptrans.project.records import FrameId
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.queue import review_queue
from napari_bptrans.review.rounds import Round, list_rounds

_SUGGESTIONS = 12

type NamedFrames = list[tuple[FrameId, str]]


class ChangedList(Listing):
    chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self._frames: NamedFrames = []
        self.clicked.connect(self._choose)

    def show_frames(self, frames: NamedFrames) -> None:
        self._frames = frames
        self.fill([title for _, title in frames])

    def _choose(self, at: QModelIndex) -> None:
        self.chosen.emit(self._frames[at.row()][0])


class StampedList(FollowingList):
    """Reads the whole project, so only when something in it has changed."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._read_at: object = None

    def if_changed[T](self, project: ProjectStore, job: Job[T]) -> Job[T | None]:
        state = project, project.frames.stamp()
        if state == self._read_at:
            return None
        result = yield from job
        self._read_at = state
        return result


class SuggestionList(StampedList):
    """The frames that are most worth correcting next."""

    chosen = Signal(object)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.frames: NamedFrames = []
        self.clicked.connect(self._choose)

    def refresh(self) -> None:
        if self._workspace.folder is not None:
            project = self._workspace.project
            self.load(self.if_changed(project, _suggestions(project)), self._take)

    def _take(self, frames: NamedFrames | None) -> None:
        if frames is not None:
            self.frames = frames
            self.fill([title for _, title in frames] or ["No prediction is waiting for review."])

    def _choose(self, at: QModelIndex) -> None:
        if self.frames:
            self.chosen.emit(self.frames[at.row()][0])


def _suggestions(project: ProjectStore) -> Job[NamedFrames]:
    keys = yield from review_queue(project, _SUGGESTIONS)
    return [(key, project.sources[key.source].title(key.frame)) for key in keys]


class ModelList(StampedList):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._names: list[str] = []
        self._rounds: dict[str, Round] = {}
        workspace.model.changed.connect(self._show_active)
        self._show_active()

    @property
    def chosen(self) -> str:
        return self._names[self.currentRow()]

    def refresh(self) -> None:
        if self._workspace.folder is not None:
            project = self._workspace.project
            self.load(self.if_changed(project, list_rounds(project)), self._take)

    def _take(self, rounds: dict[str, Round] | None) -> None:
        if rounds is not None:
            self._rounds = rounds
            self._show()

    def _show_active(self) -> None:
        self._show()
        self.setCurrentRow(self._names.index(self._workspace.model.models.active))

    def _show(self) -> None:
        models = self._workspace.model.models
        versions = {version.name: version for version in models.versions}
        self._names, texts = models.names, []
        for name in self._names:
            text = f"{name} (active)" if name == models.active else name
            if version := versions.get(name):
                text += f": {version.verdict}\n  from {version.parent}, "
                text += count(version.frames, "frame")
            if name in self._rounds:
                text += f"\n  {self._rounds[name]}"
            texts.append(text)
        self.fill(texts)
        for number, name in enumerate(self._names):
            if item := self.item(number):
                item.setToolTip(plain_tip(versions[name].summary) if name in versions else "")
