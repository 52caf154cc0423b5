"""Small widgets that the panels share."""

import html
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from magicgui.widgets import Container, Widget
from napari.utils.notifications import show_warning
from qtpy.QtCore import Qt
from qtpy.QtGui import QIcon, QImage, QPainter, QPixmap
from qtpy.QtWidgets import (
    QComboBox,
    QDockWidget,
    QFrame,
    QHBoxLayout,
    QLabel,
    QListWidget,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from napari_bptrans.errors import BPTransError


def plain_tip(text: str) -> str:
    """Tooltips guess at markup, and a file may be called ``<b>.jpg``."""
    return f"<qt>{html.escape(text)}</qt>"


def warn_of(problems: list[str]) -> None:
    if len(problems) > 1:
        show_warning(f"{problems[0]} ({len(problems) - 1:,} more like it.)")
    elif problems:
        show_warning(problems[0])


class Note(QLabel):
    """Wrapped text that is never markup, and never widens the dock."""

    def __init__(self, text: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)
        policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Minimum)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)
        self.is_error = False
        self.say(text)

    def say(self, text: str, *, is_error: bool = False) -> None:
        self.setText(text)
        if (is_error := is_error and bool(text)) != self.is_error:
            self.is_error = is_error
            self.setStyleSheet(
                "color: white; background: #b3261e; padding: 4px;" if is_error else ""
            )
        self.setHidden(not text and not self.minimumHeight())

    def keep_room(self, *, lines: int) -> None:
        """Stay this high even with nothing to say."""
        self.setMinimumHeight(lines * self.fontMetrics().lineSpacing() + 10)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show an expected failure here, in place of a traceback."""
        try:
            yield
        except BPTransError as error:
            self.say(str(error), is_error=True)


class Listing(QListWidget):
    """A list that leaves the keyboard with the canvas, and keeps its place when it is refilled."""

    def __init__(self) -> None:
        super().__init__()
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumHeight(60)
        self._texts: list[str] = []
        self.empty_text = ""

    def paintEvent(self, event: Any) -> None:
        super().paintEvent(event)
        if not self.count() and (viewport := self.viewport()):
            flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
            place = viewport.rect().adjusted(16, 0, -16, 0)
            with QPainter(viewport) as painter:
                painter.drawText(place, flags, self.empty_text)

    def fill(self, texts: list[str]) -> None:
        while self.count() > len(texts):
            self.takeItem(self.count() - 1)
        for number, (old, new) in enumerate(zip(self._texts, texts, strict=False)):
            if old != new and (item := self.item(number)):
                item.setText(new)
        self.addItems(texts[self.count() :])
        self._texts = texts


def button(
    text: str, tip: str, action: Callable[[], object], *, is_main: bool = False
) -> QPushButton:
    """It leaves the keyboard with the canvas, where the review keys work."""
    made = QPushButton(text)
    made.setToolTip(plain_tip(tip))
    made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    made.clicked.connect(lambda: action())
    if is_main:
        made.setStyleSheet("font-weight: bold; padding: 6px;")
    return made


def is_seen(widget: QWidget) -> bool:
    """Qt calls a dock visible even when it is behind another's tab."""
    return not widget.visibleRegion().isEmpty()


def hide_title_bar(dock: QDockWidget) -> None:
    dock.blockSignals(True)  # Or napari makes a title bar anew whenever it is shown.
    dock.setTitleBarWidget(QWidget())


def heading(text: str) -> QWidget:
    """A small title, with a rule beside it."""
    rule = QFrame()
    rule.setFixedHeight(1)
    rule.setStyleSheet("background: rgba(128, 128, 128, 130);")
    rule.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return row(QLabel(f"<small>{html.escape(text)}</small>"), rule)


def row(*widgets: QWidget) -> QWidget:
    return _boxed(QHBoxLayout(), widgets)


def column(*widgets: QWidget) -> QWidget:
    return _boxed(QVBoxLayout(), widgets)


def _boxed(layout: QHBoxLayout | QVBoxLayout, widgets: tuple[QWidget, ...]) -> QWidget:
    box = QWidget()
    box.setLayout(layout)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return box


def folded(title: str, content: QWidget) -> QWidget:
    """Content that is hidden until its title is clicked."""
    toggle = QToolButton()
    toggle.setText(f"▸ {title}")
    toggle.setCheckable(True)
    toggle.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    toggle.toggled.connect(content.setVisible)
    toggle.toggled.connect(lambda is_open: toggle.setText(f"{'▾' if is_open else '▸'} {title}"))
    box = column(toggle, content)
    content.hide()
    return box


def form(*fields: Widget) -> Container:
    """magicgui fields with their labels. Keep it for as long as its ``native`` widget is shown."""
    made = Container(widgets=fields)
    made.margins = (0, 0, 0, 0)
    for box in made.native.findChildren(QComboBox):  # A long file name must not widen the dock.
        box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    return made


def picture(pixels: np.ndarray) -> QImage:
    """From H x W x 3 or 4 bytes."""
    height, width, channels = pixels.shape
    layout = QImage.Format.Format_RGB888 if channels == 3 else QImage.Format.Format_RGBA8888
    content = pixels.tobytes()
    return QImage(content, width, height, channels * width, layout).copy()


def icon(pixels: np.ndarray) -> QIcon:
    pixmap = QPixmap.fromImage(picture(pixels))
    made = QIcon(pixmap)
    made.addPixmap(pixmap, QIcon.Mode.Selected)  # Or Qt would tint it.
    return made
