"""COCO as one JSON file with exact RLE, written as a stream."""

import itertools
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

from napari_bptrans.exchange.formats.rle import mask_to_rle
from napari_bptrans.exchange.items import Item, Items
from napari_bptrans.exchange.settings import ExportSettings
from napari_bptrans.masks.codec import decode_crop
from napari_bptrans.masks.polyps import each_polyp
from napari_bptrans.progress import Steps

_OPENING = {
    "info": {"description": "Polyp masks from napari-bptrans"},
    "licenses": [],
    "categories": [{"id": 1, "name": "polyp", "supercategory": "polyp"}],
}


def _file_name(item: Item, settings: ExportSettings) -> str:
    """A still's own name, unless it is written anew or another still has that name too."""
    if settings.with_frames or not item.source.is_still or item.source.path is None:
        return f"{item.stem}.png"
    return f"{item.stem}{item.source.path.suffix}" if item.is_namesake else item.source.name


def _annotations(item: Item) -> list[dict[str, object]]:
    shape, outer, crop = decode_crop(item.mask)
    found: list[dict[str, object]] = []
    for label, box, mask in each_polyp(crop):
        whole = np.zeros(shape, np.uint8, order="F")
        whole[outer.slices][box.slices] = mask
        found.append(
            {
                "category_id": 1,
                "label": label,
                "segmentation": mask_to_rle(whole),
                "area": int(mask.sum()),
                "bbox": [outer.left + box.left, outer.top + box.top, *box.shape[::-1]],
                "iscrowd": 0,
            }
        )
    return found


def write_coco(items: Items, path: Path, settings: ExportSettings) -> Steps[str]:
    annotation_ids = itertools.count(1)
    with (
        path.open("w", encoding="ascii") as file,
        tempfile.TemporaryFile("w+", encoding="ascii", dir=path.parent) as later,
    ):
        file.write(json.dumps(_OPENING)[:-1] + ', "images": [')
        for image_id, item in enumerate(items, start=1):
            image = {
                "id": image_id,
                "file_name": _file_name(item, settings),
                "height": item.source.height,
                "width": item.source.width,
                "source_fingerprint": item.source.fingerprint,
            }
            file.write(("\n" if image_id == 1 else ",\n") + json.dumps(image | item.facts()))
            for annotation in _annotations(item):
                number = next(annotation_ids)
                entry = {"id": number, "image_id": image_id} | annotation
                later.write(("\n" if number == 1 else ",\n") + json.dumps(entry))
            if settings.with_frames:
                item.write_frame(path.parent / "images")
            yield
        file.write('\n], "annotations": [')
        later.seek(0)
        shutil.copyfileobj(later, file)
        file.write("\n]}\n")
    return ""
