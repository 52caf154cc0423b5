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
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.store import project_folder
from napari_bptrans.sources.files import find_inputs, folder_title, is_data
from napari_bptrans.sources.joined import Joined
from napari_bptrans.sources.opening import open_file, open_job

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
    found = [item for path in paths for item in find_inputs(path)]
    inputs, counts, shapes, problems = [], [], [], []
    for done, item in enumerate(found):
        yield Progress("Reading files", done, len(found))
        try:
            with (yield from open_job(item.path)) as frames:
                shapes.append(frames.frame_shape())
                counts.append(len(frames))
                inputs.append(item)
        except SourceError as error:
            problems.append(str(error))
    if not inputs:
        raise SourceError(problems[0])
    joined = Joined(paths[0], counts, lambda part: open_file(inputs[part].path))
    height, width = map(max, zip(*shapes, strict=True))
    return FrameStack(joined, (height, width), has_time=len(joined) > 1, inputs=inputs), problems
