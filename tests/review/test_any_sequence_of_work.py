"""Random work on two sources, against a plain model of the rules that shares no code with ours."""

import itertools
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from making import noise, prediction, write_dataset, write_image

from napari_bptrans import open_project
from napari_bptrans.masks.codec import encode_mask
from napari_bptrans.progress import finish
from napari_bptrans.project.adding import add_paths
from napari_bptrans.project.records import FrameId
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.canvas import Canvas
from napari_bptrans.review.editor import Editor
from napari_bptrans.review.marks import Mark
from napari_bptrans.review.source_stack import SourceStack

SHAPE = (12, 36)
FOLDERS, LENGTH = ("a", "b"), 2
FRAMES = list(itertools.product(FOLDERS, range(LENGTH)))
NOTHING = frozenset()
indices, squares = st.integers(0, LENGTH - 1), st.integers(0, 2)
masks = st.frozensets(squares)


def pixels(mask):
    """A mask is a set of three squares that lie apart."""
    labels = np.zeros(SHAPE, np.uint8)
    for square in mask:
        labels[2:10, 12 * square + 2 : 12 * square + 10] = 1
    return labels


def squares_of(labels):
    mask = frozenset(square for square in range(3) if labels[5, 12 * square + 5])
    assert np.array_equal(labels > 0, pixels(mask))
    return mask


class Entry(NamedTuple):
    """``serial`` tells equal entries apart. With no state, the model's guess shows."""

    serial: int = 0
    state: str | None = None
    mask: frozenset = NOTHING
    by_person: bool = False
    who: str | None = None
    to_correct: bool = False


