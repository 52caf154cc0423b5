"""Kills a process again and again, and checks that no acknowledged edit or earlier export is lost.

python benchmarks/durability.py [KILLS]

Three kills in five fall on a process that saves edits, one on the migration of a project of
format 1, and one on an export over an earlier one.
"""

import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from napari_bptrans import open_project
from napari_bptrans.masks.codec import decode_mask
from napari_bptrans.project.adding import add_array
from napari_bptrans.project.records import FrameId
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.canvas import Canvas
from napari_bptrans.review.editor import Editor
from napari_bptrans.review.source_stack import SourceStack
from napari_bptrans.sources.arrays import ArrayFrames

FORMAT_1 = Path(__file__).parents[1] / "tests/formats/format-1-in-use/project"
OLD_FRAMES = 30_000  # Enough for a migration to last a while.
SHAPE = (96, 96)
PAIRS = 100


def canvas_of(project: ProjectStore) -> Canvas:
    frames = ArrayFrames("clip", np.zeros((2 * PAIRS, *SHAPE), np.uint8), rgb=False)
    return Canvas(SourceStack(project, [add_array(project, frames)]), Editor(project))


def mask_of(edit: int) -> np.ndarray:
    return np.random.default_rng(edit).integers(0, 3, SHAPE, np.uint8)


def frames_of(edit: int) -> tuple[int, int]:
    """Each edit paints two frames, which must be saved together or not at all."""
    return edit % PAIRS, edit % PAIRS + PAIRS


def edit_for_ever(folder: str, first: str) -> None:
    canvas, edit = canvas_of(ProjectStore(Path(folder), create=True)), int(first)
    while True:
        for index in frames_of(edit):
            with canvas.painting(index) as pixels:
                pixels[:] = mask_of(edit)
        canvas.end_stroke()
        canvas.editor.save()
        print(edit, flush=True)
        edit += 1


def migrate(folder: str) -> None:
    print("ready", flush=True)
    ProjectStore(Path(folder)).close()
    print("done", flush=True)


def export(folder: str, out: str) -> None:
    import napari_bptrans.exchange.exporting  # noqa: F401 - so that the kill is not spent on it.

    with open_project(folder) as project:
        print("ready", flush=True)
        project.export(out, label_values=True, overwrite=True)
    print("done", flush=True)


def run(task: str, *arguments: object, kill_after: float | None = None) -> tuple[list[str], float]:
    """The whole lines that a child printed, and the seconds from its first line to its end."""
    command = [sys.executable, __file__, task, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout is not None
        output, began = child.stdout.readline(), time.perf_counter()
        if kill_after is not None:
            time.sleep(kill_after)
            child.kill()
        while line := child.stdout.readline():
            output, seconds = output + line, time.perf_counter() - began
    return output.split("\n")[:-1], seconds if output.endswith("done\n") else 0


def check_integrity(folder: Path) -> None:
    with closing(sqlite3.connect(folder / "bptrans.sqlite")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)


def check_edits(folder: Path, count: int) -> None:
    """Every acknowledged edit is in its frames' histories, however many have covered it since."""
    with ProjectStore(folder) as project:
        for first in range(min(count, PAIRS)):
            histories = [
                [
                    decode_mask(each.mask).tobytes()
                    for each in project.reviews.history(FrameId(1, i))
                ]
                for i in frames_of(first)
            ]
            assert histories[0] == histories[1], "half an edit was saved"
            for edit in range(first, count, PAIRS):
                assert mask_of(edit).tobytes() in histories[0], f"lost edit {edit}"
    check_integrity(folder)


def make_old_project(folder: Path) -> dict[int, bytes]:
    """Returns its reviewed masks by frame."""
    shutil.copytree(FORMAT_1, folder)
    with closing(sqlite3.connect(folder / "bptrans.sqlite")) as connection, connection:
        rows = connection.execute("SELECT * FROM frames WHERE source = 1 ORDER BY frame").fetchall()
        connection.execute("UPDATE sources SET frames = ? WHERE id = 1", [OLD_FRAMES])
        connection.executemany(
            f"INSERT INTO frames VALUES (1, ?{', ?' * (len(rows[0]) - 2)})",
            ((frame, *rows[frame % len(rows)][2:]) for frame in range(len(rows), OLD_FRAMES)),
        )
        reviewed = "SELECT frame, review_mask FROM frames WHERE source = 1 AND review_mask NOT NULL"
        return dict(connection.execute(reviewed).fetchall())


def check_migrated(folder: Path, reviews: dict[int, bytes]) -> None:
    with ProjectStore(folder) as project:
        assert {r.key.frame: r.mask for r in project.frames.records(1) if r.review} == reviews
    check_integrity(folder)


def exported(out: Path) -> dict[str, bytes]:
    return {file.name: np.asarray(Image.open(file)).tobytes() for file in out.glob("clip/*.png")}


def check_export(folder: Path, out: Path, earlier: dict[str, bytes]) -> str:
    """A killed export has left the earlier one whole, or is put right by running it again."""
    left = exported(out)
    with open_project(folder) as project:
        project.export(out, label_values=True, overwrite=True)
        frames = enumerate(project.sources["clip"])
        new = {
            f"{index:06d}.png": frame.labels.tobytes() for index, frame in frames if frame.origin
        }
    assert exported(out) == new
    assert (out / "notes.txt").read_text() == "mine"
    if left in (earlier, new):
        return "export: the earlier or the new one was whole"
    return "export: it was being swapped in, and the next run finished that"


def main(scratch: Path, kills: int) -> None:
    chance, outcomes, count = random.Random(0), Counter[str](), 0
    folder, old, out = scratch / "project", scratch / "old", scratch / "out"
    old_reviews = make_old_project(scratch / "format-1")
    migration_seconds = run("migrate", shutil.copytree(scratch / "format-1", old))[1]
    out.mkdir()
    (out / "notes.txt").write_text("mine")
    for number in range(kills):
        if number % 5 == 3:
            shutil.rmtree(old)
            shutil.copytree(scratch / "format-1", old)
            lines, _ = run("migrate", old, kill_after=chance.uniform(0, migration_seconds))
            check_migrated(old, old_reviews)
            outcomes["after the migration" if "done" in lines else "during the migration"] += 1
        elif number % 5 == 4:
            seconds, earlier = run("export", folder, out)[1], exported(out)
            count = int(run("edit", folder, count, kill_after=0.1)[0][-1]) + 1
            lines, _ = run("export", folder, out, kill_after=chance.uniform(0, seconds))
            outcome = check_export(folder, out, earlier)
            outcomes["after the export" if "done" in lines else f"during the {outcome}"] += 1
        else:
            count = int(run("edit", folder, count, kill_after=chance.uniform(0, 0.15))[0][-1]) + 1
            check_edits(folder, count)
            outcomes["while saving edits"] += 1
    check_edits(folder, count)
    print(f"{kills} kills, {count:,} acknowledged edits, none lost")
    for outcome, times in sorted(outcomes.items()):
        print(f"{times:>4} {outcome}")


if __name__ == "__main__":
    tasks = {"edit": edit_for_ever, "migrate": migrate, "export": export}
    if sys.argv[1:] and sys.argv[1] in tasks:
        tasks[sys.argv[1]](*sys.argv[2:])
    else:
        with tempfile.TemporaryDirectory() as temporary:
            main(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else 100)
