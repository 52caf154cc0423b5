"""A project's corrected and accepted frames, made ready to learn from."""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
from PIL import Image

from napari_bptrans.errors import TrainingError
from napari_bptrans.masks.appearance import appearance_of
from napari_bptrans.masks.codec import decode_mask
from napari_bptrans.masks.view import field_of_view
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.records import BY_HAND, CONFIRMED, IMPORTED, FrameId
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.training.data.examples import InMemoryExample

MAX_FRAMES = 600  # More than a few minutes can use; it also bounds the memory.
_SIDE = 640


@dataclass(frozen=True, eq=False)
class ReviewedFrame(InMemoryExample):
    """A reviewed frame. ``by_model`` says that its mask is a prediction, accepted untouched."""

    source: SourceRecord
    frame: int
    seconds: float
    by_model: bool
    descriptor: bytes

    @property
    def name(self) -> str:
        return self.source.title(self.frame)

    @property
    def identity(self) -> str:
        """Names the frame by content, since a file's name may be a patient's."""
        return f"{self.source.fingerprint[:12]}:{self.frame}"

    @property
    def group(self) -> str:
        """A clip with all its copies, or a subfolder of stills."""
        if self.source.is_still:
            return str(PurePosixPath(self.source.collection, self.source.name).parent)
        return self.source.fingerprint


def choose_frames(project: ProjectStore) -> tuple[list[tuple[FrameId, bool]], int]:
    """The frames to use, each with whether it holds a polyp, and how many are out of reach.

    Past the limit, each source's polyp frames and empty frames get a fair, evenly spread share.
    """
    strata = defaultdict(list)
    for frame_id, has_polyp in project.frames.confirmed():
        strata[frame_id.source, has_polyp].append(frame_id)
    ranked, absent = [], 0
    for (source, has_polyp), frame_ids in strata.items():
        if not project.sources.is_available(project.sources[source]):
            absent += len(frame_ids)
            continue
        count = min(len(frame_ids), MAX_FRAMES)
        spread = np.linspace(0, len(frame_ids) - 1, count).round().astype(int)
        random = np.random.default_rng(source)
        ranks = (random.permutation(count) + random.random()) * (1 if has_polyp else 2)
        ranked += [(rank, frame_ids[i], has_polyp) for rank, i in zip(ranks, spread, strict=True)]
    return sorted(entry[1:] for entry in sorted(ranked)[:MAX_FRAMES]), absent


def check_enough(chosen: list[tuple[FrameId, bool]], absent: int) -> None:
    lost = ""
    if absent:
        lost = f" The files or layers of {absent:,} more are missing; open them again."
    if len(chosen) < 2:
        found = "There is only one reviewed frame" if chosen else "There are no reviewed frames"
        raise TrainingError(f"{found} to learn from. Correct or accept a few dozen first.{lost}")
    if not any(has_polyp for _, has_polyp in chosen):
        raise TrainingError(
            "No reviewed frame holds a polyp, and such frames alone would teach the model to draw "
            f"nothing. Correct or accept some frames with a polyp too.{lost}"
        )


def read_reviewed_frames(
    project: ProjectStore, frame_ids: list[FrameId]
) -> Job[list[ReviewedFrame]]:
    """Decode each frame once, in file order, since seeking in a video is slow."""
    reviewed: list[ReviewedFrame] = []
    for number, group in itertools.groupby(frame_ids, lambda frame_id: frame_id.source):
        source = project.sources[number]
        times = project.sources.times(source)
        with project.sources.open(source) as frames:
            for _, index in group:
                yield Progress("Reading reviewed frames", len(reviewed), len(frame_ids))
                record = project.frames.record(FrameId(number, index))
                if record.state not in CONFIRMED:  # Undone a moment ago.
                    continue
                image, mask = _shrink(frames[index], decode_mask(record.mask))
                descriptor = appearance_of(image, field_of_view(image)).descriptor
                by_model = record.origin not in (BY_HAND, IMPORTED)
                reviewed.append(
                    ReviewedFrame(image, mask, source, index, times[index], by_model, descriptor)
                )
    return reviewed


def _shrink(frame: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    image = Image.fromarray(frame)
    image.thumbnail((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    soft = Image.fromarray((mask > 0) * np.uint8(255)).resize(image.size, Image.Resampling.BILINEAR)
    return np.asarray(image), np.asarray(soft) > 127
