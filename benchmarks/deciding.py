"""What deciding over time costs, and what a new sensitivity and the stored evidence cost.

python benchmarks/deciding.py [--frames 45000] [--segmented 600]

A 1080p video is segmented, with a polyp on most of its frames. The long project repeats the
evidence of those frames, so it needs no network: once as it is, and once as a procedure, in which
stretches of its normal frames leave a polyp on a fifth of the frames.
"""

import argparse
import tempfile
import time
import tracemalloc
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from material import CLIP_FRAMES, hardware, hd_video

from napari_bptrans.batch.deciding import decide_sources
from napari_bptrans.batch.engine import FrameChunk, LocalEngine
from napari_bptrans.batch.labelling import label_frames
from napari_bptrans.batch.sensitivity import apply_sensitivity
from napari_bptrans.inference.predictor import Predictor
from napari_bptrans.inference.settings import OperatingPoint, SegmenterSettings
from napari_bptrans.masks.codec import has_polyp
from napari_bptrans.progress import Job, finish
from napari_bptrans.project.adding import add_paths
from napari_bptrans.project.records import FrameId, Prediction
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.sources.own_files import PROJECT_FILE_NAME

RATE = 25
PROCEDURE_SHARE = 0.2


def timed(job: Job[object]) -> float:
    start = time.perf_counter()
    finish(job)
    return time.perf_counter() - start


def long_project(
    folder: Path, like: SourceRecord, pattern: Sequence[Prediction], frames: int
) -> tuple[ProjectStore, SourceRecord]:
    """As a run leaves it just before it decides."""
    project = ProjectStore(folder, create=True)
    draft = replace(like, id=0, path=None, frames=frames)
    source = project.sources[project.sources.add(draft, np.arange(frames) / RATE)]
    project.frames.save_predictions(
        {FrameId(source.id, index): pattern[index % len(pattern)] for index in range(frames)}
    )
    return project, source


def report_share(folder: Path, engine: LocalEngine, count: int) -> tuple[SourceRecord, list]:
    """Prints deciding's share of a run, and returns the source with its undecided predictions."""
    with ProjectStore(folder / "whole", create=True) as project:
        added = finish(add_paths(project, [hd_video(folder / "video.mp4", count)]))
        source = project.sources[added.sources[0]]
        whole = timed(label_frames(project, engine, lambda: [(source, range(source.frames))]))
    pattern = [result.answer for result in engine.predict([FrameChunk(source, range(CLIP_FRAMES))])]
    project, again = long_project(folder / "again", source, pattern, source.frames)
    with project:
        spans = [(again, range(again.frames))]
        deciding = timed(decide_sources(project, spans, engine.operating_point))
    print(f"Segmenting {source.frames:,} frames took {whole:.1f} s, and of that deciding", end=" ")
    print(f"{deciding:.2f} s: {deciding / whole:.1%}")
    return source, pattern


def report_sizes(pattern: Sequence[Prediction]) -> None:
    for name, is_drawn in (("with", True), ("without", False)):
        if chosen := [each for each in pattern if has_polyp(each.mask) == is_drawn]:
            evidence = np.mean([len(each.logit_map) + len(each.descriptor) for each in chosen])
            mask = np.mean([len(each.mask) for each in chosen])
            print(f"Bytes a frame {name} a polyp: evidence {evidence:,.0f}, mask {mask:,.0f}")


def report_long(project: ProjectStore, source: SourceRecord, point: OperatingPoint) -> None:
    spans = [(source, range(source.frames))]
    print(f"  deciding {timed(decide_sources(project, spans, point)):.1f} s")
    finish(apply_sensitivity(project, [source], SegmenterSettings()))  # Finds the lesions.
    drawn = project.frames.frame_status(source.id)["polyp"]
    megabytes = (project.folder / PROJECT_FILE_NAME).stat().st_size / 1e6
    print(f"  a polyp on {drawn.mean():.0%} of the frames; the project is {megabytes:.1f} MB")
    for sensitivity in (0.7, 0.3):
        settings = SegmenterSettings(sensitivity=sensitivity)
        seconds = timed(apply_sensitivity(project, [source], settings))
        before, drawn = drawn, project.frames.frame_status(source.id)["polyp"]
        changed = np.count_nonzero(before != drawn)
        print(
            f"  sensitivity {sensitivity}: {seconds:.1f} s, lesions included; {changed:,} changed"
        )
    tracemalloc.start()
    finish(decide_sources(project, spans, point))
    print(f"  deciding again holds at most {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
    tracemalloc.stop()


def as_procedure(pattern: list[Prediction]) -> list[Prediction]:
    counts = Counter(has_polyp(each.mask) for each in pattern)
    normal = [each for each in pattern if not has_polyp(each.mask)]
    more = max(round(counts[True] / PROCEDURE_SHARE) - len(pattern), 0)
    return pattern + [normal[index % len(normal)] for index in range(more)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=45_000)
    parser.add_argument("--segmented", type=int, default=4 * CLIP_FRAMES)
    options = parser.parse_args()
    if options.segmented < CLIP_FRAMES:
        parser.error(f"--segmented must be at least {CLIP_FRAMES}")
    engine = LocalEngine(finish(Predictor.load_job(SegmenterSettings())))
    print(f"{hardware()}; {engine.operating_point.origin} on {engine.where}")
    with tempfile.TemporaryDirectory() as scratch:
        like, dense = report_share(Path(scratch), engine, options.segmented)
        report_sizes(dense)
        for name, pattern in (("procedure", as_procedure(dense)), ("dense", dense)):
            print(f"{name}, {options.frames:,} frames")
            store, source = long_project(Path(scratch, name), like, pattern, options.frames)
            with store:
                report_long(store, source, engine.operating_point)
