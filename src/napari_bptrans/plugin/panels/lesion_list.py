"""The Review panel's list of lesions, with the buttons that judge and describe one."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QMenu, QWidget

from napari_bptrans.errors import BPTransError
from napari_bptrans.plugin.panels.facts_dialog import FactsDialog
from napari_bptrans.plugin.panels.review_lists import Picture, ThumbnailList
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.plugin.widgets.controls import button, column, row
from napari_bptrans.progress import Job, count
from napari_bptrans.project.records import FrameId
from napari_bptrans.review.lesion_editor import LesionEditor
from napari_bptrans.review.lesions import LesionRecord, list_lesions
from napari_bptrans.review.source_stack import SourceStack

_MERGE_CHOICES = 15  # The nearest in time.


class _Listed(NamedTuple):
    stack: SourceStack
    source: int
    stamp: int


class LesionList(ThumbnailList):
    """The lesions of the source on screen. The chosen one follows the frame on screen."""

    said = Signal(str)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.lesions: list[LesionRecord] = []
        self._listed: _Listed | None = None
        self._chosen_id: int | None = None
        self.clicked.connect(lambda at: self._go_to(self.lesions[at.row()]))

    def with_buttons(self, do: Callable[[Callable[[], None]], None]) -> QWidget:
        """``do`` runs an action, and shows its failure."""
        actions = {
            "Accept lesion": ("This is a real polyp. Its outlines stay the model's.", self.accept),
            "Reject lesion": (
                "This is no polyp. Its masks go, but for your corrections.",
                self.reject,
            ),
            "Facts…": ("Size, Paris class, location, light, histology and a note.", self.describe),
            "Merge…": ("Another lesion is this same polyp.", self.offer_merge),
            "Split here": ("From the frame on screen, it is another polyp.", self.split),
        }
        self.buttons = {
            title: button(title, tip, partial(do, action))
            for title, (tip, action) in actions.items()
        }
        self._do = do
        made = list(self.buttons.values())
        return column(self, row(*made[:2]), row(*made[2:]))

    def refresh(self) -> None:
        current = self._workspace.current
        if current is None:
            self.lesions, self._listed = [], None
            self.fill([])
            return
        wanted = _Listed(current.stack, current.key.source, current.stack.stamp)
        if wanted != self._listed:
            self.load(_read(wanted), self._take)
        if self._listed and self._listed[:2] == wanted[:2]:
            self._choose_row(current.key)
            self.show_thumbnails(current.stack, [self._picture(each) for each in self.lesions])

    def _take(self, read: tuple[_Listed, list[LesionRecord]]) -> None:
        self._listed, self.lesions = read
        self.fill([_describe(self._listed.stack, lesion) for lesion in self.lesions])
        self.refresh()

    def _index(self, lesion: LesionRecord) -> int:
        assert self._listed is not None
        return self._listed.stack.index(FrameId(lesion.source.id, lesion.best)) or 0

    def _picture(self, lesion: LesionRecord) -> Picture:
        """Its best frame with only its own outline, which has its colour on the canvas."""
        labels = tuple(each.label for each in lesion.sightings if each.frame == lesion.best)
        return Picture(self._index(lesion), labels)

    def _in_view(self, key: FrameId) -> list[LesionRecord]:
        """Those with a mask on a frame, or else those that it lies within; the chosen one first."""
        within = [e for e in self.lesions if e.first <= key.frame <= e.last]
        found = [lesion for lesion in within if key.frame in lesion.frames] or within
        return sorted(found, key=lambda lesion: lesion.id != self._chosen_id)

    def _choose_row(self, key: FrameId) -> None:
        in_view = self._in_view(key)
        self.setCurrentRow(self.lesions.index(in_view[0]) if in_view else -1)

    def _go_to(self, lesion: LesionRecord) -> None:
        self._chosen_id = lesion.id
        if self._workspace.current:
            self._workspace.current.go_to(self._index(lesion))

    def _chosen(self) -> LesionRecord:
        """Only a lesion that is on screen can be judged."""
        current = self._workspace.current
        if current is None:
            raise BPTransError("Nothing is open for review. Press Open…, or choose an image layer.")
        key = current.seen_record().key
        wanted = _Listed(current.stack, key.source, current.stack.stamp)
        self._take(self._workspace.autosave.wait_for(_read(wanted)))
        if not (in_view := self._in_view(key)):
            raise BPTransError("This frame is in no lesion. Click one in the list first.")
        return in_view[0]

    def _edit(self, change: Callable[[LesionEditor], str]) -> None:
        editor = LesionEditor(self._workspace.editor)
        self.said.emit(self._workspace.autosave.call(lambda: change(editor)))
        self.refresh()

    def accept(self) -> None:
        lesion = self._chosen()
        self._edit(lambda editor: editor.accept(lesion.id))

    def reject(self) -> None:
        lesion = self._chosen()
        self._edit(lambda editor: editor.reject(lesion.id))

    def describe(self) -> None:
        lesion = self._chosen()
        if changed := FactsDialog(f"Lesion {lesion.id}", lesion.facts, self).ask():
            self._edit(lambda editor: editor.describe(lesion.id, changed))

    def offer_merge(self) -> None:
        lesion = self._chosen()
        others = [e for e in self.lesions if e.id != lesion.id]
        if not others:
            raise BPTransError("There is no other lesion here to merge it with.")
        others.sort(key=lambda e: (e.id != lesion.same_as, abs(e.first - lesion.first)))
        menu = QMenu(self)
        for other in others[:_MERGE_CHOICES]:
            title = f"With lesion {other.id}, frames {other.first:,} to {other.last:,}"
            if lesion.same_as == other.id or other.same_as == lesion.id:
                title += " (likely)"
            menu.addAction(title, partial(self._do, partial(self.merge, lesion, other)))
        merge_button = self.buttons["Merge…"]
        menu.exec(merge_button.mapToGlobal(merge_button.rect().bottomLeft()))

    def merge(self, *lesions: LesionRecord) -> None:
        first, second = sorted(lesions, key=lambda lesion: lesion.first)
        self._edit(lambda editor: editor.merge(first.id, second.id))

    def split(self) -> None:
        lesion, current = self._chosen(), self._workspace.current
        assert current is not None
        frame = current.key.frame
        self._edit(lambda e: f"From frame {frame:,} on, it is lesion {e.split(lesion.id, frame)}.")


def _read(wanted: _Listed) -> Job[tuple[_Listed, list[LesionRecord]]]:
    return wanted, (yield from list_lesions(wanted.stack.project, [wanted.source]))


def _describe(stack: SourceStack, lesion: LesionRecord) -> str:
    where = lesion.source.name
    if not lesion.source.is_still:
        index = stack.index(FrameId(lesion.source.id, lesion.first)) or 0
        minutes, seconds = divmod(int(stack.times[index]), 60)
        where = f"{minutes}:{seconds:02d}, {count(len(lesion.frames), 'frame')}"
    facts = [
        f"{value} mm" if name == "size_mm" else str(value) for name, value in lesion.facts.items()
    ]
    if lesion.same_as:
        facts.insert(0, f"may be the same as lesion {lesion.same_as}")
    remarks = " ".join(", ".join(facts).split())
    return f"Lesion {lesion.id}: {lesion.state}\n{where}\n{remarks}"
