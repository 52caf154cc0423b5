"""Points a source at another file, or takes it out of the project."""

from dataclasses import replace
from pathlib import Path

from napari_bptrans import paths
from napari_bptrans.errors import ProjectError, SourceError, UnknownSourceError
from napari_bptrans.progress import Job, Progress, count
from napari_bptrans.project.adding import FoundFile, add_inputs, identify, read_draft
from napari_bptrans.project.clip_folders import clip_input
from napari_bptrans.project.records import FrameId
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.sources.files import STILL_SUFFIXES, Input, find_inputs
from napari_bptrans.sources.fingerprint import fingerprint
from napari_bptrans.sources.still_clip import clip_fingerprint, index_stills

# The frames at the end of a half-copied video may change places once the rest arrives.
_REORDERED_FRAMES = 16


class HasReviewsError(ProjectError):
    """Removing a source would take a person's work with it, and that was not confirmed."""

    def __init__(self, name: str, frames: int) -> None:
        super().__init__(
            f"{name} has {count(frames, 'reviewed frame')}, so it was not removed. To remove it "
            "all the same, after a backup, add --yes, or with_reviews=True in Python."
        )
        self.frames = frames


def find_sources(project: ProjectStore, name: str) -> list[SourceRecord]:
    """A clip or a folder of stills by the name that ``status`` shows, or one still by its own."""
    for first, stack_name in project.sources.stack_names().items():
        if stack_name == name:
            return project.sources.stacked_with(project.sources[first])
    found = project.sources.named(name)[:1]
    if not found and name and (source := project.sources.at(Path(name).resolve())):
        found = [source]
    if not found:
        raise UnknownSourceError(
            f"{project.folder} has no source named {name!r}. 'bptrans sources' lists them."
        )
    return found


def _reviewed_frames(project: ProjectStore, source: SourceRecord) -> int:
    """Those with a person's work, or if there are none, those of the lesions that have some."""
    frames = project.reviews.reviewed_frames(source.id)
    return frames or len(project.sources.reviewed_lesion_frames(source.id))


def remove_sources(project: ProjectStore, name: str, *, confirmed: bool) -> str:
    """The source's own files stay where they are. Returns what was done, in words."""
    with project.transaction():
        sources = find_sources(project, name)
        reviewed = sum(_reviewed_frames(project, source) for source in sources)
        if reviewed and not confirmed:
            raise HasReviewsError(name, reviewed)
        backup = project.back_up("before-removal") if reviewed else None
        for source in sources:
            project.sources.remove(source.id)
    said = f"Removed {name} from the project. No file of yours was deleted."
    if backup:
        said += f" Its {count(reviewed, 'reviewed frame')} can still be found in {backup}."
    return said


def relink(project: ProjectStore, name: str, path: Path) -> Job[str]:
    """Returns what was done, in words. Reviews never end up on other pixels."""
    sources = find_sources(project, name)
    source = sources[0]
    if source.frame_rate is not None:
        item = yield from _find_clip_folder(source, source.frame_rate, path)
    elif paths.is_dir(path):
        return (yield from _relink_folder(project, name, sources, path))
    elif len(sources) > 1:
        raise ProjectError(f"{name} is {len(sources):,} stills. Give the folder that holds them.")
    else:
        (item,) = find_inputs(path)
    file, known = yield from identify(project, item)
    if known and known.id != source.id:
        raise ProjectError(
            f"{path} is already in the project, as {known.unique_name}. Segment it to take over "
            "the reviews of a missing copy, or remove one of the two."
        )
    moved = file.as_home_of(source)
    if file.path == source.path:
        moved = replace(moved, name=source.name, collection=source.collection)
    if file.fingerprint == source.fingerprint:
        with project.transaction():
            project.sources.update([moved])
            if file.stills:
                project.sources.set_stills(source.id, file.stills)
        return f"{name} is now {file.path}, with all of its masks."
    draft, times = yield from read_draft(file)
    with project.transaction():
        _check_reviews_fit(project, source, file)
        project.frames.forget_predictions(source.id, range(source.frames))
        draft = replace(draft, name=moved.name, collection=moved.collection)
        if _reviewed_frames(project, source):
            project.sources.update([replace(draft, id=source.id)])
            project.sources.set_times(source.id, times)
            if file.stills:
                project.sources.set_stills(source.id, file.stills)
        else:
            project.sources.remove(source.id)
            project.sources.add(draft, times, file.stills)
    return f"{name} is now {file.path}. Its content is new, so segment it again."


def _find_clip_folder(source: SourceRecord, rate: float, path: Path) -> Job[Input]:
    """The folder under a path that has a clip's content, or else the stills directly in it."""
    folders: dict[Path, Input] = {}
    if paths.is_dir(path):
        for item in find_inputs(path):
            if item.path.suffix.lower() in STILL_SUFFIXES:
                folders.setdefault(item.path.parent, clip_input(item, rate))
    for folder, item in folders.items():
        if clip_fingerprint((yield from index_stills(folder))) == source.fingerprint:
            return item
    if path not in folders:
        raise SourceError(
            f"{path} is not a folder with the stills of {source.unique_name}. Give that folder."
        )
    return folders[path]


def _check_reviews_fit(project: ProjectStore, source: SourceRecord, file: FoundFile) -> None:
    """They do if there are none, if a file has only grown, or if each has its still in place."""
    if not (reviewed := _reviewed_frames(project, source)):
        return
    start_again = f'start again with: bptrans sources PROJECT --remove "{source.unique_name}"'
    of_lesions = project.sources.reviewed_lesion_frames(source.id)
    if source.is_folder:
        now = [still.fingerprint for still in file.stills]
        for index, still in enumerate(project.sources.stills(source)):
            if index < len(now) and now[index] == still.fingerprint:
                continue
            if index in of_lesions or project.reviews.history(FrameId(source.id, index)):
                raise ProjectError(
                    f"{source.title(index)} was reviewed on {still.name}, which is not that frame "
                    f"of {file.path}: it has changed, or a still up to it was added or removed. "
                    f"Put the stills back as they were, or {start_again}"
                )
        return
    has_grown = (
        not source.is_still and fingerprint(file.path, size=source.size) == source.fingerprint
    )
    last = max([project.reviews.last_reviewed_frame(source.id) or 0, *of_lesions])
    if not has_grown or last >= source.frames - _REORDERED_FRAMES:
        raise ProjectError(
            f"{file.path} is not the file that {source.unique_name} was reviewed on, so its "
            f"{count(reviewed, 'reviewed frame')} may not fit. Give the original file, or "
            f"{start_again}"
        )


def _relink_folder(
    project: ProjectStore, name: str, sources: list[SourceRecord], folder: Path
) -> Job[str]:
    wanted, matching = {source.fingerprint for source in sources}, []
    inputs = find_inputs(folder)
    for done, item in enumerate(inputs):
        yield Progress("Comparing files", done, len(inputs))
        if fingerprint(item.path) in wanted:
            matching.append(item)
    if not matching:
        raise SourceError(f"No file in {folder} has the content of {name}. Check the path.")
    added = yield from add_inputs(project, matching)
    return (
        f"Found {len(added.sources):,} of the {count(len(sources), 'file')} of {name} in {folder}."
    )
