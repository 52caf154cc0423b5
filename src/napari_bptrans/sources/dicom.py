"""DICOM stills, multi-frame files and encapsulated video. No patient tag is ever read out."""

import bisect
import io
import itertools
import struct
from pathlib import Path
from typing import IO, Any

import numpy as np
import pydicom
from pydicom import encaps, pixels, uid
from pydicom.misc import is_dicom

from napari_bptrans import paths
from napari_bptrans.errors import SourceError
from napari_bptrans.progress import Job
from napari_bptrans.sources.frames import Frames
from napari_bptrans.sources.pixels import check_size
from napari_bptrans.sources.stills import decoding
from napari_bptrans.sources.video import open_video

_LAYOUT_TAGS = ("Rows", "Columns", "NumberOfFrames", "FrameTime")
_VALUE_TAGS = ("BitsStored", "PhotometricInterpretation")


def _header(file: IO[bytes] | Path) -> pydicom.FileDataset:
    return pydicom.dcmread(
        file, stop_before_pixels=True, specific_tags=[*_LAYOUT_TAGS, *_VALUE_TAGS]
    )


def holds_images(path: Path) -> bool:
    """False for what is plainly no image: other files, and DICOM directories and reports."""
    try:
        if not (paths.is_file(path) and is_dicom(path)):
            return path.suffix.lower() == ".dcm"
        header = _header(path)
    except Exception:  # Opening it will say what is wrong.
        return True
    kind = header.file_meta.get("MediaStorageSOPClassUID")
    return "Rows" in header or kind is None or "Image Storage" in kind.name


def open_dicom(path: Path) -> Job[Frames]:
    with decoding(path), path.open("rb") as file:
        if not is_dicom(path):
            raise SourceError(
                f"{path} is not a video, an image or a DICOM file that can be read. "
                "Convert it to MP4 or PNG."
            )
        header = _header(file)
        if "Rows" not in header:
            raise SourceError(f"{path} is a DICOM file with no image in it. Choose another file.")
        if header.file_meta.TransferSyntaxUID not in uid.MPEGTransferSyntaxes:
            return DicomFrames(path, header)
        file.seek(12, io.SEEK_CUR)  # Past the pixel data's tag, type and length.
        encaps.parse_basic_offsets(file)
        spans = []
        for offset in encaps.parse_fragments(file)[1]:
            file.seek(offset + 4)
            spans.append((offset + 8, struct.unpack("<L", file.read(4))[0]))
    return (yield from open_video(path, lambda: io.BufferedReader(_Fragments(path, spans))))


class DicomFrames(Frames):
    """Frames that pydicom decodes. It converts YBR to RGB itself."""

    def __init__(self, path: Path, header: pydicom.Dataset) -> None:
        super().__init__(path)
        self._header = header
        self._count = int(header.get("NumberOfFrames") or 1)
        self.is_still = self._count == 1
        check_size(path, header.Rows, header.Columns, self._count)

    def __len__(self) -> int:
        return self._count

    def frame_shape(self) -> tuple[int, int]:
        return self._header.Rows, self._header.Columns

    def seconds(self, index: int) -> float | None:
        milliseconds = self._header.get("FrameTime")
        return index * float(milliseconds) / 1000 if milliseconds else None

    def _read(self, index: int) -> np.ndarray:
        image_tags = pydicom.Dataset()
        frame = pixels.pixel_array(self.path, index=index, ds_out=image_tags)
        if self._header.PhotometricInterpretation == "PALETTE COLOR":
            return pixels.apply_color_lut(frame, image_tags)
        if self._header.PhotometricInterpretation == "MONOCHROME1":
            return 2**self._header.BitsStored - 1 - frame
        return frame


class _Fragments(io.RawIOBase):
    """Stretches of a file, each an offset and a length, read as one seekable stream."""

    def __init__(self, path: Path, spans: list[tuple[int, int]]) -> None:
        self._file = path.open("rb")
        self._spans = spans
        self._starts = [0, *itertools.accumulate(length for _, length in spans)]
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._starts[-1]}
        self._position = max(origins[whence] + offset, 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        number = bisect.bisect_right(self._starts, self._position) - 1
        if number == len(self._spans):
            return 0
        self._file.seek(self._spans[number][0] + self._position - self._starts[number])
        count = self._file.readinto(memoryview(buffer)[: self._starts[number + 1] - self._position])
        self._position += count
        return count

    def close(self) -> None:
        self._file.close()
        super().close()
