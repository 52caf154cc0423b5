"""How much of the error (1 - Dice) the review queue's first tenth holds, against a random tenth.

python benchmarks/ranking.py [DATASET]
"""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from material import bptrans, data

from napari_bptrans.masks.codec import decode_mask
from napari_bptrans.masks.metrics import score_frame
from napari_bptrans.progress import finish
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.queue import review_queue
from napari_bptrans.sources.dataset import find_pairs


def main(dataset: Path, folder: Path) -> None:
    clips = {
        name: list(pairs)
        for name, pairs in itertools.groupby(find_pairs(dataset), lambda p: p.group)
    }
    (folder / "clips").mkdir()
    for name, pairs in clips.items():
        tifffile.imwrite(folder / f"clips/{name}.tif", [pair.read()[0] for pair in pairs])
    bptrans("segment", folder / "clips", "--project", folder / "project")
    with ProjectStore(folder / "project") as project:
        errors = {
            record.key: 1 - score_frame(decode_mask(record.mask), pair.read()[1]).dice
            for source in project.sources
            for record, pair in zip(
                project.frames.records(source.id), clips[source.stem], strict=True
            )
        }
        first = finish(review_queue(project))[: len(errors) // 10]
    queued, usual = np.mean([errors[key] for key in first]), np.mean(list(errors.values()))
    print(
        f"{dataset.name}, {len(errors)} frames: mean error {queued:.3f} in the first {len(first)} "
        f"of the queue, {usual:.3f} at random ({queued / usual:.2f}x)"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]) if sys.argv[1:] else data("test/polypgen-c6-video"), Path(scratch))
