"""COCO files, with RLE or polygons: ours, and those of CVAT and other tools."""

import json
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from napari_bptrans.errors import SourceError
from napari_bptrans.exchange.formats.rle import polygons_to_mask, rle_to_mask
from napari_bptrans.masks.polyps import MAX_LABEL
from napari_bptrans.sources.files import Input, folder_title, is_dataset

MAX_BYTES = 2_000_000_000
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


class CocoImage(NamedTuple):
    """``source``, ``frame`` and ``fingerprint`` are set only in our own exports."""

    file_name: str
    shape: tuple[int, int]
    annotations: list[dict[str, Any]]
    source: str
    frame: int
    fingerprint: str


def find_coco(path: Path) -> list[Path]:
    """The COCO files that a path stands for; none if it is a dataset of masks."""
    if not path.exists():
        raise SourceError(f"{path} does not exist. Check the path.")
    if path.is_file():
        return [path]
    if is_dataset(path):
        return []
    return sorted([*path.glob("annotations/instances*.json"), *path.glob("*annotations*.json")])


class CocoFile:
    """Images are looked for in ``images``, or else beside the file in the usual layouts."""

    def __init__(self, path: Path, images: Path | None) -> None:
        self.path = path
        try:
            if path.stat().st_size > MAX_BYTES:
                raise SourceError(f"{path} is over the limit of {MAX_BYTES:,} bytes. Split it.")
            self.images = self._images(json.loads(path.read_bytes()))
        except (OSError, *_MALFORMED) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise SourceError(f"Cannot read {path} as COCO: {cause}. Export it again.") from error
        here, subset = path.resolve().parent, path.stem.removeprefix("instances_")
        usual = [here / "images", here, here.parent / "images" / subset, here.parent / "images"]
        self._roots = [images / "images", images] if images else usual

    def _images(self, coco: Any) -> list[CocoImage]:
        names = {each["id"]: str(each["name"]) for each in coco.get("categories", [])}
        used = {each.get("category_id") for each in coco["annotations"]}
        polyps = {number for number, name in names.items() if "polyp" in name.casefold()} or used
        if len(used) > 1 and polyps is used:
            raise SourceError(
                f"{self.path} has the categories {', '.join(names.values())}. "
                "Put 'polyp' in the name of each one that should be imported."
            )
        annotations = defaultdict(list)
        for annotation in coco["annotations"]:
            if annotation.get("category_id") in polyps:
                annotations[annotation["image_id"]].append(annotation)
        ids = {image["id"] for image in coco["images"]}
        if len(ids) < len(coco["images"]):
            raise ValueError("two images have the same id")
        if strays := annotations.keys() - ids:
            raise ValueError(f"an annotation has image_id {strays.pop()!r}, which no image has")
        return [
            CocoImage(
                PureWindowsPath(image["file_name"]).as_posix(),
                (int(image["height"]), int(image["width"])),
                annotations[image["id"]],
                str(image["source"]) if "source_fingerprint" in image else "",
                int(image["frame"]) if "source_fingerprint" in image else 0,
                str(image.get("source_fingerprint", "")),
            )
            for image in coco["images"]
        ]

    def locate(self, image: CocoImage) -> tuple[Input, int] | None:
        """The file that shows an image, and the frame of that file."""
        for name, frame in ((image.file_name, 0), (image.source, image.frame)):
            # A name from a file must not lead reads, or later exports, out of their folder.
            if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
                name = PureWindowsPath(name).name
            for root in self._roots:
                if (root / name).is_file():
                    return Input(root / name, name, folder_title(root)), frame
        return None

    def labels(self, image: CocoImage, shape: tuple[int, int]) -> np.ndarray:
        """A label for each annotation, on a frame that really has this shape."""
        labels = np.zeros(shape, np.uint8)
        try:
            if image.shape != shape:
                raise ValueError(f"it is listed as {image.shape[::-1]}, and is {shape[::-1]}")
            for number, annotation in enumerate(image.annotations, start=1):
                if not (outline := annotation.get("segmentation")):
                    raise ValueError("a polyp has only a box, and no outline")
                to_mask = rle_to_mask if isinstance(outline, dict) else polygons_to_mask
                label = annotation.get("label") if image.fingerprint else number
                labels[to_mask(outline, shape)] = min(label or number, MAX_LABEL)
        except _MALFORMED as error:
            raise SourceError(
                f"Cannot import {image.file_name} from {self.path}: {error}. Correct that entry."
            ) from error
        return labels
