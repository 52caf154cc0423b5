"""CSV with a row for each polyp."""

import csv

from napari_bptrans.exchange.exported_frame import ExportedFrames, Place
from napari_bptrans.exchange.settings import ExportSettings
from napari_bptrans.masks.key_points import key_points
from napari_bptrans.progress import Steps
from napari_bptrans.review.facts import FACTS

FILE_NAME = "polyps.csv"
_COLUMNS = [
    *("source", "frame", "time", "label", "y0", "x0", "y1", "x1", "area"),
    *("confidence", "key_points", "state", "model"),
]
_LESION_COLUMNS = ["lesion_id", "lesion_state", "lesion_reviewer", *FACTS]


def as_text(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def write_csv(frames: ExportedFrames, place: Place, settings: ExportSettings) -> Steps[str]:
    # Without the byte-order mark, Excel garbles names that are not ASCII.
    with place(FILE_NAME, "").open("w", newline="", encoding="utf-8-sig") as file:
        columns = [*_COLUMNS, "split"] if settings.validation_share else _COLUMNS
        table = csv.DictWriter(file, [*columns, "reviewer", "review_time", *_LESION_COLUMNS])
        table.writeheader()
        for frame in frames:
            if frame.record.has_polyp:
                metadata = {name: as_text(value) for name, value in frame.metadata().items()}
                points = key_points(frame.labels).astype(int)
                owners = frame.labels[tuple(points.T)]
                for label, box, mask in frame.polyps():
                    first = {"y0": box.top, "x0": box.left}
                    last = {"y1": box.bottom - 1, "x1": box.right - 1}
                    own = str(points[owners == label].tolist()).replace(" ", "")
                    polyp = {"label": label, "area": int(mask.sum()), "key_points": own}
                    lesion = {k: as_text(v) for k, v in frame.lesion_fields(label).items()}
                    table.writerow(metadata | first | last | polyp | lesion)
            if settings.with_frames:
                frame.write_frame(place, "images")
            yield
    return ""
