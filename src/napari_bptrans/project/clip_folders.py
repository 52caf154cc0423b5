"""Decides which stills among the inputs are frames of a clip, and which stay stills."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from napari_bptrans.errors import SourceError
from napari_bptrans.progress import Job
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.source_table import is_missing
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.sources.files import STILL_SUFFIXES, Input, collecting
from napari_bptrans.sources.still_clip import ClipStill, clip_fingerprint, clip_shape, index_stills


@dataclass
class Grouped:
    """``inputs`` has each clip's folder in place of its stills.

    ``frames`` gives, for each of those stills, the clip's folder and the frame's index.
    """

    inputs: list[Input] = field(default_factory=list)
    frames: dict[Path, tuple[Path, int]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)


def group_stills(
    project: ProjectStore, inputs: Sequence[Input], rate: float | None
) -> Job[Grouped]:
    """With a rate, every folder of stills is a clip. Without, those that the project knows are."""
    grouped, known = Grouped(), project.sources.still_clips()
    if rate is None and not known:
        return Grouped(list(inputs))
    folders: dict[Path, list[Input]] = defaultdict(list)
    for item in inputs:
        if item.path.suffix.lower() in STILL_SUFFIXES:
            folders[item.path.parent].append(item)
    clips: dict[Path, Input] = {}
    for folder, items in folders.items():
        try:
            found = yield from _find_clip(project, folder, len(items), known, rate)
        except SourceError as error:
            grouped.failures.append(f"{folder} is taken as stills, and not as a clip. {error}")
            continue
        if found:
            stills, frame_rate = found
            clips[folder] = clip_input(items[0], frame_rate)
            for index, still in enumerate(stills):
                grouped.frames[folder / still.name] = folder, index
    grouped.inputs = list(
        dict.fromkeys(clips[i.path.parent] if i.path in grouped.frames else i for i in inputs)
    )
    return grouped


def clip_input(still: Input, frame_rate: float) -> Input:
    """A still's folder, named by its path inside the input folder, or else as that folder is."""
    subfolder = "/".join(PurePosixPath(still.name).parent.parts)
    return Input(still.path.parent, subfolder or still.collection, still.collection, frame_rate)


def _find_clip(
    project: ProjectStore,
    folder: Path,
    inputs: int,
    known: Sequence[SourceRecord],
    rate: float | None,
) -> Job[tuple[list[ClipStill], float] | None]:
    """The folder's frames and rate, if it is a clip. ``inputs`` counts its stills among those."""
    real = folder.resolve()
    here = [clip for clip in known if clip.path == real]
    if rate is None and not here and all(clip.frames > inputs for clip in known):
        return None  # Too few to be a clip that has moved.
    stills = yield from index_stills(real)
    content = clip_fingerprint(stills)
    if same := [clip for clip in [*here, *known] if clip.fingerprint == content] or here:
        rate = rate or same[0].frame_rate
    if not stills or rate is None:
        return None
    if not here:
        clip_shape(folder, stills)
        _remove_loose_stills(project, real, stills)
    return stills, rate


def _remove_loose_stills(project: ProjectStore, folder: Path, stills: Sequence[ClipStill]) -> None:
    """A clip takes the place of its stills in the project, unless a person has worked on one."""
    with project.transaction():
        loose = set()
        for still in stills:
            for source in project.sources.with_fingerprint(still.fingerprint):
                if source.path is None:
                    continue
                is_this_file = source.path == (folder / still.name).resolve() or is_missing(source)
                if project.sources.has_reviews(source.id):
                    if is_this_file or source.path.name == still.name:
                        raise SourceError(
                            f"{source.unique_name} has been reviewed as a still. To take the "
                            "reviews into a clip, export them with --format coco, and import that "
                            "file into a new project with --images and --clips."
                        )
                elif is_this_file:
                    loose.add(source.id)
        for number in loose:
            project.sources.remove(number)


def find_copied_frames(
    project: ProjectStore, inputs: Sequence[Input]
) -> Job[dict[Path, tuple[int, int]]]:
    """The source id and frame of each still whose folder holds copies of some of a clip's."""
    found: dict[Path, tuple[int, int]] = {}
    clips = project.sources.still_clips()
    if not clips:
        return found
    places = {clip.path for clip in clips}
    parts: dict[Path, set[tuple[str, str]]] = {}
    for folder in dict.fromkeys(item.path.parent for item in inputs):
        if folder.resolve() not in places:
            with collecting([]):  # Adding its files says what is wrong.
                stills = yield from index_stills(folder)
                parts[folder] = {(still.name, still.fingerprint) for still in stills}
    if not parts:
        return found
    for clip in clips:
        stills = project.sources.stills(clip)
        frames = {(still.name, still.fingerprint): index for index, still in enumerate(stills)}
        for folder, part in parts.items():
            if part < frames.keys():
                for key in part:
                    if not project.sources.at((folder / key[0]).resolve()):
                        found.setdefault(folder / key[0], (clip.id, frames[key]))
    return found
