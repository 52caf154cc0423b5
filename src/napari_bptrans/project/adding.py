"""Makes files and arrays sources of a project, or finds by content the sources that they are."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from napari_bptrans.errors import SourceError
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.clip_folders import group_stills
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.source_table import is_intact, is_missing
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.sources import still_clip
from napari_bptrans.sources.arrays import ArrayFrames
from napari_bptrans.sources.files import Input, find_inputs
from napari_bptrans.sources.fingerprint import fingerprint, stat_signature
from napari_bptrans.sources.frames import Frames
from napari_bptrans.sources.opening import open_job

_BATCH = 128  # New files for each transaction.

type _Draft = tuple[SourceRecord, np.ndarray | None, Sequence[still_clip.ClipStill]]


@dataclass
class Added:
    """The source id of each file that could be read, and a message for each that could not.

    ``recognised`` counts the files that are known sources under another name or in another place.
    A still that is a frame of a clip has the clip's id, and its index in ``frames``.
    """

    ids: dict[Path, int] = field(default_factory=dict)
    frames: dict[Path, int] = field(default_factory=dict)
    recognised: int = 0
    failures: list[str] = field(default_factory=list)

    @property
    def sources(self) -> list[int]:
        return list(dict.fromkeys(self.ids.values()))


class FoundFile(NamedTuple):
    """An input with its real path and its content. ``stills`` are those of a clip's folder."""

    item: Input
    path: Path
    signature: str
    fingerprint: str
    stills: Sequence[still_clip.ClipStill] = ()

    def as_home_of(self, source: SourceRecord) -> SourceRecord:
        """The source in this place, with no trace of its old name."""
        return replace(
            source,
            path=self.path,
            name=self.item.name,
            collection=self.item.collection,
            signature=self.signature,
            damage=source.damage.replace(str(source.path or self.path), str(self.path)),
        )


def add_paths(
    project: ProjectStore, places: Iterable[Path], *, clips: float | None = None
) -> Job[Added]:
    """Add videos, images and folders of them. A bad one is reported and passed over."""
    inputs: list[Input] = []
    failures: list[str] = []
    for place in places:
        yield Progress(f"Looking through {place.name}")
        try:
            inputs += find_inputs(place, failures)
        except SourceError as error:
            failures.append(str(error))
    added = yield from add_inputs(project, inputs, clips=clips)
    added.failures[:0] = failures
    return added


def add_inputs(
    project: ProjectStore,
    inputs: Sequence[Input],
    *,
    keep_names: bool = False,
    clips: float | None = None,
) -> Job[Added]:
    """A source goes by the file that it was last opened from.

    With ``keep_names``, a copy only stands for the source, which stays as it is.
    With ``clips``, a still stands for its folder, which is a clip of that many frames a second.
    """
    grouped = yield from group_stills(project, inputs, clips)
    added = yield from _add_sources(project, grouped.inputs, keep_names)
    added.failures[:0] = grouped.failures
    for item in grouped.inputs:
        if clips and item.frame_rate and item.path in added.ids:
            source = project.sources[added.ids[item.path]]
            if source.frame_rate != clips:
                project.sources.set_frame_rate(source, clips)
    ids = {}
    for item in inputs:
        place = item.path
        if place in grouped.frames:
            place, added.frames[item.path] = grouped.frames[item.path]
        if place in added.ids:
            ids[item.path] = added.ids[place]
    added.ids = ids
    return added


def _add_sources(project: ProjectStore, inputs: Sequence[Input], keep_names: bool) -> Job[Added]:
    added = Added()
    stills = {}  # Of the clips whose files may have new names.
    strangers: list[FoundFile] = []
    updates: dict[int, SourceRecord] = {}
    for done, item in enumerate(inputs):
        yield Progress("Reading files", done, len(inputs))
        try:
            file, known = yield from identify(project, item)
            if known is None:
                strangers.append(file)
                continue
            yield from _store_missing_times(project, known)
        except SourceError as error:
            added.failures.append(str(error))
            continue
        added.ids[item.path] = known.id
        if file.stills and known.signature != file.signature:
            stills[known.id] = file.stills
        if _has_stale_name(known, file):
            updates[known.id] = file.as_home_of(known)
        elif known.signature != file.signature:
            updates[known.id] = replace(known, signature=file.signature)
    matches = _match_by_content(project, strangers, set(added.ids.values()), keep_names)
    for file in strangers:
        if source := matches.get(file.path):
            added.ids[file.item.path] = source.id
            if not (keep_names and is_intact(source)):
                updates.setdefault(source.id, file.as_home_of(source))
                if file.stills:
                    stills[source.id] = file.stills
    added.recognised = len(matches)
    if updates:
        with project.transaction():
            project.sources.update(list(updates.values()))
            for number, of_clip in stills.items():
                project.sources.set_stills(number, of_clip)
    yield from _add_new(project, [file for file in strangers if file.path not in matches], added)
    _absorb_lost_copies(project, set(added.ids.values()))
    return added


def identify(project: ProjectStore, item: Input) -> Job[tuple[FoundFile, SourceRecord | None]]:
    """A file's content, and the source that is known to be there with that content."""
    path = item.path.resolve()
    if path.suffix.lower() != item.path.suffix.lower():  # A link into a store of nameless blobs.
        path = item.path.parent.resolve() / item.path.name
    if any("\ud800" <= letter <= "\udfff" for letter in f"{path}{item.name}"):
        raise SourceError(f"The path {str(path)!a} is not valid Unicode. Rename it.")
    known = project.sources.at(path)
    if item.frame_rate is not None:
        signature = still_clip.clip_signature(still_clip.still_signatures(path))
        stills = yield from still_clip.index_stills(path)
        file = FoundFile(item, path, signature, still_clip.clip_fingerprint(stills), stills)
        return file, known if known and known.fingerprint == file.fingerprint else None
    signature = stat_signature(path)
    if known and known.is_content_of(path):
        return FoundFile(item, path, signature, known.fingerprint), known
    return FoundFile(item, path, signature, fingerprint(path)), None


