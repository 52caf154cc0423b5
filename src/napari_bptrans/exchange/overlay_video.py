"""A clip with its polyps outlined."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from napari_bptrans.errors import ProjectError, SourceError
from napari_bptrans.exchange.destination.drafts import draft_file
from napari_bptrans.exchange.written_file import WrittenFile
from napari_bptrans.masks.codec import decode_mask
from napari_bptrans.masks.overlay import outlined
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.source_table import NOMINAL_RATE
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.lesion_linking import update_lesions
from napari_bptrans.sources.own_files import OVERLAY_COMMENT

_TICK = Fraction(1, 90_000)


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
) -> Job[WrittenFile]:
    """An H.264 MP4 with the source's own frames and timing."""
    yield from update_lesions(project, [source.id])
    with draft_file(project, out, overwrite=overwrite) as draft:
        failures = yield from _encode(project, source, draft.path)
        draft.commit()
    return WrittenFile("overlay video", str(out), failures)


def _encode(project: ProjectStore, source: SourceRecord, path: Path) -> Job[list[str]]:
    failures = []
    with project.sources.open(source) as frames, av.open(str(path), "w", format="mp4") as video:
        video.metadata["comment"] = OVERLAY_COMMENT
        stream = video.add_stream("libx264", NOMINAL_RATE, {"preset": "veryfast", "crf": "20"})
        # H.264 takes only even sides.
        codec = stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in (source.width, source.height))
        stream.time_base = codec.time_base = _TICK
        records = project.frames.every_record(source.id, range(source.frames))
        for index, record in enumerate(records):
            try:
                picture = frames[index]
                if record.has_polyp:
                    picture = outlined(picture, decode_mask(record.mask))
            except (SourceError, ProjectError) as error:
                # Without its outline, the frame would pass for one with no polyp.
                picture = np.zeros((source.height, source.width, 3), np.uint8)
                failures.append(f"{source.title(index)} is black in the overlay. {error}")
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts = round((frames.seconds(index) or index / NOMINAL_RATE) / _TICK)
            frame.time_base = _TICK
            video.mux(stream.encode(frame))
            yield Progress(f"Drawing {source.name}", index + 1, source.frames)
        video.mux(stream.encode())
    return failures
