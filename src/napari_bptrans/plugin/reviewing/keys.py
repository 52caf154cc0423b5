"""Binds the review's keys in a viewer, and makes buttons and menu entries that show them."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from napari.components import ViewerModel
from qtpy.QtWidgets import QMenu, QPushButton

from napari_bptrans.plugin.widgets.controls import button

LEAST_LOOK_SECONDS = 0.3
_VERDICTS = "Y", "R", "Shift-F"
_SIGNS = {"Shift-": "⇧", "Up": "↑", "Down": "↓"}


class KeyAction(NamedTuple):
    """Unless it ``repeats``, a key that is held down acts once."""

    title: str
    tip: str
    run: Callable[[], object]
    repeats: bool = False


def short(key: str) -> str:
    for name, sign in _SIGNS.items():
        key = key.replace(name, sign)
    return key


class Keys:
    """``do`` runs an action, and shows its failure. ``buttons`` holds those that were made."""

    def __init__(self, actions: Mapping[str, KeyAction], do: Callable[..., None]) -> None:
        self.actions, self._do = actions, do
        self._last_verdict = -math.inf
        self.buttons: dict[str, QPushButton] = {}

    def press(self, key: str) -> None:
        """A verdict leads on to another lesion, which must be in sight before the next counts."""
        if key not in _VERDICTS:
            self._do(self.actions[key].run)
            return
        if time.monotonic() - self._last_verdict > LEAST_LOOK_SECONDS:
            self._do(self.actions[key].run)
        self._last_verdict = time.monotonic()

    def button(self, key: str, *, is_main: bool = False) -> QPushButton:
        action = self.actions[key]
        tip = f"{action.tip} Key: {key.replace('-', '+')}"
        self.buttons[key] = button("", tip, partial(self.press, key), is_main=is_main)
        self.retitle(key, action.title)
        return self.buttons[key]

    def retitle(self, key: str, title: str) -> None:
        self.buttons[key].setText(f"{title} ({short(key)})")

    def add_to_menu(self, menu: QMenu, *keys: str) -> None:
        for key in keys:
            action = self.actions[key]
            menu.addAction(f"{action.title}\t{short(key)}", partial(self.press, key))

    def bind(self, viewer: ViewerModel, *, are_bound: bool) -> None:
        for key in self.actions:
            viewer.bind_key(key, self._handler(key) if are_bound else None, overwrite=True)

    def _handler(self, key: str) -> Callable[[object], object]:
        def until_released(_: object) -> Iterator[None]:
            self.press(key)
            yield  # napari drops a key's repeats while its generator waits here.
            if key in _VERDICTS:  # X11 does not mark every repeat, but a release comes just before.
                self._last_verdict = time.monotonic()

        if self.actions[key].repeats:
            return lambda _: self.press(key)
        return until_released
