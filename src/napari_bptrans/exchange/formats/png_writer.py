"""A PNG mask for each frame."""

import functools
import io
import zlib

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo, putchunk

from napari_bptrans.exchange.authorship import Authorship
from napari_bptrans.exchange.exported_frame import ExportedFrame, ExportedFrames, Place
from napari_bptrans.exchange.formats.mask_note import KEYWORD, MaskNote, mask_digest
from napari_bptrans.exchange.settings import ExportSettings
from napari_bptrans.masks.codec import decode_mask
from napari_bptrans.progress import Steps
from napari_bptrans.sources.fingerprint import fingerprint
from napari_bptrans.sources.mask_files import LABELS_NOTE

_HEADER_BYTES = 33  # The signature and the IHDR chunk, after which a text chunk may stand.


def pixel_values(mask: bytes, label_values: bool) -> np.ndarray:
    labels = decode_mask(mask)
    return labels if label_values else (labels > 0) * np.uint8(255)


def mask_name(frame: ExportedFrame, name: str, settings: ExportSettings) -> str:
    """Beside the frames, masks lie in ``masks/``, which makes a dataset."""
    return frame.folder(f"masks/{name}" if settings.with_frames else name)


def write_frame_and_note(
    frame: ExportedFrame, digest: str, place: Place, settings: ExportSettings
) -> MaskNote:
    """Write the frame if it is wanted, and give the note for its mask."""
    beside = ""
    if settings.with_frames:
        beside = fingerprint(frame.write_frame(place, frame.folder("images")))
    return MaskNote(
        authorship=Authorship.of(frame.record),
        source_fingerprint=frame.source.fingerprint,
        frame=frame.index,
        file_fingerprint=beside,
        label_values=settings.label_values,
        mask_digest=digest,
    )


@functools.lru_cache(maxsize=2)  # Most frames of a procedure have the same, empty, mask.
def _png_and_digest(mask: bytes, label_values: bool) -> tuple[bytes, str]:
    file, notes = io.BytesIO(), PngInfo()
    if label_values:
        notes.add_text(*LABELS_NOTE)
    values = pixel_values(mask, label_values)
    Image.fromarray(values).save(file, "PNG", compress_type=zlib.Z_RLE, pnginfo=notes)
    return file.getvalue(), mask_digest(values)


def write_png(frames: ExportedFrames, place: Place, settings: ExportSettings) -> Steps[str]:
    for frame in frames:
        png, digest = _png_and_digest(frame.mask, settings.label_values)
        note = write_frame_and_note(frame, digest, place, settings)
        path = place(mask_name(frame, f"{frame.stem}.png", settings), frame.subject)
        with path.open("wb") as file:
            file.write(png[:_HEADER_BYTES])
            putchunk(file, b"tEXt", f"{KEYWORD}\0{note.to_json()}".encode("ascii"))
            file.write(png[_HEADER_BYTES:])
        yield
    return ""
