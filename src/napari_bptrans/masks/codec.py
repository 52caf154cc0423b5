"""A label image as a few bytes: cropped to its box, then compressed. Part of the project format."""

import struct
import zlib
from collections.abc import Mapping

import numpy as np

from napari_bptrans.masks.box import Box, bounding_box

_HEADER = struct.Struct("<6I")  # Height, width, then the box.


def encode_mask(labels: np.ndarray) -> bytes:
    """H x W labels from 0 to 255. Equal masks give equal bytes."""
    box = bounding_box(labels)
    if box is None:
        return empty_mask(*labels.shape)
    return encode_crop(labels.shape, box, labels[box.slices])


def encode_crop(shape: tuple[int, ...], box: Box, crop: np.ndarray) -> bytes:
    pixels = np.ascontiguousarray(crop, np.uint8)
    return _HEADER.pack(*shape, *box) + zlib.compress(pixels.data, 3)


def empty_mask(height: int, width: int) -> bytes:
    return _HEADER.pack(height, width, 0, 0, 0, 0)


def has_polyp(blob: bytes) -> bool:
    return len(blob) > _HEADER.size


def decode_crop(blob: bytes) -> tuple[tuple[int, int], Box, np.ndarray]:
    """The frame's shape, the box around its polyps, and the labels inside that box."""
    height, width, *sides = _HEADER.unpack_from(blob)
    box = Box(*sides)
    pixels = zlib.decompress(blob[_HEADER.size :]) if has_polyp(blob) else b""
    return (height, width), box, np.frombuffer(pixels, np.uint8).reshape(box.shape)


def check_mask(blob: bytes, shape: tuple[int, int]) -> bool:
    """Whether the bytes are a whole mask of a frame of this shape."""
    try:
        found, box, crop = decode_crop(blob)
    except (ValueError, struct.error, zlib.error):
        return False
    is_inside = box.bottom <= shape[0] and box.right <= shape[1]
    return is_inside and (found, box.shape) == (shape, crop.shape)


def relabel_mask(blob: bytes, labels: Mapping[int, int]) -> bytes:
    """The mask with some labels changed to others. 0 takes a polyp away."""
    shape, outer, crop = decode_crop(blob)
    table = np.arange(256, dtype=np.uint8)
    table[list(labels)] = list(labels.values())
    crop = table[crop]
    if (inner := bounding_box(crop)) is None:
        return empty_mask(*shape)
    return encode_crop(shape, inner.shifted(outer.top, outer.left), crop[inner.slices])


def decode_mask(blob: bytes) -> np.ndarray:
    shape, box, crop = decode_crop(blob)
    labels = np.zeros(shape, np.uint8)
    labels[box.slices] = crop
    return labels
