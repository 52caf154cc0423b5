"""What an export holds, and what an import takes."""

from dataclasses import dataclass
from enum import StrEnum
from numbers import Integral
from pathlib import Path

from napari_bptrans.errors import SettingsError
from napari_bptrans.sources.frame_rate import check_frame_rate

_LONGEST_STEP = 1_000_000


class Format(StrEnum):
    PNG = "png"
    TIFF = "tiff"
    COCO = "coco"
    YOLO = "yolo"
    CSV = "csv"
    LESIONS = "lesions"


@dataclass(frozen=True, kw_only=True)
class ExportSettings:
    """What the panel and ``bptrans export`` share.

    Attributes
    ----------
    reviewed_only
        Only corrected and accepted frames. Unusable frames are never exported.
    confirmed_only
        Only those frames, and the accepted lesions on the others.
    polyps_only
        Only frames that have a mask.
    every
        Of a video, only the frames whose index is a multiple of this.
    label_values
        PNG and TIFF hold each polyp's label, and not 255.
    with_frames
        Write the frames too.
    validation_share
        Above 0, whole sources are set aside until about this share of the frames is.
    overwrite
        Replace an earlier export.
    """

    format: Format = Format.PNG
    reviewed_only: bool = False
    confirmed_only: bool = False
    polyps_only: bool = False
    every: int = 1
    label_values: bool = False
    with_frames: bool = False
    validation_share: float = 0.0
    overwrite: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.validation_share < 1:
            raise SettingsError("The validation share must be from 0 to below 1, such as 0.2.")
        if not isinstance(self.every, Integral) or not 1 <= self.every <= _LONGEST_STEP:
            raise SettingsError(
                f"every is {self.every!r}. Give a whole number from 1 to {_LONGEST_STEP:,}."
            )
        if self.format == Format.LESIONS and self.every > 1:
            raise SettingsError("The table of lesions has no frames to thin out. Leave out every.")
        if self.format == Format.LESIONS and (self.with_frames or self.validation_share):
            raise SettingsError("The table of lesions has no frames and no split. Ask for neither.")


@dataclass(frozen=True, kw_only=True)
class ImportSettings:
    """What the panel and ``bptrans import`` share.

    Attributes
    ----------
    images
        The folder or the video that a COCO file describes, if it lies elsewhere.
    categories
        The COCO categories to take. By default, those whose names are words for polyps.
    background
        The background of mask files: a value, ``R,G,B`` or a colour's name.
    unlabelled_is_clear
        A COCO image with no polyp annotation was looked at, and has no polyp.
    replace
        Supersede earlier reviews, which stay in the history.
    clips
        Take each folder of stills as a video of this many frames a second.
    """

    images: Path | None = None
    categories: tuple[str, ...] = ()
    background: str | None = None
    unlabelled_is_clear: bool = False
    replace: bool = False
    clips: float | None = None

    def __post_init__(self) -> None:
        check_frame_rate(self.clips)
