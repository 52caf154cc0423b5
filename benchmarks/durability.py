"""Kills a process that is saving edits, again and again, and checks that none was lost.

python benchmarks/durability.py [ROUNDS]
"""

import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from napari_bptrans.project.adding import add_array
from napari_bptrans.project.records import State
from napari_bptrans.project.store import FILE_NAME, ProjectStore
from napari_bptrans.review.editor import Editor
from napari_bptrans.review.source_stack import SourceStack
from napari_bptrans.sources.arrays import ArrayFrames

SHAPE = (96, 96)
PAIRS = 200


def editor_of(project: ProjectStore) -> Editor:
    frames = ArrayFrames("clip", np.zeros((2 * PAIRS, *SHAPE), np.uint8), rgb=False)
    return Editor(SourceStack(project, [add_array(project, frames)]))


def mask_of(edit: int) -> np.ndarray:
    return np.random.default_rng(edit).integers(0, 3, SHAPE, np.uint8)


def frames_of(edit: int) -> tuple[int, int]:
    """Each edit paints two frames, which must be saved together or not at all."""
    return edit % PAIRS, edit % PAIRS + PAIRS


def write_for_ever(folder: Path, edit: int) -> None:
    editor = editor_of(ProjectStore(folder, create=True))
    while True:
        for index in frames_of(edit):
            with editor.painting(index) as canvas:
                canvas[:] = mask_of(edit)
        editor.end_stroke()
        editor.save()
        print(edit, flush=True)
        edit += 1


def kill_rounds(folder: Path, rounds: int) -> int:
    """Returns the number of acknowledged edits; fails if the project lacks any."""
    chance = random.Random(0)
    count = 0
    for _ in range(rounds):
        command = [sys.executable, __file__, "--write", str(folder), str(count)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
            assert writer.stdout is not None
            first = writer.stdout.readline()
            time.sleep(chance.uniform(0, 0.15))
            writer.kill()
            count = int((first + writer.stdout.read()).split("\n")[-2]) + 1
        with ProjectStore(folder) as project:
            editor = editor_of(project)
            # The oldest is left out: an edit that was saved but not acknowledged may cover it.
            for edit in range(max(count - PAIRS + 1, 0), count):
                for index in frames_of(edit):
                    assert editor.record(index).state == State.CORRECTED
                    assert np.array_equal(editor.labels(index), mask_of(edit)), f"lost edit {edit}"
            assert np.array_equal(*map(editor.labels, frames_of(count))), "half an edit was saved"
        with closing(sqlite3.connect(folder / FILE_NAME)) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    return count


if __name__ == "__main__":
    if sys.argv[1:2] == ["--write"]:
        write_for_ever(Path(sys.argv[2]), int(sys.argv[3]))
    kills = int(sys.argv[1]) if sys.argv[1:] else 100
    with tempfile.TemporaryDirectory() as scratch:
        print(f"{kills} kills, {kill_rounds(Path(scratch), kills):,} acknowledged edits, none lost")
