"""Going through a procedure: each lesion, then the likeliest misses, then Finish."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QObject, Qt, Signal
from qtpy.QtGui import QCursor
from qtpy.QtWidgets import QMenu, QMessageBox, QWidget

from napari_bptrans.errors import BPTransError
from napari_bptrans.plugin.reviewing.cards import lesion_face
from napari_bptrans.plugin.reviewing.facts_dialog import FactsDialog
from napari_bptrans.plugin.reviewing.frame_actions import PROPAGATING
from napari_bptrans.plugin.reviewing.procedure_watch import ProcedureWatch
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.progress import count
from napari_bptrans.project.lesion_table import REJECTED
from napari_bptrans.project.records import FrameId
from napari_bptrans.review.finishing import set_finished, unfinished_after
from napari_bptrans.review.lesion_editor import LesionEditor
from napari_bptrans.review.marks import Mark
from napari_bptrans.review.near_misses import NearMiss
from napari_bptrans.review.procedure import Card

_MERGE_CHOICES = 15  # The nearest in time.


class LesionActions(QObject):
    """Each acts on the lesion or the near-miss on screen. ``parent`` holds its dialogs."""

    said = Signal(str)
    outline_wanted = Signal()
    reached_lesion = Signal()
    reached_miss = Signal()

    def __init__(self, workspace: Workspace, watch: ProcedureWatch, parent: QWidget) -> None:
        super().__init__(parent)
        self._workspace, self._watch, self._parent = workspace, watch, parent

    def show_card(self, card: Card, frame: int | None = None) -> None:
        self._watch.prefer(card)
        self._watch.session.go_to(card.best if frame is None else frame)
        self.reached_lesion.emit()

    def show_lesion(self, number: int) -> None:
        """If it is in the source on screen."""
        for card in self._watch.fresh().cards:
            if card.lesion.id == number:
                index = self._watch.session.index
                self.show_card(card, index if index in card.labels else None)

    def show_next_question(self) -> str:
        """Go to what needs the user next, and say what that is."""
        procedure, session = self._watch.fresh(), self._watch.session
        if procedure.source.is_still and len(procedure.stack) > 1 and not procedure.unjudged:
            return "Press T to sort these stills a page at a time."
        if waiting := procedure.unjudged:
            self.show_card(min(waiting, key=lambda card: card.last < session.index))
            return f"{count(len(waiting), 'lesion')} to judge: is this a polyp?"
        if not procedure.is_segmented:
            return "Nothing here is segmented yet. Go to Segment polyps."
        if misses := [miss for miss in self._watch.misses if not miss.is_checked]:
            session.go_to(misses[0].best)
            self.reached_miss.emit()
            return f"{count(len(misses), 'likely miss', 'likely misses')} left: is there a polyp?"
        return "" if procedure.finished else "Nothing is left here. Press Shift+F to finish."

    def _seen_card(self) -> Card:
        self._watch.session.seen_record()
        self._watch.fresh()
        return self._chosen_card()

    def _chosen_card(self) -> Card:
        if (card := self._watch.chosen) is None:
            raise BPTransError("This frame is in no lesion. Click a card, or press ↓.")
        return card

    def _refuse_while_propagating(self) -> None:
        """It would go on to write over the frames that the edit changes."""
        if self._workspace.jobs.is_running(PROPAGATING):
            raise BPTransError("Nothing was changed. Wait for Propagate, or cancel it.")

    def _edit(self, change: Callable[[LesionEditor], str]) -> str:
        editor = LesionEditor(self._workspace.editor)
        return self._workspace.autosave.call(lambda: change(editor))

    def judge(self, *, is_polyp: bool) -> None:
        seen = self._watch.session.seen_record()
        self._watch.fresh()
        if self._watch.chosen or not self._watch.chosen_miss:
            verdict = LesionEditor.accept if is_polyp else LesionEditor.reject
            lesion = self._chosen_card().lesion
            if not is_polyp or lesion.state == REJECTED:
                self._refuse_while_propagating()
            said = self._edit(partial(verdict, number=lesion.id))
        elif is_polyp:
            self.outline_wanted.emit()
            self.said.emit("Click the polyp or drag a box around it, then press Shift+G.")
            return
        else:
            mark = partial(self._workspace.editor.mark_frame, Mark.NO_POLYP, seen)
            self._workspace.autosave.call(mark)
            said = f"Frame {seen.key.frame:,} has no polyp."
        self.said.emit(f"{said} {self.show_next_question()}".strip())

    def step(self, direction: int) -> None:
        """To the next or the previous card, through the lesions and then the near-misses."""
        cards, watch = self._watch.fresh().cards, self._watch
        stops: list[Card | NearMiss] = [*cards, *watch.misses]
        here = watch.chosen or watch.chosen_miss
        if here is not None:
            place = stops.index(here) + direction
        else:
            place = sum(card.first < watch.session.index for card in cards) + min(direction, 0)
        if not 0 <= place < len(stops):
            self.said.emit(f"There is no {'later' if direction > 0 else 'earlier'} card.")
        elif isinstance(stop := stops[place], Card):
            self.show_card(stop)
        else:
            watch.session.go_to(stop.best)
            self.reached_miss.emit()

    def show_doubtful(self) -> None:
        card = self._seen_card()
        if card.doubtful is None:
            self.said.emit(f"Every outline of lesion {card.lesion.id} is reviewed.")
        else:
            self.show_card(card, card.doubtful)
            self.said.emit("Its most doubtful frame. Correct it and press Shift+G, or press K.")

    def describe(self) -> None:
        card = self._seen_card()
        lesion, (title, where, _) = card.lesion, lesion_face(self._watch.session.stack, card).lines
        if changed := FactsDialog(f"{title}\n{where}", lesion.facts, self._parent).ask():
            self.said.emit(self._edit(lambda editor: editor.describe(lesion.id, changed)))

    def merge(self) -> None:
        self._refuse_while_propagating()
        card, stack = self._seen_card(), self._watch.session.stack
        others = [other for other in self._watch.fresh().cards if other is not card]
        if not others:
            raise BPTransError("There is no other lesion here to merge it with.")

        def is_likely(other: Card) -> bool:
            return other.lesion.id == card.lesion.same_as or card.lesion.id == other.lesion.same_as

        others.sort(key=lambda other: (not is_likely(other), abs(other.first - card.first)))
        menu = QMenu(self._parent)
        choices = {}
        for other in others[:_MERGE_CHOICES]:
            title = f"Merge lesion {card.lesion.id} with {other.lesion.id}"
            if not other.lesion.source.is_still:
                title += f", {stack.clock(other.first)} to {stack.clock(other.last)}"
            choices[menu.addAction(f"{title} (likely)" if is_likely(other) else title)] = other
        menu.setActiveAction(menu.actions()[0])
        if chosen := choices.get(menu.exec(QCursor.pos())):
            first, second = sorted((card, chosen), key=lambda each: each.first)
            self.said.emit(self._edit(lambda e: e.merge(first.lesion.id, second.lesion.id)))
        menu.deleteLater()

    def split(self) -> None:
        self._refuse_while_propagating()
        number, frame = self._seen_card().lesion.id, self._watch.session.key.frame
        self.said.emit(
            self._edit(lambda e: f"From frame {frame:,} on, it is lesion {e.split(number, frame)}.")
        )

    def finish(self) -> None:
        """Mark the source on screen as finished and open the next; or reopen a finished one."""
        workspace, stack = self._workspace, self._watch.session.stack
        is_finishing = self._watch.fresh().finished is None
        if is_finishing and not self._may_finish():
            return
        workspace.autosave.call(
            lambda: set_finished(workspace.editor, stack, finished=is_finishing)
        )
        if not is_finishing:
            self.said.emit(f"{stack.name} is open for review again.")
            return
        waiting = workspace.autosave.call(
            partial(unfinished_after, workspace.project, stack.sources[0].id)
        )
        if not waiting:
            self.said.emit(f"{stack.name} is finished, and it was the last. Export in Batch label.")
            return
        self.said.emit(f"{stack.name} is finished.")
        workspace.show(FrameId(waiting[0], 0))
        question = self.show_next_question()
        left = count(len(waiting), "source")
        self.said.emit(f"{stack.name} is finished; {left} to go. {question}".strip())

    def _may_finish(self) -> bool:
        """Ask first if something is plainly left."""
        procedure = self._watch.fresh()
        left = {"Lesions to judge": len(procedure.unjudged)}
        if procedure.source.is_still:
            left = {"Stills not reviewed": procedure.unreviewed}
        left |= {
            "Frames to correct": procedure.to_correct,
            "Frames not segmented": procedure.unseen,
        }
        lines = [f"{what}: {number:,}" for what, number in left.items() if number]
        if not lines:
            return True
        box = QMessageBox(self._parent)
        box.setWindowTitle("Finish")
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setText("\n".join([f"{procedure.stack.name} has work left.", *lines]))
        anyway = box.addButton("Finish anyway", QMessageBox.ButtonRole.AcceptRole)
        box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))
        box.exec()
        box.deleteLater()
        return box.clickedButton() is anyway
