"""Reshapes a polyp by one of its key points."""

import numpy as np
from PIL import Image, ImageDraw

from napari_bptrans.masks.key_points import outlines


def drag_outline(
    labels: np.ndarray, points: np.ndarray, moved: int, target: np.ndarray
) -> np.ndarray:
    """New labels, whose outline follows ``points[moved]`` to ``target``.

    The pull fades smoothly to nothing at the neighbouring key points, or further along for a long
    drag. The rest of the outline, and every other polyp, stays exactly as it was.
    """
    start = points[moved].round().astype(int)
    label = labels[tuple(start)]
    outline = next(o for o in outlines(labels == label) if (o == start).all(axis=1).any())
    count = len(outline)
    here = int((outline == start).all(axis=1).argmax())
    along = (np.arange(count) - here + count // 2) % count - count // 2
    at_points = along[(outline[:, None] == points.round()).all(axis=2).any(axis=1)]
    shift = np.clip(target, 0, np.subtract(labels.shape, 1)) - start
    least = min(1.5 * float(np.hypot(*shift)), count / 3) + 1
    behind, ahead = (
        max(least, np.min(side, where=side > 0, initial=count // 2)) for side in (-at_points, at_points)
    )
    pull = np.cos(np.pi / 2 * (along / np.where(along < 0, behind, ahead)).clip(-1, 1)) ** 2
    y, x = outline.T
    is_hole = (x * np.roll(y, -1) - y * np.roll(x, -1)).sum() < 0  # Traced the other way round.
    before, after = (
        _polyp_side(path, labels.shape, is_hole) for path in (outline, outline + np.outer(pull, shift))
    )
    reshaped = labels.copy()
    reshaped[after & ~before & (labels == 0)] = label
    reshaped[before & ~after & (labels == label)] = 0
    return reshaped


def _polyp_side(path: np.ndarray, shape: tuple[int, ...], is_hole: bool) -> np.ndarray:
    """A closed path and the pixels inside it, or for a hole those outside it."""
    image = Image.new("1", (shape[1], shape[0]), int(is_hole))
    corners = np.vstack([path, path[:1]])[:, ::-1].round().ravel().tolist()
    ImageDraw.Draw(image).polygon(corners, fill=int(not is_hole), outline=1)
    return np.asarray(image)
