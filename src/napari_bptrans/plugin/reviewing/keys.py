"""Binds the review's keys in a viewer, and makes buttons and menu entries that show them."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from napari.components import ViewerModel
from qtpy.QtWidgets import QMenu, QPushButton

from napari_bptrans.plugin.widgets.controls import button

_SIGNS = {"Shift-": "⇧", "Control-": "Ctrl+", "Up": "↑", "Down": "↓", "Left": "←", "Right": "→"}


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
        self.buttons: dict[str, QPushButton] = {}

    def press(self, key: str) -> None:
        self._do(self.actions[key].run)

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
        for key, action in self.actions.items():
            viewer.bind_key(key, self._handler(action) if are_bound else None, overwrite=True)

    def _handler(self, action: KeyAction) -> Callable[[object], object]:
        def until_released(_: object) -> Iterator[None]:
            self._do(action.run)
            yield  # napari drops a key's repeats while its generator waits here.

        if action.repeats:
            return lambda _: self._do(action.run)
        return until_released
