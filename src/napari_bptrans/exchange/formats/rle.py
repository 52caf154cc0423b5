"""COCO's run-length and polygon encodings, through pycocotools."""

import warnings
from typing import Any

import numpy as np
from pycocotools import mask as coco

# pycocotools walks along every edge, so a corner many images away would exhaust the memory.
_FURTHEST_CORNER = 10


def mask_to_rle(mask: np.ndarray) -> dict[str, Any]:
    rle: Any = coco.encode(np.asfortranarray(mask, np.uint8))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def _decode(rle: Any) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Under numpy 2.4.
        return coco.decode(rle).astype(bool)


def rle_to_mask(rle: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Either form of RLE: a string, or the plain list of runs that CVAT writes."""
    if tuple(rle["size"]) != shape:
        raise ValueError(f"its RLE is of size {rle['size']}, and the image {list(shape)}")
    if isinstance(rle["counts"], list):
        rle = coco.frPyObjects(rle, *shape)
    # pycocotools leaves whatever the runs do not cover as it found it in memory.
    mask = _decode(rle)
    if mask.sum() != coco.area(rle):
        raise ValueError("its RLE does not cover the image")
    return mask


def polygons_to_mask(polygons: list[list[float]], shape: tuple[int, ...]) -> np.ndarray:
    """Each polygon is x, y, x, y, ... Fewer than three corners enclose nothing."""
    usable = [np.asarray(polygon, float).tolist() for polygon in polygons if len(polygon) >= 6]
    if not usable:
        return np.zeros(shape, bool)
    if not all(np.abs(polygon).max() <= _FURTHEST_CORNER * max(shape) for polygon in usable):
        raise ValueError("a corner of a polygon is no number, or lies far outside the image")
    return _decode(coco.merge(coco.frPyObjects(usable, *shape)))
