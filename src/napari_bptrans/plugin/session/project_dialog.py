"""Asks, once, which project the work should be kept in."""

import os
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QApplication,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFormLayout,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QVBoxLayout,
)

from napari_bptrans.plugin.widgets.controls import Note, plain_tip
from napari_bptrans.plugin.widgets.tasks import CancelledError
from napari_bptrans.project.store import project_folder

_FOLDER_NAME = "bptrans-project"
_PATH = Qt.ItemDataRole.UserRole


def suggestions(data: Path | None, recent: list[Path]) -> list[Path]:
    """A project beside the data comes first. Data with no file is most likely in a recent one."""
    if data is not None and os.access(data.absolute().parent, os.W_OK):
        return list(dict.fromkeys([data.resolve().parent / _FOLDER_NAME, *recent]))
    return list(dict.fromkeys([*recent, Path.home() / _FOLDER_NAME]))


class ProjectDialog(QDialog):
    def __init__(self, folders: list[Path], reviewer: str) -> None:
        super().__init__(QApplication.activeWindow())
        self.setWindowTitle("Choose a project")
        self.setMinimumWidth(560)
        self.folders = QListWidget()
        self.folders.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.folders.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        for folder in reversed(folders):
            self._offer(folder)
        self.folders.itemDoubleClicked.connect(self.accept)
        self.reviewer = QLineEdit(reviewer)
        self.reviewer.setMaxLength(100)
        kinds = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(kinds.Ok | kinds.Cancel)
        if other := buttons.addButton("Another folder…", QDialogButtonBox.ButtonRole.ResetRole):
            other.clicked.connect(self._browse)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        name = QFormLayout()
        name.addRow("Your name, kept with your reviews", self.reviewer)
        layout = QVBoxLayout(self)
        layout.addWidget(
            Note(
                "Where should this work be kept? A project is a folder that holds the masks, the "
                "reviews and the models of one study. Your videos stay where they are."
            )
        )
        layout.addWidget(self.folders)
        layout.addLayout(name)
        layout.addWidget(buttons)

    def _offer(self, folder: Path) -> None:
        verb = "Carry on in" if project_folder(folder) else "New project:"
        item = QListWidgetItem(f"{verb} {folder.name}\n{folder.parent}")
        item.setData(_PATH, str(folder))
        item.setToolTip(plain_tip(str(folder)))
        self.folders.insertItem(0, item)
        self.folders.setCurrentItem(item)

    def _browse(self) -> None:
        if chosen := QFileDialog.getExistingDirectory(self, "A project, new or existing"):
            self._offer(Path(chosen))

    def ask(self) -> tuple[Path, str]:
        """The project's folder and the reviewer's name."""
        is_accepted = self.exec() == QDialog.DialogCode.Accepted
        item = self.folders.currentItem()
        self.deleteLater()
        if not is_accepted or item is None:
            raise CancelledError("Nothing was done, since no project was chosen.")
        return Path(item.data(_PATH)), self.reviewer.text()
