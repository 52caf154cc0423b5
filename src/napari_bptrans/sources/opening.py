"""Chooses the reader for a file or a folder."""

from pathlib import Path

from napari_bptrans import paths
from napari_bptrans.errors import SourceError
from napari_bptrans.progress import Job, Progress, finish
from napari_bptrans.sources.files import (
    STILL_SUFFIXES,
    TIFF_SUFFIXES,
    VIDEO_SUFFIXES,
    Input,
    collecting,
    find_inputs,
)
from napari_bptrans.sources.frames import Frames, Still
from napari_bptrans.sources.joined import Joined


def open_frames(path: str | Path) -> Frames:
    """Open a video, an image, a TIFF stack, a DICOM file or a folder of them, lazily.

    Returns
    -------
    Frames
        ``len(frames)`` frames, each an H x W x 3 uint8 RGB array. A folder's files follow one
        another in natural order.

    Raises
    ------
    BPTransError
        If the path holds nothing that can be read.
    """
    path = Path(path).expanduser()
    if not paths.is_dir(path):
        return open_file(path)
    joined, _ = finish(join_inputs(path, find_inputs(path)))
    return joined


def join_inputs(
    path: Path, inputs: list[Input], problems: list[str] | None = None
) -> Job[tuple[Joined, dict[Input, tuple[int, int]]]]:
    """Files as one sequence, and each one's frame shape. ``problems`` collects those left out."""
    counts, shapes = {}, {}
    for done, item in enumerate(inputs):
        yield Progress("Reading files", done, len(inputs))
        with collecting(problems), (yield from open_job(item.path)) as frames:
            shapes[item], counts[item] = frames.frame_shape(), len(frames)
    parts = list(counts)
    return Joined(path, list(counts.values()), lambda part: open_file(parts[part].path)), shapes


def open_file(path: Path) -> Frames:
    return finish(open_job(path))


def open_job(path: Path) -> Job[Frames]:
    """Open one file, reporting on a video's index if that has yet to be made."""
    if not paths.is_file(path):
        raise SourceError(f"{path} does not exist. Check the path.")
    # The readers' libraries are slow to import, and a machine that only trains may lack them.
    suffix = path.suffix.lower()
    if suffix in TIFF_SUFFIXES:
        from napari_bptrans.sources.tiff import TiffStack

        return TiffStack(path)
    if suffix in STILL_SUFFIXES:
        return Still(path)
    if suffix in VIDEO_SUFFIXES:
        from napari_bptrans.sources.video import open_video

        return (yield from open_video(path, lambda: path.open("rb")))
    from napari_bptrans.sources.dicom import open_dicom

    return (yield from open_dicom(path))
