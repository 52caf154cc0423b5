"""The command that lists lesions."""

from typing import Any

import napari_bptrans
from napari_bptrans.cli import options
from napari_bptrans.cli.console import answer, table

_COLUMNS = ("id", "source", "first", "last", "frames", "state")


def lesions(folder: options.ProjectFolder, as_json: options.Json = False) -> None:
    """List a project's lesions: one line for each polyp, with its state and its facts."""
    with napari_bptrans.open_project(folder, create=False) as project:
        listed = [lesion.summary() for lesion in project.lesions]
    rows = [[*(lesion[name] for name in _COLUMNS), _remarks(lesion)] for lesion in listed]
    text = table([[*_COLUMNS, "facts"], *rows]) if rows else f"{folder} has no lesions."
    answer(text, {"lesions": listed}, as_json)


def _remarks(lesion: dict[str, Any]) -> str:
    remarks = [f"{name} {value!r}" for name, value in lesion["facts"].items()]
    if lesion["same_as"]:
        remarks.append(f"may be lesion {lesion['same_as']} again")
    return ", ".join(remarks)
