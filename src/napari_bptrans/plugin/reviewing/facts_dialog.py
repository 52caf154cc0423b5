"""A form for a lesion's facts."""

from collections.abc import Mapping

from qtpy.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QDoubleSpinBox,
    QFormLayout,
    QLineEdit,
    QWidget,
)

from napari_bptrans.plugin.widgets.controls import Note
from napari_bptrans.project.lesion_table import Value
from napari_bptrans.review.facts import CHOICES, LARGEST_MM, LONGEST_NOTE, checked_fact

_TITLES = {
    "paris": "Paris class",
    "location": "Location",
    "light_mode": "Light",
    "histology": "Histology",
}


class FactsDialog(QDialog):
    def __init__(self, title: str, facts: Mapping[str, Value], parent: QWidget) -> None:
        super().__init__(parent.window())
        self.setWindowTitle("Facts")
        self.setMinimumWidth(380)
        self.size_mm = QDoubleSpinBox()
        self.size_mm.setRange(0, LARGEST_MM)
        self.size_mm.setDecimals(1)
        self.size_mm.setSpecialValueText(" ")  # Shown in place of 0, which means unknown.
        self.size_mm.setValue(float(facts.get("size_mm") or 0))
        self.size_mm.selectAll()
        layout = QFormLayout(self)
        layout.addRow(heading := Note(title))
        heading.setStyleSheet("font-weight: bold; padding-bottom: 6px;")
        layout.addRow("Size, mm", self.size_mm)
        self.choices: dict[str, QComboBox] = {}
        for name, values in CHOICES.items():
            self.choices[name] = box = QComboBox()
            box.setEditable(True)  # For short forms such as IIa.
            box.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
            box.addItems(["", *values])
            box.setCurrentText(str(facts.get(name, "")))
            layout.addRow(_TITLES[name], box)
        self.note = QLineEdit(str(facts.get("note", "")))
        self.note.setMaxLength(LONGEST_NOTE)
        layout.addRow("Note", self.note)
        self.problem = Note()
        layout.addRow(self.problem)
        kinds = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(kinds.Ok | kinds.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        layout.addRow(buttons)
        self._shown = self._values()

    def _values(self) -> dict[str, Value]:
        values: dict[str, Value] = {name: box.currentText() for name, box in self.choices.items()}
        return values | {"size_mm": self.size_mm.value() or None, "note": self.note.text()}

    def accept(self) -> None:
        """It stays open on a value that is not understood."""
        with self.problem.reporting():
            for name, value in self._values().items():
                checked_fact(name, value)
            super().accept()

    def ask(self) -> dict[str, Value]:
        """The facts that the user changed; none after Cancel."""
        is_accepted = self.exec() == QDialog.DialogCode.Accepted
        self.deleteLater()
        if not is_accepted:
            return {}
        return {name: value for name, value in self._values().items() if value != self._shown[name]}
