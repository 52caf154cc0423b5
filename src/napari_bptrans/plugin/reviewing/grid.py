"""The grid, which lies over the canvas: mark the wrong frames of a page, and accept the rest."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QObject, Qt, Signal
from qtpy.QtWidgets import QApplication, QComboBox, QFrame, QOpenGLWidget, QVBoxLayout, QWidget

from napari_bptrans.errors import BPTransError
from napari_bptrans.plugin.layers.layer_session import LayerSession
from napari_bptrans.plugin.reviewing.grid_page import GridPage
from napari_bptrans.plugin.reviewing.thumbnails import Thumbnails
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.plugin.widgets.controls import Note, button, column, row
from napari_bptrans.progress import count
from napari_bptrans.project.records import FrameRecord
from napari_bptrans.review.marks import Mark, is_drawn
from napari_bptrans.review.pages import Listing, listed

_LEAST_LOOK_SECONDS = 0.4  # So that a double press cannot accept a second page.
_BOUNCE_SECONDS = 0.1
_HELP = """Click each frame that is wrong, then press K to accept the rest of the page.

The frame under the mouse, or the arrow keys' one:
X marks it to correct, or takes the mark off.
N says that it has no polyp.
U says that it is unusable.
Enter or a double click opens it."""


class Grid(QFrame):
    """``controls`` is for the panel. ``do`` runs an action there, and shows its failure."""

    said = Signal(str)
    toggled = Signal(bool)
    marked = Signal()

    def __init__(
        self, workspace: Workspace, thumbnails: Thumbnails, do: Callable[..., None]
    ) -> None:
        super().__init__()
        self._workspace, self._do = workspace, do
        self._session: LayerSession | None = None
        self._order = np.empty(0, int)  # Fixed while a page is up, so that no cell moves.
        self._start = 0
        self._did_click_mark = False
        self._released = 0, 0.0
        self.page = GridPage(thumbnails)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 2, 2, 2)
        layout.addWidget(self.page)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.page.clicked.connect(partial(do, self._click))
        self.page.right_clicked.connect(partial(do, self._open))
        self.page.double_clicked.connect(partial(do, self._double_click))
        self.page.resized.connect(self._show_page)
        self.controls = self._make_controls()
        workspace.layers.view_changed.connect(self._follow)
        if isinstance(application := QApplication.instance(), QApplication):
            application.focusChanged.connect(self._keep_focus)
        self.hide()

    def _make_controls(self) -> QWidget:
        self.listing = QComboBox()
        self.listing.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.listing.addItems([listing.value for listing in Listing])
        self.listing.currentIndexChanged.connect(lambda: self._list(0))
        self.position = Note()
        self.accept_button = button(
            "Accept the rest of the page (K)",
            "Only the frames on screen.",
            partial(self._do, self.accept_page),
            is_main=True,
        )
        pages = row(
            button("Previous (Page Up)", "Accept nothing.", partial(self.turn, -1)),
            button("Next (Page Down)", "Accept nothing.", partial(self.turn, 1)),
        )
        back = button("Back to the picture (T)", "Close the grid.", self.put_away)
        return column(self.listing, self.position, self.accept_button, pages, back, Note(_HELP))

    @property
    def is_open(self) -> bool:
        return self._session is not None

    def cover(self, canvas: QWidget) -> None:
        """Lie over a widget whenever it is open."""
        self.setParent(canvas)
        canvas.installEventFilter(self)
        self.setGeometry(canvas.rect())
        self.setVisible(self.is_open)

    def eventFilter(self, watched: QObject | None, event: Any) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.resize(event.size())
        return False

    def _keep_focus(self, _: QWidget | None, new: QWidget | None) -> None:
        """A click in the panel must not take the keys away, unless it is to type there."""
        if not self.is_open or new is None or new is self or new.window() is not self.window():
            return
        if not new.testAttribute(Qt.WidgetAttribute.WA_InputMethodEnabled):
            self.setFocus()

    def bring_up(self, session: LayerSession) -> None:
        is_same = session.stack is self.page.stack
        self._session, session.is_covered = session, True
        session.interrupted.connect(self.put_away)
        self.show()
        self.raise_()
        self.setFocus()
        self._list(self._start if is_same else 0)
        self.toggled.emit(True)

    def put_away(self) -> None:
        if self._session is not None:
            session, self._session = self._session, None
            session.is_covered = False
            session.interrupted.disconnect(self.put_away)
            if (parent := self.parentWidget()) and (canvas := parent.findChild(QOpenGLWidget)):
                canvas.setFocus()  # Or the keys would go to the next field of some panel.
            self.hide()
            self.toggled.emit(False)
            session.changed.emit()

    def _follow(self) -> None:
        if self._session is not self._workspace.current:
            self.put_away()
        self.page.update()

    def _list(self, start: int) -> None:
        if self._session is not None:
            listing = Listing(self.listing.currentText())
            self._order = listed(self._session.stack.frame_status, listing)
            self._start = start if start < len(self._order) else 0
            self._show_page()

    @property
    def _page_length(self) -> int:
        return self.page.columns * self.page.rows

    def _show_page(self) -> None:
        if self._session is None:
            return
        stack, start, total = self._session.stack, self._start, len(self._order)
        self.page.empty_text = "No frame is in this list. Choose another on the right."
        if waiting := int(stack.frame_status["to_correct"].sum()):
            self.page.empty_text += f"\nTo correct has {count(waiting, 'frame')}."
        self.page.show_frames(stack, self._order[start : start + self._page_length].tolist())
        pages = math.ceil(total / self._page_length)
        number = min(math.ceil(start / self._page_length) + 1, pages)
        self.position.say(f"Page {number:,} of {pages:,}; {count(total, 'frame')} in this list")

    def turn(self, direction: int) -> None:
        start = max(self._start + direction * self._page_length, 0)
        if start < len(self._order):
            self._start = start
            self._show_page()

    def show_frames_again(self, indices: list[int]) -> None:
        """After an undo: a page that begins with the frames which it changed."""
        if self.is_open and not set(indices) <= set(self.page.frames):
            self._list(0)
            self._order = np.r_[indices, self._order[~np.isin(self._order, indices)]].astype(int)
            self._show_page()

    def accept_page(self) -> None:
        if self._session is None or not self.page.frames:
            return
        if self.page.seconds_in_sight < _LEAST_LOOK_SECONDS:
            self.said.emit("Nothing was accepted, since this page had not yet been in sight.")
            return
        status = self._session.stack.frame_status
        wrong = [frame for frame in self.page.frames if status["to_correct"][frame]]
        shown = [self.page.painted[frame] for frame in self.page.frames if frame not in wrong]
        seen = [each.record for each in shown if each.record]
        marked = self._workspace.autosave.call(partial(self._workspace.editor.accept_seen, seen))
        parts = [f"{count(len(marked.changed), 'frame')} accepted", f"{len(wrong):,} to correct"]
        if passed_over := marked.passed_over + len(shown) - len(seen):
            parts.append(f"{passed_over:,} passed over")
        self.said.emit(f"{', '.join(parts)}. Ctrl+Z takes it back.")
        before = self._order[: self._start + len(self.page.frames)]
        still_listed = listed(status, Listing(self.listing.currentText()))
        self._list(int(np.isin(before, still_listed).sum()))

    def _seen(self, frame: int) -> FrameRecord:
        drawn = self.page.painted.get(frame)
        if drawn is None or drawn.record is None:
            raise BPTransError(drawn.problem if drawn else "That picture has not appeared yet.")
        return drawn.record

    def _mark(self, frame: int, mark: Mark) -> bool:
        """Returns whether anything changed."""
        seen, editor = self._seen(frame), self._workspace.editor
        if is_drawn(seen):
            self.said.emit(f"{seen.title} has a person's outline. Press Enter to open it.")
            return False
        assert self._session is not None
        if mark is Mark.TO_CORRECT and self._session.stack.frame_status["to_correct"][frame]:
            mark = Mark.PREDICTION
        marked = self._workspace.autosave.call(partial(editor.mark_frame, mark, seen))
        self.said.emit(f"{seen.title}: {mark.value.lower()}.")
        self.marked.emit()
        return bool(marked.changed)

    def _click(self, frame: int) -> None:
        self._did_click_mark = False
        self._did_click_mark = self._mark(frame, Mark.TO_CORRECT)

    def _double_click(self, frame: int) -> None:
        if self._did_click_mark:  # By its first click.
            self._workspace.autosave.call(self._workspace.editor.undo)
        self._open(frame)

    def _open(self, frame: int) -> None:
        if session := self._session:
            self.put_away()
            session.go_to(frame)
            self.said.emit("Correct it, and press T to go back to the grid.")

    def keyReleaseEvent(self, event: Any) -> None:
        self._released = event.key(), time.monotonic()
        event.ignore()

    def _is_bouncing(self, event: Any) -> bool:
        """X11 does not mark every repeat of a held key, but a release comes just before."""
        key, moment = self._released
        return event.key() == key and time.monotonic() - moment < _BOUNCE_SECONDS

    def keyPressEvent(self, event: Any) -> None:
        """The keys that it leaves go on to napari."""
        keys, page = Qt.Key, self.page
        moves = {keys.Key_Left: -1, keys.Key_Right: 1}
        moves |= {keys.Key_Up: -page.columns, keys.Key_Down: page.columns}
        actions: dict[Qt.Key, Callable[[], object]] = {
            keys.Key_K: self.accept_page,
            keys.Key_Escape: self.put_away,
            keys.Key_PageUp: partial(self.turn, -1),
            keys.Key_PageDown: partial(self.turn, 1),
        }
        if page.frames:
            frame = page.frames[page.place]
            actions |= {
                keys.Key_X: partial(self._mark, frame, Mark.TO_CORRECT),
                keys.Key_N: partial(self._mark, frame, Mark.NO_POLYP),
                keys.Key_U: partial(self._mark, frame, Mark.UNUSABLE),
                keys.Key_Return: partial(self._open, frame),
                keys.Key_Enter: partial(self._open, frame),
            }
        is_plain = not event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
        if is_plain and event.key() in moves:
            page.move_cursor(page.place + moves[event.key()])
        elif is_plain and event.key() in actions:
            if not event.isAutoRepeat() and not self._is_bouncing(event):
                self._do(actions[event.key()])
        else:
            event.ignore()
