"""napari's reader for videos, images, DICOM, folders and projects."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari

from napari_bptrans.errors import BPTransError, SourceError
from napari_bptrans.plugin.layers.stacks import FrameStack
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.plugin.widgets.controls import warn_of
from napari_bptrans.plugin.widgets.tasks import wait_for
from napari_bptrans.progress import Job
from napari_bptrans.project.store import project_folder
from napari_bptrans.sources.files import find_inputs, folder_title, is_data
from napari_bptrans.sources.opening import join_inputs

LayerData = tuple[Any, ...]


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    first = _paths(path)[0]
    return read if first.is_dir() or project_folder(first) or is_data(first) else None


def _paths(path: str | list[str]) -> list[Path]:
    return [Path(each) for each in (path if isinstance(path, list) else [path])]


def read(path: str | list[str]) -> list[LayerData]:
    """One image layer; or for a project, the viewer as it was left."""
    paths = _paths(path)
    if folder := project_folder(paths[0]):
        if (viewer := napari.current_viewer()) is None:
            raise BPTransError(f"{folder} is a project, which needs a napari window to open in.")
        Workspace.of(viewer).open_project(folder)
        viewer.window.add_plugin_dock_widget("napari-bptrans", "Review")
        return [(None,)]
    stack, problems = wait_for(_stack(paths))
    warn_of(problems)
    name = folder_title(paths[0]) if paths[0].is_dir() else paths[0].name
    return [(stack, stack.display(name), "image")]


def _stack(paths: list[Path]) -> Job[tuple[FrameStack, list[str]]]:
    problems: list[str] = []
    found = [item for path in paths for item in find_inputs(path, problems)]
    joined, shapes = yield from join_inputs(paths[0], found, problems)
    if not shapes:
        raise SourceError(problems[0])
    height, width = map(max, zip(*shapes.values(), strict=True))
    stack = FrameStack(joined, (height, width), has_time=len(joined) > 1, inputs=list(shapes))
    return stack, problems
