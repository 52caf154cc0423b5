"""The project's videos and folders of stills, with how far each has come."""

from napari_bptrans.plugin.session.following_list import FollowingList
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.records import State
from napari_bptrans.project.source_counts import SourceCounts
from napari_bptrans.project.store import ProjectStore


class SourceList(FollowingList):
    """Counting a large project takes a while, so it happens on another thread."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.source_counts: list[SourceCounts] = []
        self._counted: object = None
        workspace.project_changed.connect(self._forget_counts)

    def _forget_counts(self) -> None:
        self._counted = None

    def refresh(self) -> None:
        current = self._workspace.current
        state = (current.stack, current.stack.stamp) if current else self._workspace.folder
        if self._workspace.folder is None or state == self._counted:
            return
        if self.load(_count(self._workspace.project), self._take_counts):
            self._counted = state

    def _take_counts(self, source_counts: list[SourceCounts]) -> None:
        self.source_counts = source_counts
        self.fill([_describe(counts) for counts in source_counts])
        firsts, current = [counts.first_source for counts in source_counts], self._workspace.current
        if current and current.stack.sources[0].id in firsts:
            self.setCurrentRow(firsts.index(current.stack.sources[0].id))


def _count(project: ProjectStore) -> Job[list[SourceCounts]]:
    yield Progress("Counting frames")
    return project.counts.stacks()


def _describe(counts: SourceCounts) -> str:
    if counts.finished:
        return f"✓ {counts.name}\n{counts.finished}"
    labelled = counts.frames - counts.states[State.UNSEEN]
    return (
        f"{counts.name}\n{labelled:,} of {counts.frames:,} labelled, {counts.reviewed:,} reviewed"
    )
