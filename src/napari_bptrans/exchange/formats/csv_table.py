"""CSV with a row for each polyp."""

import csv
from pathlib import Path

from napari_bptrans.exchange.items import Items
from napari_bptrans.exchange.settings import ExportSettings
from napari_bptrans.masks.key_points import key_points
from napari_bptrans.masks.polyps import each_polyp
from napari_bptrans.progress import Steps

_COLUMNS = [
    *("source", "frame", "time", "label", "y0", "x0", "y1", "x1", "area"),
    *("confidence", "key_points", "state", "model"),
]


def _as_text(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def write_csv(items: Items, path: Path, settings: ExportSettings) -> Steps[str]:
    # Without the byte-order mark, Excel garbles names that are not ASCII.
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        table = csv.DictWriter(file, _COLUMNS + ["split"] * bool(settings.validation_share))
        table.writeheader()
        for item in items:
            if item.record.has_polyp:
                facts = {name: _as_text(value) for name, value in item.facts().items()}
                points = key_points(item.labels).astype(int)
                owners = item.labels[tuple(points.T)]
                for label, box, mask in each_polyp(item.labels):
                    corners = {
                        "y0": box.top,
                        "x0": box.left,
                        "y1": box.bottom - 1,
                        "x1": box.right - 1,
                    }
                    own = str(points[owners == label].tolist()).replace(" ", "")
                    polyp = {"label": label, "area": int(mask.sum()), "key_points": own}
                    table.writerow(facts | corners | polyp)
            if settings.with_frames:
                item.write_frame(path.parent / "images")
            yield
    return ""