class Work(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.root = Path(self.scratch.name)
        for number, (folder, index) in enumerate(FRAMES):
            write_image(self.root / folder / f"{folder}{index}.png", noise(number, SHAPE))
        with ProjectStore(self.root / "project", create=True) as store:
            finish(add_paths(store, [self.root / folder for folder in FOLDERS]))
        self.colleague = open_project(self.root / "project", reviewer="CD")
        self.serials, self.now = itertools.count(1), 0.0
        self.entries = dict.fromkeys(FRAMES, Entry())
        self.guesses = {}
        self.kept = {frame: set() for frame in FRAMES}
        self.run, self.folder = None, "a"
        self.open()

    def open(self):
        self.store = ProjectStore(self.root / "project", reviewer="AB")
        self.editor = Editor(self.store, lambda: self.now)
        self.past, self.future = [], []
        self.show()

    def show(self):
        first = self.store.sources[1 + LENGTH * FOLDERS.index(self.folder)]
        stack = SourceStack(self.store, self.store.sources.stacked_with(first))
        stack.refresh()
        self.canvas = Canvas(stack, self.editor)

    def teardown(self):
        self.store.close()
        self.colleague.close()
        self.scratch.cleanup()

    def expected(self, frame):
        if self.entries[frame].state:
            return self.entries[frame]
        return Entry(
            0, "predicted" if frame in self.guesses else "unseen", self.guesses.get(frame, NOTHING)
        )

    def end_run(self):
        if self.run:
            frame, mask, _ = self.run
            self.kept[frame].add(mask)
        self.run = None

    def put(self, frame, *fields):
        self.entries[frame] = entry = Entry(next(self.serials), *fields)
        return entry

    def step(self, changes):
        if changes:
            step = {
                frame: (self.entries[frame], self.put(frame, *new))
                for frame, new in changes.items()
            }
            self.past, self.future = [*self.past, step], []

    def key(self, frame):
        return FrameId(1 + FRAMES.index(frame), 0)

    @rule(index=indices, square=squares, adds=st.booleans())
    def paint(self, index, square, adds):
        with self.canvas.painting(index) as labels:
            inside = pixels({square}) > 0
            labels[inside] = max(labels[inside].max(), 1) if adds else 0
        self.canvas.end_stroke()
        frame = self.folder, index
        before = self.expected(frame).mask
        mask = before | {square} if adds else before - {square}
        if mask != before:
            if self.run and (self.run[0] != frame or (self.run[2] and not adds)):
                self.end_run()
            self.run = frame, mask, adds
            self.step({frame: ("corrected", mask, True, "AB")})

    @rule()
    def pause(self):
        self.now += 60
        self.end_run()

    def marked(self, mark, frame):
        now = self.expected(frame)
        if mark is Mark.PREDICTION:
            return () if self.entries[frame].state or self.entries[frame].to_correct else None
        if mark is Mark.TO_CORRECT:
            return None if self.entries[frame].to_correct else (None, NOTHING, False, None, True)
        state = "unusable" if mark is Mark.UNUSABLE else "accepted"
        mask = NOTHING if mark is Mark.NO_POLYP else now.mask
        if (state, mask, "AB") == (now.state, now.mask, now.who):
            return None
        self.kept[frame].add(mask)
        return state, mask, now.by_person, "AB"

    @rule(mark=st.sampled_from(Mark), index=indices)
    def mark_one(self, mark, index):
        self.editor.mark_frame(mark, self.canvas.shown(index).record)
        self.end_run()
        if (new := self.marked(mark, (self.folder, index))) is not None:
            self.step({(self.folder, index): new})

    @rule(mark=st.sampled_from(Mark))
    def mark_range(self, mark):
        self.editor.mark_frames(mark, self.canvas.stack.spans(range(LENGTH)))
        self.end_run()
        changes = {}
        for frame in ((self.folder, index) for index in range(LENGTH)):
            now = self.expected(frame)
            if now.state == "corrected" or (now.by_person and now.mask):
                continue
            is_doubted = now.state in ("unseen", "unusable") or self.entries[frame].to_correct
            if mark is Mark.ACCEPT and is_doubted:
                continue
            if (new := self.marked(mark, frame)) is not None:
                changes[frame] = new
        self.step(changes)

    @rule(frame=st.sampled_from(FRAMES), mask=masks)
    def propagate(self, frame, mask):
        self.editor.put_propagated({self.key(frame): encode_mask(pixels(mask))}, "propagated")
        self.end_run()
        if self.expected(frame).state in ("unseen", "predicted", "propagated"):
            self.step({frame: ("propagated", mask)})

    @rule()
    def undo(self):
        self.editor.undo()
        if self.past:
            self.future.append(step := self.past.pop())
            self.replay({frame: (after, before) for frame, (before, after) in step.items()})

    @rule()
    def redo(self):
        self.editor.redo()
        if self.future:
            self.past.append(step := self.future.pop())
            self.replay(step)

    def replay(self, step):
        self.end_run()
        for frame, (old, new) in step.items():
            if self.entries[frame] == old:
                self.entries[frame] = new

    @rule(frame=st.sampled_from(FRAMES), mask=masks)
    def model_runs(self, frame, mask):
        self.store.frames.save_predictions({self.key(frame): prediction(pixels(mask))})
        self.guesses[frame] = mask

    def colleague_puts(self, frame, state, mask):
        if self.run and self.run[0] == frame:
            self.end_run()
        self.kept[frame].add(mask)
        self.put(frame, state, mask, True, "CD")

    @rule(frame=st.sampled_from(FRAMES), mask=masks)
    def colleague_corrects(self, frame, mask):
        self.colleague.sources[frame[0]].correct(frame[1], pixels(mask))
        self.colleague_puts(frame, "corrected", mask)

    @rule(frame=st.sampled_from(FRAMES), mask=masks, replace=st.booleans())
    def colleague_imports(self, frame, mask, replace):
        now = self.expected(frame)
        if now.who and now.mask == mask:
            return
        example = noise(FRAMES.index(frame), SHAPE), pixels(mask)
        dataset = write_dataset(self.root / f"set{next(self.serials)}", {"copy": example})
        self.colleague.import_masks(dataset, replace=replace)
        if replace or not now.who:
            self.colleague_puts(frame, "accepted", mask)

    @rule()
    def switch_source(self):
        self.folder = "b" if self.folder == "a" else "a"
        self.show()

    @rule()
    def reopen(self):
        self.store.close()
        self.end_run()
        self.open()

    @invariant()
    def screen_and_disk_follow_the_rules(self):
        self.editor.save()
        self.canvas.forget(self.canvas.stack.refresh())
        for frame in FRAMES:
            expected, stored = self.expected(frame), self.colleague.sources[frame[0]][frame[1]]
            assert (str(stored.state), stored.reviewer) == (expected.state, expected.who)
            assert squares_of(stored.labels) == expected.mask
            assert self.kept[frame] <= {squares_of(review.labels) for review in stored.history}
            if frame[0] == self.folder:
                assert squares_of(self.canvas.labels(frame[1])) == expected.mask
                assert self.canvas.stack.frame_status["state"][frame[1]] == stored.state
                to_correct = self.canvas.stack.frame_status["to_correct"][frame[1]]
                assert to_correct == self.entries[frame].to_correct


TestWork = Work.TestCase
TestWork.settings = settings(max_examples=60, stateful_step_count=30)
