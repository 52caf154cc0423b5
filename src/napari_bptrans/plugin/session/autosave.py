"""Saves every editor a few times a second, and keeps trying if that fails."""

import time

from napari.utils.notifications import show_error
from qtpy.QtCore import QObject, Qt, Signal
from qtpy.QtWidgets import QMessageBox

from napari_bptrans.errors import ProjectError
from napari_bptrans.review.editor import Editor

_RETRY_SECONDS = 2


class Autosave(QObject):
    """``problem`` is why edits are not on the disk, or empty if they are."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.problem = ""
        self._editors: dict[Editor, bool] = {}  # Each with whether its layer is still open.
        self._retry_at = 0.0

    def watch(self, editor: Editor) -> None:
        self._editors[editor] = True

    def release(self, editor: Editor) -> None:
        """Let go of an editor, once all of its edits are saved."""
        self._editors[editor] = False
        self.save()

    def tick(self) -> None:
        if time.monotonic() >= self._retry_at:
            self.save()

    def save(self) -> bool:
        problem = ""
        for editor, is_open in list(self._editors.items()):
            try:
                editor.save()
            except ProjectError as error:
                problem = f"Not saved. {error} Your edits are kept, and saving is tried again."
                continue
            if not is_open:
                del self._editors[editor]
        self._retry_at = time.monotonic() + _RETRY_SECONDS if problem else 0
        if problem != self.problem:
            self.problem = problem
            self.changed.emit()
            if problem:
                show_error(problem)
        return not problem

    def save_or_ask(self) -> None:
        """Before quitting: save, or have the user say that the edits may be lost."""
        buttons = QMessageBox.StandardButton
        while not self.save():
            box = QMessageBox(QMessageBox.Icon.Critical, "BP-Trans", self.problem)
            box.setTextFormat(Qt.TextFormat.PlainText)
            box.setStandardButtons(buttons.Retry | buttons.Discard)
            if box.exec() == buttons.Discard:
                self._editors.clear()
