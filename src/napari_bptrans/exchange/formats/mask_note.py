"""A note inside each exported mask file, which says what made it wherever the file is copied."""

import hashlib
import json
import struct
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import tifffile
from PIL import Image

from napari_bptrans.errors import SourceError
from napari_bptrans.exchange.authorship import Authorship
from napari_bptrans.sources.files import TIFF_SUFFIXES
from napari_bptrans.sources.stills import decoding

KEYWORD = "bptrans-mask"  # Of a PNG's text chunk, and at the start of a TIFF's description.


class MaskNote(NamedTuple):
    """``file_fingerprint`` is of the frame that was written beside the mask, if one was."""

    authorship: Authorship
    source_fingerprint: str
    frame: int
    file_fingerprint: str
    label_values: bool
    mask_digest: str

    def to_json(self) -> str:
        fields = self._asdict()
        authorship = fields.pop("authorship")
        return json.dumps(fields | authorship.fields())

    @classmethod
    def read(cls, path: Path) -> Self | None:
        if not (text := _note_text(path)):
            return None
        try:
            fields = json.loads(text)
            return cls(
                Authorship.from_fields(fields),
                str(fields["source_fingerprint"]),
                int(fields["frame"]),
                str(fields["file_fingerprint"]),
                bool(fields["label_values"]),
                str(fields["mask_digest"]),
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise SourceError(
                f"The mask {path} has a damaged note of what made it. Export it again."
            ) from error


def _note_text(path: Path) -> str:
    with decoding(path):
        if path.suffix.lower() == ".png":
            with Image.open(path) as image:
                return str(image.info.get(KEYWORD, ""))
        if path.suffix.lower() in TIFF_SUFFIXES:
            with tifffile.TiffFile(path) as tiff:
                keyword, _, text = tiff.pages.first.description.partition("=")
            return text if keyword == KEYWORD else ""
    return ""


def mask_digest(labels: np.ndarray) -> str:
    """Of the polyps' pixels, so that it tells an edited mask from one that was only saved again."""
    content = struct.pack("<2I", *labels.shape) + np.packbits(labels > 0).tobytes()
    return hashlib.sha256(content).hexdigest()[:24]