def _has_stale_name(source: SourceRecord, file: FoundFile) -> bool:
    """Whether it bears a name that its file and folders no longer have."""
    parts = {*file.path.parts, *file.item.path.absolute().parts, file.item.collection}
    return not parts.issuperset([*PurePosixPath(source.name).parts, source.collection])


def _store_missing_times(project: ProjectStore, source: SourceRecord) -> Job[None]:
    """Format 1 did not keep them."""
    if source.path and not source.is_still and not project.sources.has_times(source.id):
        with (yield from open_job(source.path)) as frames:
            if (times := _times(frames)) is not None:
                project.sources.set_times(source.id, times)


def _match_by_content(
    project: ProjectStore, files: Sequence[FoundFile], taken: set[int], keep_names: bool
) -> dict[Path, SourceRecord]:
    """The source that each file was moved or copied from. Equal files in one run stay apart."""
    matches: dict[Path, SourceRecord] = {}
    for needs_same_name, file in itertools.product((True, False), files):
        if file.path in matches:
            continue
        for source in project.sources.with_fingerprint(file.fingerprint):
            if source.id in taken or source.path is None:
                continue
            if needs_same_name:
                is_match = PurePosixPath(source.name).name == file.item.path.name
            else:
                is_match = keep_names or not _is_lookalike(project, source)
            if is_match:
                matches[file.path] = source
                taken.add(source.id)
                break
    return matches


def _is_lookalike(project: ProjectStore, source: SourceRecord) -> bool:
    """Unrelated folders can hold equal stills, such as black frames, and each needs its mask."""
    if project.reviews.reviewed_frames(source.id) or project.sources.reviewed_lesion_frames(
        source.id
    ):
        return False
    return source.is_still and is_intact(source)


def _add_new(project: ProjectStore, files: Sequence[FoundFile], added: Added) -> Job[None]:
    done = itertools.count()
    for batch in itertools.batched(files, _BATCH):
        drafts: dict[Path, _Draft] = {}
        for file in batch:
            yield Progress("Adding files", next(done), len(files))
            try:
                replaced = project.sources.at(file.path)
                if replaced and replaced.fingerprint != file.fingerprint:
                    raise replaced.changed()
                if file.item.path not in drafts:
                    drafts[file.item.path] = *(yield from read_draft(file)), file.stills
            except SourceError as error:
                added.failures.append(str(error))
        with project.transaction():
            added.ids |= {path: project.sources.add(*draft) for path, draft in drafts.items()}


def read_draft(file: FoundFile) -> Job[tuple[SourceRecord, np.ndarray | None]]:
    """A new source for a file, and its frames' times."""
    if (rate := file.item.frame_rate) is not None:
        shape = still_clip.clip_shape(file.path, file.stills)
        clip = still_clip.StillClip(file.path, [still.name for still in file.stills], rate)
        draft = replace(_draft(clip, file.fingerprint, shape), frame_rate=rate)
        return file.as_home_of(draft), _times(clip)
    with (yield from open_job(file.path)) as frames:
        draft = _draft(frames, file.fingerprint)
        return replace(file.as_home_of(draft), size=file.path.stat().st_size), _times(frames)


def _absorb_lost_copies(project: ProjectStore, opened: set[int]) -> None:
    """A source whose file is gone gives its reviews to a copy that was just opened."""
    for content in project.sources.repeated_fingerprints():
        copies = project.sources.with_fingerprint(content)
        heir = next((source for source in copies if source.id in opened), None)
        for source in copies:
            if heir and source.path and source.id not in opened and is_missing(source):
                with project.transaction():
                    _absorb(project, source, heir)


def _absorb(project: ProjectStore, lost: SourceRecord, heir: SourceRecord) -> None:
    if project.sources.reviewed_lesion_frames(lost.id):
        if project.sources.reviewed_lesion_frames(heir.id):
            return  # Two sets of verdicts cannot be made one, so both sources stay.
        project.lesions.move(lost.id, heir.id)
    project.reviews.move(lost.id, heir.id)
    project.sources.remove(lost.id)


def add_array(project: ProjectStore, frames: ArrayFrames) -> SourceRecord:
    """An array is known by its content, so work on it is found again under any name."""
    content = frames.fingerprint()
    known = project.sources.with_fingerprint(content)
    source = known[0] if known else project.sources[project.sources.add(_draft(frames, content))]
    project.sources.register_array(source, frames)
    return source


def _draft(frames: Frames, content: str, shape: tuple[int, int] | None = None) -> SourceRecord:
    height, width = shape or frames.frame_shape()
    return SourceRecord(
        path=None,
        name=str(frames.path),
        collection=str(frames.path),
        is_still=frames.is_still,
        frames=len(frames),
        height=height,
        width=width,
        size=0,
        fingerprint=content,
        damage=frames.damage,
    )


def _times(frames: Frames) -> np.ndarray | None:
    if frames.is_still or frames.seconds(0) is None:
        return None
    return np.array([frames.seconds(index) for index in range(len(frames))], float)
