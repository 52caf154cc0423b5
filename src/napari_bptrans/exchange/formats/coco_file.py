"""Finds and parses COCO files: ours, and those of CVAT and other tools."""

import json
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from napari_bptrans import paths
from napari_bptrans.errors import SourceError
from napari_bptrans.sources.files import is_dataset

MAX_BYTES = 2_000_000_000
MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


class CocoAnnotation(NamedTuple):
    """A category that the file does not list goes by its id."""

    category: str
    fields: dict[str, Any]


class CocoImage(NamedTuple):
    """``source``, ``frame`` and ``source_fingerprint`` are set only in our own exports."""

    file_name: str
    annotations: list[CocoAnnotation]
    source: str
    frame: int
    source_fingerprint: str
    fields: dict[str, Any]


class CocoFile(NamedTuple):
    """``own_format`` is 1 for any file but our own from after version 0.1."""

    path: Path
    images: list[CocoImage]
    categories: set[str]
    own_format: int


def find_coco(path: Path) -> list[Path]:
    """The COCO files that a path stands for; none if it is a dataset of masks."""
    if not paths.exists(path):
        raise SourceError(f"{path} does not exist. Check the path.")
    if paths.is_file(path):
        return [path]
    if is_dataset(path):
        return []
    found = [*path.glob("annotations/instances*.json"), *path.glob("*annotations*.json")]
    return sorted(file for file in found if not file.name.startswith("."))


def parse_coco(path: Path) -> CocoFile:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SourceError(f"{path} is over the limit of {MAX_BYTES:,} bytes. Split it.")
        coco = json.loads(path.read_bytes())
        if not isinstance(coco, dict):
            raise ValueError("it is a bare list, such as a detector's results, with no images")
        names = _category_names(coco)
        info = coco.get("info")
        own_format = int(info.get("bptrans_format", 1)) if isinstance(info, dict) else 1
        return CocoFile(path, _images(coco, names), set(names.values()), own_format)
    except OSError as error:
        raise SourceError(f"Cannot read {path}: {error.strerror}. Check the file.") from error
    except MALFORMED as error:
        raise SourceError(
            f"Cannot read {path} as COCO: {cause(error)}. Export it again."
        ) from error


def cause(error: Exception) -> str:
    return f"it has no {error}" if isinstance(error, KeyError) else str(error)


def _id(value: object) -> str:
    """Tools write one id as 1, 1.0 or "1"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _category_names(coco: Any) -> dict[str, str]:
    names: dict[str, str] = {}
    for category in coco.get("categories") or []:
        name = str(category["name"]).strip()
        if names.setdefault(_id(category["id"]), name) != name:
            raise ValueError(f"two categories have the id {category['id']!r}")
    return names


def _images(coco: Any, names: dict[str, str]) -> list[CocoImage]:
    annotations = defaultdict(list)
    for fields in coco["annotations"]:
        category = _id(fields.get("category_id"))
        annotation = CocoAnnotation(names.get(category, category), fields)
        annotations[_id(fields["image_id"])].append(annotation)
    ids = {_id(image["id"]) for image in coco["images"]}
    if len(ids) < len(coco["images"]):
        raise ValueError("two images have the same id")
    if strays := annotations.keys() - ids:
        raise ValueError(f"an annotation has image_id {min(strays)}, which no image has")
    images = []
    for fields in coco["images"]:
        source, frame, content = "", 0, str(fields.get("source_fingerprint", ""))
        if content:
            source, frame = str(fields["source"]), int(fields["frame"])
        name = PureWindowsPath(fields["file_name"]).as_posix()
        images.append(
            CocoImage(name, annotations[_id(fields["id"])], source, frame, content, fields)
        )
    return images
