"""The frames of COCO files, with masks from RLE or polygons."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from napari_bptrans.errors import SourceError
from napari_bptrans.exchange.authorship import Authorship
from napari_bptrans.exchange.formats.coco_categories import choose_categories
from napari_bptrans.exchange.formats.coco_file import MALFORMED, CocoImage, cause, parse_coco
from napari_bptrans.exchange.formats.coco_locator import CocoLocator
from napari_bptrans.exchange.formats.rle import polygons_to_mask, rle_to_mask
from napari_bptrans.exchange.import_lesions import IncomingLesion
from napari_bptrans.exchange.import_summary import Imported
from napari_bptrans.exchange.incoming_frame import IncomingFrame, IncomingMask, NoOutlineError
from napari_bptrans.exchange.settings import ImportSettings
from napari_bptrans.masks.polyps import MAX_LABEL
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.records import State
from napari_bptrans.project.store import ProjectStore


def read_coco(
    project: ProjectStore, files: Sequence[Path], settings: ImportSettings, summary: Imported
) -> Job[list[IncomingFrame]]:
    """What is dropped or cannot be found goes into the summary."""
    cocos = [parse_coco(file) for file in files]
    taken = choose_categories(
        files[0] if len(files) == 1 else files[0].parent,
        {each.category for coco in cocos for image in coco.images for each in image.annotations},
        {name for coco in cocos for name in coco.categories},
        settings.categories,
    )
    frames = []
    for coco in cocos:
        locator = CocoLocator(project, coco, settings.images)
        for done, image in enumerate(coco.images):
            yield Progress("Finding the images", done, len(coco.images))
            try:
                target, index = locator.locate(image)
            except SourceError as error:
                summary.fail(error)
                continue
            polyps = []
            is_clear = settings.unlabelled_is_clear
            if image.source_fingerprint and not image.annotations:
                is_clear = True  # We export only frames with a result.
            for category, fields in image.annotations:
                if category in taken:
                    polyps.append(fields)
                elif category in coco.categories:
                    summary.drop(f"category '{category}'")
                else:
                    summary.drop(f"category '{category}', which the file does not list")
                    is_clear = False  # Nobody knows that it is not a polyp.
            read = functools.partial(_read_mask, coco.path, image, polyps)
            frames.append(IncomingFrame(target, index, read if polyps or is_clear else None))
    return frames


def _read_mask(
    path: Path, image: CocoImage, polyps: list[dict[str, Any]], shape: tuple[int, int]
) -> IncomingMask:
    """A label for each annotation, on a frame that really has this shape."""
    labels, lesions = np.zeros(shape, np.uint8), {}
    was_still = image.fields.get("time") is None and not image.fields.get("frame")
    try:
        listed = int(image.fields["height"]), int(image.fields["width"])
        if listed != shape:
            raise ValueError(f"it is listed as {listed[::-1]}, and is {shape[::-1]}")
        for number, polyp in enumerate(polyps, start=1):
            outline = polyp.get("segmentation") or []
            to_mask = rle_to_mask if isinstance(outline, dict) else polygons_to_mask
            mask = to_mask(outline, shape)
            if not mask.any():
                raise NoOutlineError(
                    f"{image.file_name} in {path} stays unlabelled: a polyp has only a box, or an "
                    "outline that encloses nothing. Outline it, or delete that annotation."
                )
            label = int(polyp.get("label") or number) if image.source_fingerprint else number
            labels[mask] = min(label, MAX_LABEL)
            if image.source_fingerprint and polyp.get("lesion_id") is not None:
                lesion = IncomingLesion.from_annotation(polyp)
                # A still's bare id says nothing, and would split a clip into one lesion a frame.
                if lesion.fields or not was_still:
                    lesions[label] = lesion
        return IncomingMask(labels, _authorship(image, polyps), lesions=lesions)
    except MALFORMED as error:
        raise SourceError(
            f"Cannot import {image.file_name} from {path}: {cause(error)}. Correct that entry."
        ) from error


def _authorship(image: CocoImage, polyps: list[dict[str, Any]]) -> Authorship:
    if image.source_fingerprint:
        return Authorship.from_fields(image.fields)
    # COCO gives a score to a detector's results. Some editors write 1 for what a person drew.
    scores = [float(polyp["score"]) for polyp in polyps if polyp.get("score") is not None]
    if any(score != 1 for score in scores):
        return Authorship(state=State.PREDICTED, confidence=float(np.clip(max(scores), 0, 1)))
    return Authorship()
