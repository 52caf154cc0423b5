"""What an export holds."""

from dataclasses import dataclass
from enum import StrEnum

from napari_bptrans.errors import SettingsError


class Format(StrEnum):
    PNG = "png"
    TIFF = "tiff"
    COCO = "coco"
    YOLO = "yolo"
    CSV = "csv"


@dataclass(frozen=True)
class ExportSettings:
    """What the panel and ``bptrans export`` share.

    Attributes
    ----------
    reviewed_only
        Only corrected and accepted frames. Unusable frames are never exported.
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
    label_values: bool = False
    with_frames: bool = False
    validation_share: float = 0.0
    overwrite: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.validation_share < 1:
            raise SettingsError("The validation share must be from 0 to below 1, such as 0.2.")
