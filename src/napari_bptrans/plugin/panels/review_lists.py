"""The Review panel's lists of episodes and of sources."""

import numpy as np
from qtpy.QtCore import QPoint, QSize
from qtpy.QtGui import QIcon

from napari_bptrans.errors import BPTransError
from napari_bptrans.plugin.panels.following_list import FollowingList
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.plugin.widgets.controls import icon
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.frame_table import SourceCounts
from napari_bptrans.project.records import State
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.episodes import Episode
from napari_bptrans.review.source_stack import SourceStack

_ICON = QSize(70, 56)
_BLANK = (_ICON.height(), _ICON.width(), 3)
_ICONS_KEPT = 500


class EpisodeList(FollowingList):
    """Thumbnails are decoded on another thread, for the rows in sight."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.episodes: list[Episode] = []
        self._stack: SourceStack | None = None
        self._stamp = -1
        self._icons: dict[int, QIcon] = {}
        self.setIconSize(_ICON)
        self.setUniformItemSizes(True)
        if bar := self.verticalScrollBar():
            bar.valueChanged.connect(self.refresh_soon)

    def refresh(self) -> None:
        current = self._workspace.current
        stack = current.stack if current else None
        if stack is not self._stack:
            self._stack, self._stamp, self._icons = stack, -1, {}
        if current is None or stack is None:
            self.episodes = []
            self.fill([])
            return
        if self._stamp != stack.stamp:
            self._stamp, self.episodes = stack.stamp, stack.episodes()
            self.fill([f"{stack.title(episode)}\n{episode.status}" for episode in self.episodes])
        inside = (n for n, e in enumerate(self.episodes) if e.first <= current.index <= e.last)
        self.setCurrentRow(next(inside, -1))
        self._show_icons(stack)

    def _show_icons(self, stack: SourceStack) -> None:
        blank = icon(np.zeros(_BLANK, np.uint8))
        top = max(self.indexAt(self.rect().topLeft() + QPoint(5, 5)).row(), 0)
        wanted = []
        for number in range(self.count())[top : top + self.height() // _ICON.height() + 2]:
            best = self.episodes[number].best
            if item := self.item(number):
                item.setIcon(self._icons.get(best, blank))
            if best not in self._icons:
                wanted.append(best)
        if wanted:
            self.load(_thumbnails(stack, wanted), self._take_icons)

    def _take_icons(self, drawn: tuple[SourceStack, dict[int, np.ndarray]]) -> None:
        stack, pictures = drawn
        if stack is self._stack:
            if len(self._icons) > _ICONS_KEPT:
                self._icons.clear()
            self._icons |= {index: icon(pixels) for index, pixels in pictures.items()}
        self.refresh()


def _thumbnails(
    stack: SourceStack, indices: list[int]
) -> Job[tuple[SourceStack, dict[int, np.ndarray]]]:
    pictures = {}
    with stack.reader() as frames:
        for index in indices:
            yield Progress("Drawing thumbnails")
            try:
                pictures[index] = stack.thumbnail(frames, index, 2 * _ICON.width())
            except BPTransError:  # Going to the frame will say why.
                pictures[index] = np.zeros(_BLANK, np.uint8)
    return stack, pictures


class SourceList(FollowingList):
    """Counting a large project takes a while, so it happens on another thread."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.source_counts: list[SourceCounts] = []

    def refresh(self) -> None:
        if self._workspace.folder is not None:
            self.load(_count(self._workspace.project), self._take_counts)

    def _take_counts(self, source_counts: list[SourceCounts]) -> None:
        self.source_counts = source_counts
        self.fill([_describe(counts) for counts in source_counts])


def _count(project: ProjectStore) -> Job[list[SourceCounts]]:
    yield Progress("Counting frames")
    return project.frames.source_counts()


def _describe(counts: SourceCounts) -> str:
    labelled = counts.frames - counts.states[State.UNSEEN]
    return (
        f"{counts.name}\n{labelled:,} of {counts.frames:,} labelled, {counts.reviewed:,} reviewed"
    )
