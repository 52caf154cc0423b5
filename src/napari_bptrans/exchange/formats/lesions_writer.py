"""CSV with a row for each lesion."""

import csv
from collections.abc import Sequence
from pathlib import Path

from napari_bptrans.exchange.formats.csv_writer import as_text
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.facts import FACTS
from napari_bptrans.review.lesions import LesionRecord

FILE_NAME = "lesions.csv"
_COLUMNS = [
    *("lesion_id", "source", "first", "last", "frames", "first_time", "last_time", "best_frame"),
    *("state", "reviewer", *FACTS),
]


def write_lesions(project: ProjectStore, lesions: Sequence[LesionRecord], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        table = csv.DictWriter(file, _COLUMNS, extrasaction="ignore")
        table.writeheader()
        for lesion in lesions:
            row = lesion.summary() | {"lesion_id": lesion.id, "best_frame": lesion.best}
            if project.sources.has_times(lesion.source.id):
                times = project.sources.times(lesion.source).round(4)
                row |= {"first_time": times[lesion.first], "last_time": times[lesion.last]}
            table.writerow({name: as_text(value) for name, value in (row | lesion.facts).items()})
