"""A TIFF stack of masks for each source."""

import csv
import functools
import itertools
import zlib
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import tifffile

from napari_bptrans.exchange.exported_frame import ExportedFrame, ExportedFrames, Place, subject
from napari_bptrans.exchange.formats.mask_note import KEYWORD, mask_digest
from napari_bptrans.exchange.formats.png_writer import mask_name, pixel_values, write_frame_and_note
from napari_bptrans.exchange.names import export_stem
from napari_bptrans.exchange.settings import ExportSettings
from napari_bptrans.masks.codec import empty_mask
from napari_bptrans.progress import Steps

_BIGTIFF_PAGES = 100_000  # More masks than this may pass the 4 GB of a plain TIFF.


def write_tiff(frames: ExportedFrames, place: Place, settings: ExportSettings) -> Steps[str]:
    for _, of_one_source in itertools.groupby(frames, lambda frame: frame.source.id):
        yield from _write_stack(of_one_source, place, settings)
    return ""


def _write_stack(frames: ExportedFrames, place: Place, settings: ExportSettings) -> Steps[None]:
    """Page i is frame i. A blank page may be a frame with no result, so a CSV lists the states."""
    first = next(frames)
    source = first.source
    name = mask_name(first, f"{export_stem(source)}.tif", settings)
    owner = first.subject if source.is_still else subject(source)
    blank = empty_mask(source.height, source.width)
    with ExitStack() as stack:
        is_big = source.frames > _BIGTIFF_PAGES
        tiff = stack.enter_context(tifffile.TiffWriter(place(name, owner), bigtiff=is_big))
        states = description = None
        if source.is_still:
            note = write_frame_and_note(first, mask_digest(first.labels), place, settings)
            description = f"{KEYWORD}={note.to_json()}"
        else:
            listing = place(f"{name}.csv", owner).open("w", newline="", encoding="utf-8")
            states = csv.writer(stack.enter_context(listing))
            states.writerow(["page", "state"])
        pages = _every_frame(itertools.chain([first], frames), source.frames)
        for index, frame in enumerate(pages):
            strip = _deflated(frame.mask if frame else blank, settings.label_values)
            tiff.write(
                iter([strip]),
                shape=(source.height, source.width),
                dtype=np.uint8,
                compression="zlib",
                rowsperstrip=source.height,
                photometric="minisblack",
                description=description,
                metadata=None,
            )
            if states:
                states.writerow([index, frame.record.state if frame else "no result"])
            if frame:
                if settings.with_frames and not source.is_still:
                    frame.write_frame(place, frame.folder("images"))
                yield


@functools.lru_cache(maxsize=2)  # Most frames of a procedure have the same, empty, mask.
def _deflated(mask: bytes, label_values: bool) -> bytes:
    return zlib.compress(pixel_values(mask, label_values).tobytes(), 3)


def _every_frame(frames: ExportedFrames, count: int) -> Iterator[ExportedFrame | None]:
    position = 0
    for frame in frames:
        yield from itertools.repeat(None, frame.index - position)
        yield frame
        position = frame.index + 1
    yield from itertools.repeat(None, count - position)
