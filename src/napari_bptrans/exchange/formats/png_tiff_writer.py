"""Masks as pictures: a PNG for each frame, or a TIFF stack for each source."""

import csv
import functools
import io
import itertools
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from napari_bptrans.exchange.exported_frame import ExportedFrame, ExportedFrames, with_parent
from napari_bptrans.exchange.settings import ExportSettings
from napari_bptrans.masks.codec import decode_mask, empty_mask
from napari_bptrans.progress import Steps
from napari_bptrans.sources.mask_files import LABELS_NOTE

_BIGTIFF_PAGES = 100_000  # More masks than this may pass the 4 GB of a plain TIFF.


def _values(mask: bytes, label_values: bool) -> np.ndarray:
    labels = decode_mask(mask)
    return labels if label_values else (labels > 0) * np.uint8(255)


def _mask_folder(root: Path, frame: ExportedFrame, settings: ExportSettings) -> Path:
    return root / frame.split / ("masks" if settings.with_frames else "")


@functools.lru_cache(maxsize=2)  # Most frames of a procedure have the same, empty, mask.
def _png(mask: bytes, label_values: bool) -> bytes:
    file, notes = io.BytesIO(), PngInfo()
    if label_values:
        notes.add_text(*LABELS_NOTE)
    image = Image.fromarray(_values(mask, label_values))
    image.save(file, "PNG", compress_type=zlib.Z_RLE, pnginfo=notes)
    return file.getvalue()


def write_png(frames: ExportedFrames, root: Path, settings: ExportSettings) -> Steps[str]:
    for frame in frames:
        path = with_parent(_mask_folder(root, frame, settings) / f"{frame.stem}.png")
        path.write_bytes(_png(frame.mask, settings.label_values))
        if settings.with_frames:
            frame.write_frame(root / frame.split / "images")
        yield
    return ""


@functools.lru_cache(maxsize=2)
def _deflated(mask: bytes, label_values: bool) -> bytes:
    return zlib.compress(_values(mask, label_values).tobytes(), 3)


def write_tiff(frames: ExportedFrames, root: Path, settings: ExportSettings) -> Steps[str]:
    """Page i is frame i. A blank page may be a frame with no result, so a CSV lists the states."""
    for source, group in itertools.groupby(frames, lambda frame: frame.source):
        first = next(group)
        pages = _every_frame(itertools.chain([first], group), source.frames)  # noqa: B031
        path = with_parent(_mask_folder(root, first, settings) / f"{source.stem}.tif")
        blank = empty_mask(source.height, source.width)
        with ExitStack() as stack:
            is_big = source.frames > _BIGTIFF_PAGES
            tiff = stack.enter_context(tifffile.TiffWriter(path, bigtiff=is_big))
            states = None
            if not source.is_still:
                listing = path.with_name(f"{path.name}.csv").open("w", newline="", encoding="utf-8")
                states = csv.writer(stack.enter_context(listing))
                states.writerow(["page", "state"])
            for index, frame in enumerate(pages):
                strip = _deflated(frame.mask if frame else blank, settings.label_values)
                tiff.write(
                    iter([strip]),
                    shape=(source.height, source.width),
                    dtype=np.uint8,
                    compression="zlib",
                    rowsperstrip=source.height,
                    photometric="minisblack",
                    metadata=None,
                )
                if states:
                    states.writerow([index, frame.record.state if frame else "no result"])
                if frame:
                    if settings.with_frames:
                        frame.write_frame(root / frame.split / "images")
                    yield
    return ""


def _every_frame(frames: ExportedFrames, count: int) -> Iterator[ExportedFrame | None]:
    position = 0
    for frame in frames:
        yield from itertools.repeat(None, frame.index - position)
        yield frame
        position = frame.index + 1
    yield from itertools.repeat(None, count - position)
