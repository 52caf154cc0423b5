"""The slow parts of opening a project and its sources, as jobs to run off the GUI thread."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

from napari_bptrans.errors import SourceError
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.adding import add_array, add_inputs
from napari_bptrans.project.records import FrameId
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.source_table import is_intact
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.source_stack import SourceStack
from napari_bptrans.sources.arrays import ArrayFrames
from napari_bptrans.sources.files import Input


def open_store(folder: Path, reviewer: str) -> Job[ProjectStore]:
    yield Progress(f"Opening {folder.name}")
    return ProjectStore(folder, create=True, reviewer=reviewer)


def close_store(project: ProjectStore, save_position: Callable[[], None]) -> Job[None]:
    yield Progress(f"Closing {project.folder.name}")
    save_position()
    project.close()


def starting_frame(project: ProjectStore) -> FrameId | None:
    """Where the project was left, or else the start of the first source that can be shown."""
    position = project.position
    if (
        position
        and position.source in project.sources
        and is_intact(project.sources[position.source])
    ):
        return position
    return next((FrameId(source.id, 0) for source in project.sources if is_intact(source)), None)


def open_stack(project: ProjectStore, number: int) -> Job[SourceStack]:
    source = project.sources[number]
    yield Progress(f"Opening {source.name}")
    project.sources.open(source).close()
    return _loaded(project, project.sources.stacked_with(source))


def add_files(project: ProjectStore, inputs: Sequence[Input]) -> Job[SourceStack]:
    added = yield from add_inputs(project, inputs)
    if added.failures:
        raise SourceError(added.failures[0])
    sources = []
    for number, run in itertools.groupby(inputs, lambda item: added.ids[item.path]):
        source, items = project.sources[number], list(run)
        if not source.is_folder:
            sources += [source] * len(items)
        elif [added.frames[item.path] for item in items] == list(range(source.frames)):
            sources.append(source)
        else:
            raise SourceError(
                f"{items[0].path} is a frame of the clip {source.unique_name}, and this layer does "
                f"not show that clip whole. Open the project {project.folder}, and choose it there."
            )
    return _loaded(project, sources)


def add_frames(project: ProjectStore, frames: ArrayFrames) -> Job[SourceStack]:
    yield Progress(f"Reading {frames.path}")
    return _loaded(project, [add_array(project, frames)])


def _loaded(project: ProjectStore, sources: Sequence[SourceRecord]) -> SourceStack:
    """With all that it would otherwise read on first use, which would be on the GUI thread."""
    stack = SourceStack(project, sources)
    stack.episodes()
    return stack
