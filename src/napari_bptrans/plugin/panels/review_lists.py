"""The Review panel's lists: episodes, the queue and the sources."""

from typing import Any

import numpy as np
from qtpy.QtCore import QPoint, QSize, Qt, QTimer
from qtpy.QtGui import QIcon, QPixmap

from napari_bptrans.errors import BPTransError
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.plugin.widgets.controls import Listing, picture
from napari_bptrans.plugin.widgets.tasks import Task
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.frame_table import SourceCounts
from napari_bptrans.project.records import State
from napari_bptrans.review.episodes import Episode
from napari_bptrans.review.source_stack import SourceStack

_ICON = QSize(70, 56)
_REFRESH_MS = 400
_ICONS_KEPT = 500


class _Following(Listing):
    """Redraws soon after the project changes, and only while it can be seen."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._due = QTimer(self)
        self._due.setSingleShot(True)
        self._due.timeout.connect(self.refresh)
        workspace.view_changed.connect(self._refresh_soon)
        workspace.project_changed.connect(self._refresh_soon)

    def _refresh_soon(self) -> None:
        if self.isVisible() and not self._due.isActive():
            self._due.start(_REFRESH_MS)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self.refresh()

    def refresh(self) -> None:
        raise NotImplementedError


class EpisodeList(_Following):
    """Thumbnails are decoded on another thread, for the rows in sight."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.episodes: list[Episode] = []
        self._stack: SourceStack | None = None
        self._stamp = -1
        self._icons: dict[int, QIcon] = {}
        self._drawing: Task | None = None
        self.setIconSize(_ICON)
        self.setUniformItemSizes(True)
        if bar := self.verticalScrollBar():
            bar.valueChanged.connect(self._refresh_soon)

    def refresh(self) -> None:
        current = self._workspace.current
        if current is None or current.stack is not self._stack:
            self._stack, self._stamp, self._icons = current.stack if current else None, -1, {}
        if current is None:
            self.episodes = []
            self.fill([])
            return
        stack = current.stack
        if self._stamp != stack.stamp:
            self._stamp, self.episodes = stack.stamp, stack.episodes()
            self.fill([f"{stack.title(episode)}\n{episode.status}" for episode in self.episodes])
        inside = (n for n, e in enumerate(self.episodes) if e.first <= current.index <= e.last)
        self.setCurrentRow(next(inside, -1))
        self._show_icons(stack)

    def _show_icons(self, stack: SourceStack) -> None:
        blank = QPixmap(_ICON)
        blank.fill(Qt.GlobalColor.black)
        top = max(self.indexAt(self.rect().topLeft() + QPoint(5, 5)).row(), 0)
        wanted = []
        for number in range(self.count())[top : top + self.height() // _ICON.height() + 2]:
            best = self.episodes[number].best
            if item := self.item(number):
                item.setIcon(self._icons.get(best) or QIcon(blank))
            wanted += [best] * (best not in self._icons)
        if wanted and not (self._drawing and self._drawing.is_running):
            self._drawing = Task(_thumbnails(stack, wanted))
            self._drawing.ended.connect(self._take_icons)

    def _take_icons(self) -> None:
        if self._drawing is None or self._drawing.error:
            return
        stack, pictures = self._drawing.result
        if stack is self._stack:
            if len(self._icons) > _ICONS_KEPT:
                self._icons.clear()
            for index, pixels in pictures.items():
                pixmap = QPixmap.fromImage(picture(pixels))
                self._icons[index] = QIcon(pixmap)
                self._icons[index].addPixmap(pixmap, QIcon.Mode.Selected)  # Not tinted.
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
                pictures[index] = np.zeros((_ICON.height(), _ICON.width(), 3), np.uint8)
    return stack, pictures


class SourceList(_Following):
    """Counting a large project takes a while, so it happens on another thread."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.source_counts: list[SourceCounts] = []
        self._counting: Task | None = None

    def refresh(self) -> None:
        if self._counting and self._counting.is_running:
            self._refresh_soon()
            return
        self._counting = Task(self._count())
        self._counting.ended.connect(self._take_counts)

    def _count(self) -> Job[list[SourceCounts]]:
        yield Progress("Counting frames")
        return self._workspace.project.frames.source_counts()

    def _take_counts(self) -> None:
        self.source_counts = (self._counting and self._counting.result) or []
        self.fill(
            [
                f"{counts.name}\n{counts.frames - counts.states[State.UNSEEN]:,} of {counts.frames:,} "
                f"labelled, {counts.reviewed:,} reviewed"
                for counts in self.source_counts
            ]
        )
