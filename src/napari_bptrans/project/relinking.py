"""Points a source at another file, or takes it out of the project."""

from dataclasses import replace
from pathlib import Path

from napari_bptrans import paths
from napari_bptrans.errors import ProjectError, SourceError, UnknownSourceError
from napari_bptrans.progress import Job, Progress, count
from napari_bptrans.project.adding import FoundFile, add_inputs, identify, read_draft
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.sources.files import find_inputs
from napari_bptrans.sources.fingerprint import fingerprint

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


def remove_sources(project: ProjectStore, name: str, *, confirmed: bool) -> str:
    """The source's own files stay where they are. Returns what was done, in words."""
    with project.transaction():
        sources = find_sources(project, name)
        reviewed = sum(project.reviews.reviewed_frames(source.id) for source in sources)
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
    if paths.is_dir(path):
        return (yield from _relink_folder(project, name, sources, path))
    if len(sources) > 1:
        raise ProjectError(f"{name} is {len(sources):,} stills. Give the folder that holds them.")
    (source,), (item,) = sources, find_inputs(path)
    file, known = identify(project, item)
    if known and known.id != source.id:
        raise ProjectError(
            f"{path} is already in the project, as {known.unique_name}. Segment it to take over "
            "the reviews of a missing copy, or remove one of the two."
        )
    moved = file.as_home_of(source)
    if file.path == source.path:
        moved = replace(moved, name=source.name, collection=source.collection)
    if file.fingerprint == source.fingerprint:
        project.sources.update([moved])
        return f"{name} is now {file.path}, with all of its masks."
    draft, times = yield from read_draft(file)
    with project.transaction():
        _check_reviews_fit(project, source, file)
        project.frames.forget_predictions(source.id, range(source.frames))
        draft = replace(draft, name=moved.name, collection=moved.collection)
        if project.reviews.reviewed_frames(source.id):
            project.sources.update([replace(draft, id=source.id)])
            project.sources.set_times(source.id, times)
        else:
            project.sources.remove(source.id)
            project.sources.add(draft, times)
    return f"{name} is now {file.path}. Its content is new, so segment it again."


def _check_reviews_fit(project: ProjectStore, source: SourceRecord, file: FoundFile) -> None:
    """They do if there are none, or if the file has only grown behind them."""
    if not (reviewed := project.reviews.reviewed_frames(source.id)):
        return
    has_grown = (
        not source.is_still and fingerprint(file.path, size=source.size) == source.fingerprint
    )
    last = project.reviews.last_reviewed_frame(source.id) or 0
    if not has_grown or last >= source.frames - _REORDERED_FRAMES:
        raise ProjectError(
            f"{file.path} is not the file that {source.unique_name} was reviewed on, so its "
            f"{count(reviewed, 'reviewed frame')} may not fit. Give the original file, or start "
            f'again with: bptrans sources PROJECT --remove "{source.unique_name}"'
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
