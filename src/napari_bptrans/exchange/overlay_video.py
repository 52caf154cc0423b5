"""A clip with its polyps outlined."""

from fractions import Fraction
from pathlib import Path

import av

from napari_bptrans.errors import ProjectError
from napari_bptrans.exchange.destination import destination
from napari_bptrans.masks.codec import decode_mask
from napari_bptrans.masks.overlay import outlined
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.records import SourceRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.source_stack import SourceStack

_TICK = Fraction(1, 90_000)
_RATE = 25  # For a stack, which has no clock.


def find_clip(project: ProjectStore, name: str) -> SourceRecord:
    """A clip by its file's path, its name in the project, or its stem."""
    by_path = project.sources.at(Path(name).resolve())
    found = [s for s in ([by_path] if by_path else project.sources.named(name)) if not s.is_still]
    if len(found) != 1:
        problem = "several clips" if found else "no clip"
        raise ProjectError(
            f"The project has {problem} named {name}. Give the path of a video that it holds."
        )
    return found[0]


def write_overlay(
    project: ProjectStore, source: SourceRecord, out: Path, *, overwrite: bool
) -> Job[str]:
    """An H.264 MP4 with the source's own frames and timing."""
    with (
        destination(project, out, overwrite=overwrite) as draft,
        project.sources.open(source) as frames,
        av.open(str(draft), "w", format="mp4") as video,
    ):
        stream = video.add_stream("libx264", _RATE, {"preset": "veryfast", "crf": "20"})
        # H.264 takes only even sides.
        codec = stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in (source.width, source.height))
        stream.time_base = codec.time_base = _TICK
        records = SourceStack(project, [source]).records(range(source.frames))
        for index, record in enumerate(records):
            picture = frames[index]
            if record.answer and record.has_polyp:
                picture = outlined(picture, decode_mask(record.answer.mask))
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts = round((frames.seconds(index) or index / _RATE) / _TICK)
            frame.time_base = _TICK
            video.mux(stream.encode(frame))
            yield Progress(f"Drawing {source.name}", index + 1, source.frames)
        video.mux(stream.encode())
    return f"The overlay video is {out}."
