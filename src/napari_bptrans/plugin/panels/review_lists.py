"""The Review panel's lists of episodes and of sources."""

from typing import NamedTuple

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


class Picture(NamedTuple):
    """A frame of a stack, with these labels outlined; with none, all of them."""

    frame: int
    labels: tuple[int, ...] = ()


class ThumbnailList(FollowingList):
    """Each row has a picture of a frame. They are decoded on another thread, for rows in sight."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._pictured: SourceStack | None = None
        self._icons: dict[Picture, QIcon] = {}
        self.setIconSize(_ICON)
        self.setUniformItemSizes(True)
        if bar := self.verticalScrollBar():
            bar.valueChanged.connect(self.refresh_soon)

    def show_thumbnails(self, stack: SourceStack, rows: list[Picture]) -> None:
        if stack is not self._pictured:
            self._pictured, self._icons = stack, {}
        blank = icon(np.zeros(_BLANK, np.uint8))
        top = max(self.indexAt(self.rect().topLeft() + QPoint(5, 5)).row(), 0)
        wanted = []
        for number in range(len(rows))[top : top + self.height() // _ICON.height() + 2]:
            if item := self.item(number):
                item.setIcon(self._icons.get(rows[number], blank))
            if rows[number] not in self._icons:
                wanted.append(rows[number])
        if wanted:
            self.load(_thumbnails(stack, wanted), self._take_icons)

    def _take_icons(self, drawn: tuple[SourceStack, dict[Picture, np.ndarray]]) -> None:
        stack, pictures = drawn
        if stack is self._pictured:
            if len(self._icons) > _ICONS_KEPT:
                self._icons.clear()
            self._icons |= {row: icon(pixels) for row, pixels in pictures.items()}
        self.refresh()


class EpisodeList(ThumbnailList):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.episodes: list[Episode] = []
        self._listed: tuple[SourceStack, int] | None = None

    def refresh(self) -> None:
        current = self._workspace.current
        if current is None:
            self.episodes, self._listed = [], None
            self.fill([])
            return
        stack = current.stack
        if self._listed != (stack, stack.stamp):
            self._listed, self.episodes = (stack, stack.stamp), stack.episodes()
            self.fill([f"{stack.title(episode)}\n{episode.status}" for episode in self.episodes])
        inside = (n for n, e in enumerate(self.episodes) if e.first <= current.index <= e.last)
        self.setCurrentRow(next(inside, -1))
        self.show_thumbnails(stack, [Picture(episode.best) for episode in self.episodes])


def _thumbnails(
    stack: SourceStack, rows: list[Picture]
) -> Job[tuple[SourceStack, dict[Picture, np.ndarray]]]:
    pictures = {}
    with stack.reader() as frames:
        for row in rows:
            yield Progress("Drawing thumbnails")
            try:
                pictures[row] = stack.thumbnail(frames, row.frame, 2 * _ICON.width(), row.labels)
            except BPTransError:  # Going to the frame will say why.
                pictures[row] = np.zeros(_BLANK, np.uint8)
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
