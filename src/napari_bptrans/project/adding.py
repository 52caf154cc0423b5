"""Makes files and arrays sources of a project, or finds the sources that they already are."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from napari_bptrans.errors import SourceError
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.records import SourceRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.sources.arrays import ArrayFrames
from napari_bptrans.sources.files import Input, find_inputs
from napari_bptrans.sources.fingerprint import fingerprint
from napari_bptrans.sources.frames import Frames
from napari_bptrans.sources.opening import open_job

_BATCH = 128  # Files for each transaction.


@dataclass
class Added:
    """The source id of each file that could be read, and a message for each that could not."""

    ids: dict[Path, int] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    @property
    def sources(self) -> list[int]:
        return list(dict.fromkeys(self.ids.values()))


def add_paths(project: ProjectStore, paths: Iterable[Path]) -> Job[Added]:
    """Add videos, images and folders of them. A bad one is reported and passed over."""
    inputs, failures = [], []
    for path in paths:
        yield Progress(f"Looking through {path.name}")
        try:
            inputs += find_inputs(path)
        except SourceError as error:
            failures.append(str(error))
    added = yield from add_inputs(project, inputs)
    added.failures[:0] = failures
    return added


def add_inputs(project: ProjectStore, inputs: Sequence[Input]) -> Job[Added]:
    added = Added()
    for start in range(0, len(inputs), _BATCH):
        drafts: dict[Path, SourceRecord] = {}
        for done, item in enumerate(inputs[start : start + _BATCH], start):
            yield Progress("Reading files", done, len(inputs))
            try:
                drafts.setdefault(item.path, (yield from _identify(project, item)))
            except SourceError as error:
                added.failures.append(str(error))
        if not all(draft.id for draft in drafts.values()):
            with project.transaction():
                drafts = {p: s if s.id else project.sources.add(s) for p, s in drafts.items()}
        added.ids |= {path: source.id for path, source in drafts.items()}
    return added


def _identify(project: ProjectStore, item: Input) -> Job[SourceRecord]:
    """The source that a file is, or a draft of it with id 0."""
    path = item.path.resolve()
    if path.suffix.lower() != item.path.suffix.lower():  # A link into a store of nameless blobs.
        path = item.path.parent.resolve() / item.path.name
    if any("\ud800" <= letter <= "\udfff" for letter in f"{path}{item.name}"):
        raise SourceError(f"The path {str(path)!a} is not valid Unicode. Rename it.")
    content = fingerprint(path)
    if known := project.sources.at(path):
        if known.fingerprint != content:
            raise known.changed()
        return known
    twins = project.sources.with_fingerprint(content)
    if lost := [twin for twin in twins if twin.path and not twin.path.exists()]:
        moved = min(lost, key=lambda twin: Path(twin.name).name != path.name)
        return project.sources.move(moved, path)
    with (yield from open_job(path)) as frames:
        return _draft(frames, path, item.name, item.collection, content)


def add_array(project: ProjectStore, frames: ArrayFrames) -> SourceRecord:
    """An array is known by its content, so work on it is found again under any name."""
    content, name = frames.fingerprint(), str(frames.path)
    known = project.sources.with_fingerprint(content)
    source = known[0] if known else project.sources.add(_draft(frames, None, name, name, content))
    project.sources.register_array(source, frames)
    return source


def _draft(
    frames: Frames, path: Path | None, name: str, collection: str, content: str
) -> SourceRecord:
    height, width = frames.frame_shape()
    return SourceRecord(
        id=0,
        path=path,
        name=name,
        stem="",
        collection=collection,
        is_still=frames.is_still,
        frames=len(frames),
        height=height,
        width=width,
        size=path.stat().st_size if path else 0,
        fingerprint=content,
        damage=frames.damage,
    )
