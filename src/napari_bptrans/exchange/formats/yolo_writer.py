"""YOLO segmentation: a polygon for each part of a polyp, and a count of what polygons lose."""

import numpy as np
from scipy import ndimage
from skimage.measure import find_contours

from napari_bptrans.exchange.exported_frame import ExportedFrames, Place
from napari_bptrans.exchange.formats.rle import polygons_to_mask
from napari_bptrans.exchange.settings import ExportSettings
from napari_bptrans.progress import Steps, count


def _polygons(solid: np.ndarray) -> list[np.ndarray]:
    """N x 2 corners, x and y, along the outer edges of a mask's pixels."""
    polygons = []
    for contour in find_contours(np.pad(solid, 1), 0.5, fully_connected="high"):
        steps = np.diff(contour, axis=0)
        turns = (steps != np.roll(steps, 1, axis=0)).any(axis=1)
        polygons.append(contour[:-1][turns, ::-1] - 0.5)
    return polygons


def write_yolo(frames: ExportedFrames, place: Place, settings: ExportSettings) -> Steps[str]:
    area = differing = holed = split = 0
    validation = "train"
    for frame in frames:
        part = frame.split or "train"
        if part == "val":
            validation = part
        lines = []
        for _, box, mask in frame.polyps():
            solid = ndimage.binary_fill_holes(mask)  # A polygon cannot hold a hole.
            polygons = _polygons(solid)
            drawn = polygons_to_mask([polygon.ravel().tolist() for polygon in polygons], mask.shape)
            area += int(mask.sum())
            differing += int((drawn != mask).sum())
            holed += bool((solid != mask).any())
            split += len(polygons) > 1
            for polygon in polygons:
                shares = (polygon + (box.left, box.top)) / (frame.source.width, frame.source.height)
                values = shares.clip(0, 1).ravel().tolist()
                lines.append("0" + "".join(f" {value:.6f}" for value in values) + "\n")
        path = place(f"labels/{part}/{frame.stem}.txt", frame.subject)
        path.write_text("".join(lines), "utf-8")
        if settings.with_frames:
            frame.write_frame(place, f"images/{part}")
        yield
    description = f"train: images/train\nval: images/{validation}\nnames:\n  0: polyp\n"
    place("data.yaml", "").write_text(description, "utf-8")
    return (
        f"Polygons differ from the masks in {count(differing, 'pixel')} "
        f"({differing / max(area, 1):.2%} of the polyp area); {count(holed, 'polyp')} lost a hole, "
        f"and {count(split, 'polyp')} became several polygons."
    )
