"""Chooses the reader for a file or a folder."""

from pathlib import Path

from napari_bptrans.errors import SourceError
from napari_bptrans.progress import Job, finish
from napari_bptrans.sources.files import STILL_SUFFIXES, TIFF_SUFFIXES, VIDEO_SUFFIXES, find_inputs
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
    if not path.is_dir():
        return open_file(path)
    files = [item.path for item in find_inputs(path)]
    counts = []
    for file in files:
        with open_file(file) as frames:
            counts.append(len(frames))
    return Joined(path, counts, lambda number: open_file(files[number]))


def open_file(path: Path) -> Frames:
    return finish(open_job(path))


def open_job(path: Path) -> Job[Frames]:
    """Open one file, reporting on a video's index if that has yet to be made."""
    if not path.is_file():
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
