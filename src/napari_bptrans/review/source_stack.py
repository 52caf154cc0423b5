"""Sources one after another, as one image layer shows them."""

import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from napari_bptrans.masks.codec import decode_mask
from napari_bptrans.masks.overlay import thumbnail
from napari_bptrans.project.frame_table import FRAME_STATUS
from napari_bptrans.project.records import FrameId, FrameRecord, State
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.episodes import Episode, find_episodes
from napari_bptrans.sources.joined import Joined


def mask_with_rejected(record: FrameRecord) -> bytes:
    """The mask in force, or the model's own where a person has taken its polyps away."""
    if record.prediction and (record.state == State.PREDICTED or not record.has_polyp):
        return record.checked(record.prediction.mask)
    return record.mask


def clock(seconds: float) -> str:
    """``12:04``, or ``1:02:04`` past an hour."""
    minutes, rest = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02d}:{rest:02d}" if hours else f"{minutes}:{rest:02d}"


class SourceStack:
    """Maps an *index* along the layer to a frame of the project, and follows the store.

    Attributes
    ----------
    stamp
        How far `frame_status` has followed the store.
    revision
        It rises when one of its own frames changes, or a person does anything.
    shape
        The height and width that hold every frame.
    """

    def __init__(self, project: ProjectStore, sources: Sequence[SourceRecord]) -> None:
        self.project = project
        self.sources = sources
        self.shape = max(s.height for s in sources), max(s.width for s in sources)
        self.frames = self.reader()
        self.stamp = -1
        self.revision = self._last_action = 0
        self._start_of = {
            s.id: start for s, start in zip(sources, self.frames.starts, strict=False)
        }
        self._refreshing = threading.Lock()

    @cached_property
    def frame_status(self) -> np.ndarray:
        """A `FRAME_STATUS` row for every index; `refresh` brings it up to date."""
        status = np.zeros(len(self), FRAME_STATUS)
        self.stamp = self.project.frames.stamp()
        self._last_action = self.project.reviews.last_action()
        frames = self.project.frames
        for collection in {source.collection for source in self.sources if source.is_still}:
            self._take(status, frames.collection_status(collection))
        for source in self.sources:
            if not source.is_still:
                self._take(status, frames.frame_status(source.id))
        return status

    @cached_property
    def times(self) -> np.ndarray:
        """For every index, the seconds since the start of its own source."""
        return np.concatenate(
            [np.zeros(1) if s.is_still else self.project.sources.times(s) for s in self.sources]
        )

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def name(self) -> str:
        first = self.sources[0]
        return first.collection if first.is_still and len(self) > 1 else first.name

    def copy(self) -> SourceStack:
        return SourceStack(self.project, self.sources)

    def reader(self) -> Joined:
        """A reader of its own, for a thread that should not make the viewer's seek."""
        counts = [source.frames for source in self.sources]
        name = Path(self.sources[0].name)
        return Joined(name, counts, lambda part: self.project.sources.open(self.sources[part]))

    def source(self, index: int) -> SourceRecord:
        return self.sources[self.frames.locate(index)[0]]

    def key(self, index: int) -> FrameId:
        part, frame = self.frames.locate(index)
        return FrameId(self.sources[part].id, frame)

    def index(self, key: FrameId) -> int | None:
        start = self._start_of.get(key.source)
        return None if start is None else start + key.frame

    def spans(self, indices: range) -> Iterator[tuple[int, range]]:
        """The id of each source that a run of indices touches, with its own frames in that run."""
        first, last = (self.frames.locate(index)[0] for index in (indices[0], indices[-1]))
        for source in self.sources[first : last + 1]:
            start = self._start_of[source.id]
            stop = min(indices.stop - start, source.frames)
            yield source.id, range(max(indices.start - start, 0), stop)

    def records(self, indices: range) -> Iterator[FrameRecord]:
        """One for every index, unseen frames too."""
        for source, frames in self.spans(indices):
            yield from self.project.frames.every_record(source, frames)

    def clock(self, index: int) -> str:
        return clock(self.times[index])

    def place(self, index: int) -> str:
        """A still's name, or a frame's number and time."""
        source = self.source(index)
        if source.is_still:
            return source.name
        return f"Frame {self.key(index).frame:,} at {self.clock(index)}"

    def episodes(self) -> list[Episode]:
        return find_episodes(self.frame_status, np.arange(len(self)), self.times)

    def title(self, episode: Episode) -> str:
        source, (_, first) = self.source(episode.first), self.key(episode.first)
        if source.is_still:
            return source.name
        last = first + episode.last - episode.first
        return f"Frame {first:,}" if first == last else f"Frames {first:,} to {last:,}"

    def thumbnail(self, index: int, side: int) -> np.ndarray:
        """A small picture with all outlines, those of rejected polyps too."""
        record = self.project.frames.record(self.key(index))
        return thumbnail(self.frames[index], decode_mask(mask_with_rejected(record)), side)

    def refresh(self) -> list[int]:
        """Take in what anyone has written since the last call. Returns the changed indices."""
        with self._refreshing:
            status, stamp = self.frame_status, self.project.frames.stamp()
            if stamp == self.stamp:
                return []
            changed = self._take(status, self.project.frames.changed_since(self.stamp))
            last_action = self.project.reviews.last_action()
            if changed or last_action != self._last_action:
                self.revision += 1
            self.stamp, self._last_action = stamp, last_action
            return changed

    def _take(self, status: np.ndarray, rows: np.ndarray) -> list[int]:
        starts = np.array([self._start_of.get(s, -1) for s in rows["source"].tolist()], int)
        indices = starts + rows["frame"]
        is_ours = (starts >= 0) & (indices < len(status))  # A relinked video may have grown.
        status[indices[is_ours]] = rows[is_ours]
        return indices[is_ours].tolist()
