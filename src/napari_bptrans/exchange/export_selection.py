"""Which frames an export holds, and which of them could not be read."""

from collections import Counter, defaultdict
from collections.abc import Generator, Sequence
from contextlib import nullcontext

from napari_bptrans.errors import ProjectError, SourceError
from napari_bptrans.exchange.exported_frame import ExportedFrame, subject
from napari_bptrans.exchange.names import exported_stills
from napari_bptrans.exchange.settings import ExportSettings, Format
from napari_bptrans.masks.codec import relabel_mask
from napari_bptrans.project.lesion_table import ACCEPTED
from napari_bptrans.project.records import CONFIRMED, FrameRecord, State
from napari_bptrans.project.sighting_table import GONE
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.lesions import LesionRecord, stored_lesions
from napari_bptrans.sources.frames import Frames
from napari_bptrans.splitting import validation_groups

_TIMED_FORMATS = (Format.COCO, Format.CSV)


class ExportSelection:
    """Counts the frames at once, and reads them when asked. One bad source stops no other.

    Attributes
    ----------
    untimed
        The missing videos whose times the project does not have.
    """

    def __init__(
        self, project: ProjectStore, settings: ExportSettings, only: Sequence[SourceRecord]
    ) -> None:
        self._project = project
        self._settings = settings
        self._states = list(CONFIRMED)
        if not settings.reviewed_only:
            self._states += [State.PREDICTED, State.PROPAGATED]
        chosen = {source.id for source in only}
        self._counts = [row for row in self._count(self._states) if not chosen or row[0] in chosen]
        marked = project.reviewed.to_correct()
        self.to_correct = sum(n for source, n in marked.items() if not chosen or source in chosen)
        if settings.confirmed_only:
            self._counts = self._confirmed_counts()
        if not self._counts and (chosen or settings.polyps_only or settings.every > 1):
            raise ProjectError(
                f"None of the frames that were asked for has a result in {project.folder}. "
                "Segment or review them first, or ask for more."
            )
        if not self._counts:
            kind, step = "labelled", "Segment"
            if settings.reviewed_only or settings.confirmed_only:
                kind, step = "reviewed", "Accept"
            raise ProjectError(
                f"{project.folder} has no {kind} frames to export. {step} some first."
            )
        self._validation = self._validation_contents()
        self.total: int = sum(frames for _, frames, _ in self._counts)
        self.exported = 0
        self.left_out = 0
        self._left_out_subjects: set[str] = set()
        self.untimed: list[str] = []
        self.failures: list[str] = []

    def _count(self, states: Sequence[State]) -> list[tuple[int, int, bytes]]:
        polyps_only, every = self._settings.polyps_only, self._settings.every
        return self._project.frames.counts(states, polyps_only=polyps_only, every=every).tolist()

    def _is_wanted(self, record: FrameRecord) -> bool:
        if record.state not in self._states or record.is_to_correct:
            return False
        is_thinned_out = record.key.frame % self._settings.every > 0
        return not is_thinned_out and (record.has_polyp or not self._settings.polyps_only)

    def _confirmed_counts(self) -> list[tuple[int, int, bytes]]:
        reviewed = {row[0]: row[1] for row in self._count(CONFIRMED)}
        counts = []
        for number, _, content in self._counts:
            unreviewed = {
                sighting.frame
                for lesion in stored_lesions(self._project, self._project.sources[number])
                for sighting in lesion.sightings
                if lesion.state == ACCEPTED and sighting.label != GONE
                if sighting.state in self._states and sighting.state not in CONFIRMED
                if sighting.frame % self._settings.every == 0
            }
            if frames := reviewed.get(number, 0) + len(unreviewed):
                counts.append((number, frames, content))
        return counts

    def _validation_contents(self) -> set[str]:
        """Sources are grouped by content, so that copies stay together."""
        sizes: Counter[str] = Counter()
        for _, frames, content in self._counts:
            sizes[content.decode()] += frames
        if self._settings.validation_share and len(sizes) < 2:
            raise ProjectError(
                "A split by source needs two sources or more. Export without a split."
            )
        return validation_groups(sizes, self._settings.validation_share)

    def frames(self) -> Generator[ExportedFrame]:
        for number, count, content in self._counts:
            source, split = self._project.sources[number], ""
            if self._validation:
                split = "val" if content.decode() in self._validation else "train"
            try:
                reader = self._open(source)
            except SourceError as error:
                self.failures.append(f"{source.unique_name} is left out. {error}")
                self.left_out += count
                self._left_out_subjects.add(subject(source))
                continue
            with reader if reader is not None else nullcontext():
                yield from self._frames_of(source, split, reader)

    def _open(self, source: SourceRecord) -> Frames | None:
        """Masks alone need no file, but must not be handed over for one that has changed."""
        if self._settings.with_frames:
            return self._project.sources.open(source)
        wants_times = self._settings.format in _TIMED_FORMATS and not source.is_still
        if wants_times and not self._project.sources.has_times(source.id):
            if self._project.sources.is_available(source):
                return self._project.sources.open(source)
            if source.path:
                self.untimed.append(source.unique_name)
        source.check_unchanged()
        return None

    def _frames_of(
        self, source: SourceRecord, split: str, reader: Frames | None
    ) -> Generator[ExportedFrame]:
        stills = exported_stills(self._project.sources.stills(source))
        times = None
        if self._project.sources.has_times(source.id):
            times = self._project.sources.times(source)
        by_frame: dict[int, dict[int, LesionRecord]] = defaultdict(dict)
        for lesion in stored_lesions(self._project, source):
            for sighting in lesion.sightings:
                if sighting.label != GONE:
                    by_frame[sighting.frame][sighting.label] = lesion
        for record in self._project.frames.records(source.id):
            if not self._is_wanted(record):
                continue
            lesions, unconfirmed = by_frame.get(record.key.frame, {}), []
            if self._settings.confirmed_only and record.state not in CONFIRMED:
                unconfirmed = [label for label in lesions if lesions[label].state != ACCEPTED]
                if len(unconfirmed) == len(lesions):
                    continue
            index, seconds, pixels = record.key.frame, None, None
            try:
                mask = record.mask
                if unconfirmed:
                    mask = relabel_mask(mask, dict.fromkeys(unconfirmed, 0))
                if times is not None:
                    seconds = float(times[index])
                elif reader is not None:  # A project of format 1 has no times of its own.
                    seconds = reader.seconds(index)
                if reader is not None and self._settings.with_frames:
                    pixels = reader[index]
            except (SourceError, ProjectError) as error:
                self.failures.append(f"{source.title(index)} is left out. {error}")
                self.left_out += 1
                self._left_out_subjects.add(subject(source, index))
                continue
            self.exported += 1
            still = stills[index] if stills else None
            yield ExportedFrame(source, record, mask, split, seconds, pixels, lesions, still)

    def is_left_out(self, file_subject: str) -> bool:
        """Whether a file would have been written, but for a failure."""
        of_source = file_subject.partition(":")[0]
        return file_subject in self._left_out_subjects or of_source in self._left_out_subjects
