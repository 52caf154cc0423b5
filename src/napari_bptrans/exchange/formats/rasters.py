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

from napari_bptrans.exchange.items import Item, Items, made
from napari_bptrans.exchange.settings import ExportSettings
from napari_bptrans.masks.codec import decode_mask, empty_mask
from napari_bptrans.progress import Steps
from napari_bptrans.sources.mask_files import LABELS_NOTE


def _values(mask: bytes, label_values: bool) -> np.ndarray:
    labels = decode_mask(mask)
    return labels if label_values else (labels > 0) * np.uint8(255)


def _mask_folder(root: Path, item: Item, settings: ExportSettings) -> Path:
    return root / item.split / ("masks" if settings.with_frames else "")


@functools.lru_cache(maxsize=2)  # Most frames of a procedure have the same, empty, mask.
def _png(mask: bytes, label_values: bool) -> bytes:
    file, notes = io.BytesIO(), PngInfo()
    if label_values:
        notes.add_text(*LABELS_NOTE)
    image = Image.fromarray(_values(mask, label_values))
    image.save(file, "PNG", compress_type=zlib.Z_RLE, pnginfo=notes)
    return file.getvalue()


def write_png(items: Items, root: Path, settings: ExportSettings) -> Steps[str]:
    for item in items:
        path = made(_mask_folder(root, item, settings) / f"{item.stem}.png")
        path.write_bytes(_png(item.mask, settings.label_values))
        if settings.with_frames:
            item.write_frame(root / item.split / "images")
        yield
    return ""


@functools.lru_cache(maxsize=2)
def _deflated(mask: bytes, label_values: bool) -> bytes:
    return zlib.compress(_values(mask, label_values).tobytes(), 3)


def write_tiff(items: Items, root: Path, settings: ExportSettings) -> Steps[str]:
    """Page i is frame i. A blank page may be a frame with no result, so a CSV lists the states."""
    for source, group in itertools.groupby(items, lambda item: item.source):
        first = next(group)
        path = made(_mask_folder(root, first, settings) / f"{source.stem}.tif")
        blank = empty_mask(source.height, source.width)
        with ExitStack() as stack:
            tiff = stack.enter_context(tifffile.TiffWriter(path, bigtiff=source.frames > 100_000))
            states = None
            if not source.is_still:
                listing = path.with_name(f"{path.name}.csv").open("w", newline="", encoding="utf-8")
                states = csv.writer(stack.enter_context(listing))
                states.writerow(["page", "state"])
            for index, item in enumerate(
                _every_frame(itertools.chain([first], group), source.frames)
            ):
                strip = _deflated(item.mask if item else blank, settings.label_values)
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
                    states.writerow([index, item.record.state if item else "no result"])
                if item:
                    if settings.with_frames:
                        item.write_frame(root / item.split / "images")
                    yield
    return ""


def _every_frame(items: Items, count: int) -> Iterator[Item | None]:
    position = 0
    for item in items:
        yield from itertools.repeat(None, item.index - position)
        yield item
        position = item.index + 1
    yield from itertools.repeat(None, count - position)
