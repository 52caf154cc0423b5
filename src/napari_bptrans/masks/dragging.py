"""Reshapes polyps by their key points."""

import numpy as np
from PIL import Image, ImageDraw

from napari_bptrans.masks.key_points import outlines
from napari_bptrans.masks.polyps import each_polyp


def drag_outline(labels: np.ndarray, points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """New labels, whose outlines follow N x 2 key ``points`` to their ``targets``.

    The pull fades smoothly to nothing at the neighbouring key points, or further along for a long
    drag. The rest of the outline, and every other polyp, stays exactly as it was.
    """
    shifts = targets.clip(0, np.subtract(labels.shape, 1)) - points
    reshaped = labels.copy()
    for label, box, mask in each_polyp(labels):
        for outline in outlines(mask):
            outline = outline + box[:2]
            places, which = np.nonzero((outline[:, None] == points).all(axis=2))
            if not shifts[which].any():
                continue
            y, x = outline.T
            is_hole = (x * np.roll(y, -1) - y * np.roll(x, -1)).sum() < 0  # Traced the other way.
            pulled = outline + _pull(len(outline), places, shifts[which])
            before, after = (_polyp_side(path, labels.shape, is_hole) for path in (outline, pulled))
            reshaped[before & ~after & (labels == label)] = 0
            reshaped[after & ~before & (labels == 0)] = label
    return reshaped


def _pull(count: int, places: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """How far each pixel of a closed outline moves, given the shifts of its key points."""
    total, weight = np.zeros((count, 2)), np.zeros(count)
    for place, shift in zip(places, shifts, strict=True):
        if shift.any():
            along = (np.arange(count) - place + count // 2) % count - count // 2
            least = min(1.5 * float(np.hypot(*shift)), count / 3) + 1
            behind, ahead = (
                max(least, np.min(side, where=side > 0, initial=count // 2))
                for side in (-along[places], along[places])
            )
            reach = np.where(along < 0, behind, ahead)
            share = np.cos(np.pi / 2 * (along / reach).clip(-1, 1)) ** 2
            total += np.outer(share, shift)
            weight += share
    return total / np.maximum(weight, 1)[:, None]


def _polyp_side(path: np.ndarray, shape: tuple[int, ...], is_hole: bool) -> np.ndarray:
    """A closed path and the pixels inside it, or for a hole those outside it."""
    image = Image.new("1", (shape[1], shape[0]), int(is_hole))
    corners = np.vstack([path, path[:1]])[:, ::-1].round().ravel().tolist()
    ImageDraw.Draw(image).polygon(corners, fill=int(not is_hole), outline=1)
    return np.asarray(image)
