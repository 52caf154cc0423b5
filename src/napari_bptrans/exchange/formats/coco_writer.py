"""COCO as one JSON file with exact RLE, written as a stream."""

import itertools
import json
import shutil
import tempfile

import numpy as np

from napari_bptrans.exchange.exported_frame import ExportedFrame, ExportedFrames, Place
from napari_bptrans.exchange.formats.rle import mask_to_rle
from napari_bptrans.exchange.names import export_stem, is_safe
from napari_bptrans.exchange.settings import ExportSettings
from napari_bptrans.progress import Steps
from napari_bptrans.sources.fingerprint import fingerprint

FILE_NAME = "annotations.json"
_OPENING = {
    "info": {"description": "Polyp masks from napari-bptrans", "bptrans_format": 2},
    "licenses": [],
    "categories": [{"id": 1, "name": "polyp", "supercategory": "polyp"}],
}


def _file_name(frame: ExportedFrame, settings: ExportSettings) -> str:
    """A still's own name, unless it is written anew or another still has that name too."""
    if frame.still and is_safe(frame.still.name) and not settings.with_frames:
        return f"{export_stem(frame.source)}/{frame.still.name}"
    if settings.with_frames or not frame.source.is_still or frame.source.path is None:
        return f"{frame.stem}.png"
    if frame.source.is_namesake or not is_safe(frame.source.name):
        return f"{frame.stem}{frame.source.path.suffix}"
    return frame.source.name


def _annotations(frame: ExportedFrame) -> list[dict[str, object]]:
    found: list[dict[str, object]] = []
    for label, box, mask in frame.polyps():
        whole = np.zeros(frame.labels.shape, np.uint8, order="F")
        whole[box.slices] = mask
        found.append(
            {
                "category_id": 1,
                "label": label,
                "segmentation": mask_to_rle(whole),
                "area": int(mask.sum()),
                "bbox": [box.left, box.top, *box.shape[::-1]],
                "iscrowd": 0,
                **frame.lesion_fields(label),
            }
        )
    return found


def write_coco(frames: ExportedFrames, place: Place, settings: ExportSettings) -> Steps[str]:
    annotation_ids = itertools.count(1)
    path = place(FILE_NAME, "")
    with (
        path.open("w", encoding="ascii") as file,
        tempfile.TemporaryFile("w+", encoding="ascii", dir=path.parent) as later,
    ):
        file.write(json.dumps(_OPENING)[:-1] + ', "images": [')
        for image_id, frame in enumerate(frames, start=1):
            image = {
                "id": image_id,
                "file_name": _file_name(frame, settings),
                "height": frame.source.height,
                "width": frame.source.width,
                "source_fingerprint": frame.source.fingerprint,
            }
            if frame.still:
                image |= {"still": frame.still.name, "file_fingerprint": frame.still.fingerprint}
            if settings.with_frames:
                image["file_fingerprint"] = fingerprint(frame.write_frame(place, "images"))
            file.write(("\n" if image_id == 1 else ",\n") + json.dumps(image | frame.metadata()))
            for annotation in _annotations(frame):
                number = next(annotation_ids)
                entry = {"id": number, "image_id": image_id} | annotation
                later.write(("\n" if number == 1 else ",\n") + json.dumps(entry))
            yield
        file.write('\n], "annotations": [')
        later.seek(0)
        shutil.copyfileobj(later, file)
        file.write("\n]}\n")
    return ""
