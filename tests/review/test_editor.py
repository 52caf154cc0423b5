import sqlite3
from contextlib import closing

import numpy as np
import pytest
from making import awkward_masks, disc, prediction, review, stored

from napari_bptrans import BPTransError
from napari_bptrans.errors import LockedError
from napari_bptrans.masks.codec import decode_mask, encode_mask
from napari_bptrans.progress import finish
from napari_bptrans.project.adding import add_array
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.canvas import Canvas
from napari_bptrans.review.editor import Editor
from napari_bptrans.review.marks import Mark
from napari_bptrans.review.queue import review_queue
from napari_bptrans.review.source_stack import SourceStack
from napari_bptrans.review.timeline import STATE_COLOURS, timeline
from napari_bptrans.sources.arrays import ArrayFrames

MASKS = RING, PARTS, PIXEL, BORDER, EMPTY = awkward_masks()


def canvas_for(project, count, patience=None, **editor):
    frames = ArrayFrames("clip", np.zeros((count, *RING.shape, 3), np.uint8), rgb=True)
    stack = SourceStack(project, [add_array(project, frames)])
    stack.refresh()
    return Canvas(stack, Editor(project, **editor), patience)


def sync(canvas):
    canvas.editor.save()
    canvas.forget(canvas.stack.refresh())


def predict(canvas, masks, **facts):
    predictions = {FrameId(1, index): prediction(mask, **facts) for index, mask in masks.items()}
    canvas.stack.project.frames.save_predictions(predictions)
    sync(canvas)


def paint(canvas, index, mask):
    with canvas.painting(index) as pixels:
        pixels[:] = mask
    canvas.end_stroke()


def history(project, frame=0):
    return [decode_mask(each.mask).sum() for each in project.reviews.history(FrameId(1, frame))]


def test_a_range_accepts_no_unseen_frame_and_is_one_undo(project):
    canvas = canvas_for(project, 6)
    predict(canvas, {1: RING, 2: EMPTY, 5: RING})
    marked = canvas.editor.mark_frames(Mark.ACCEPT, [(1, range(4))])
    assert str(marked) == "Accept: 2 frames changed; 2 unseen, unusable or to correct passed over."
    assert project.frames.record(FrameId(1, 1)).origin == "model@0"
    assert [key.frame for key in canvas.editor.undo().frames] == [1, 2]
    assert stored(project, 1, 2)[0] == State.PREDICTED


def test_what_is_accepted_is_what_was_on_screen(project):
    canvas = canvas_for(project, 1)
    predict(canvas, {0: RING})
    canvas.labels(0)
    project.frames.save_predictions({FrameId(1, 0): prediction(PARTS)})
    canvas.editor.mark_frame(Mark.ACCEPT, canvas.shown(0).record)
    assert np.array_equal(stored(project, 1)[1], RING)


def test_an_episode_s_mark_spares_gaps_and_human_work(project):
    canvas = canvas_for(project, 90)
    predict(canvas, dict.fromkeys(range(90), EMPTY) | dict.fromkeys([3, 4, 9, 10, 70], RING))
    paint(canvas, 4, PARTS)
    first, second = canvas.stack.episodes()
    assert (first.first, first.last, second.first, second.last) == (3, 10, 70, 70)
    marked = canvas.editor.mark_frames(Mark.NO_POLYP, [(1, range(3, 11))], detections_only=True)
    assert ([key.frame for key in marked.changed], marked.spared) == ([3, 9, 10], 1)


def test_a_run_of_strokes_is_one_review_until_a_pause_and_each_is_one_undo(project):
    now = [0.0]
    canvas = canvas_for(project, 1, clock=lambda: now[0])
    discs = [disc(RING.shape, (20, 25), radius).astype(np.uint8) for radius in (4, 8, 12, 11, 15)]
    for mask in discs[:4]:  # The last of these only trims.
        paint(canvas, 0, mask)
        sync(canvas)
        now[0] += 2
    assert history(project) == [discs[3].sum()]
    now[0] += 60
    paint(canvas, 0, discs[4])
    for mask in discs[3::-1]:
        canvas.editor.undo()
        assert np.array_equal(stored(project, 1)[1], mask)
    assert history(project)[:2] == [discs[3].sum(), discs[4].sum()]


def test_a_polyp_that_is_erased_bit_by_bit_stays_whole_in_the_history(project):
    canvas = canvas_for(project, 1)
    paint(canvas, 0, RING)
    for columns in (18, 24, 30, 56):
        with canvas.painting(0) as pixels:
            pixels[:, :columns] = 0
        canvas.end_stroke()
        sync(canvas)
    assert history(project) == [RING.sum(), 0]


def test_a_stroke_that_is_saved_and_then_taken_back_leaves_the_prediction(project):
    canvas = canvas_for(project, 1)
    predict(canvas, {0: RING})
    for mask in (PARTS, RING):
        with canvas.painting(0) as pixels:
            pixels[:] = mask
        canvas.flush()
        sync(canvas)
    canvas.end_stroke()
    assert canvas.shown(0).record.state == stored(project, 1)[0] == State.PREDICTED
    assert not canvas.editor.undo().frames


def test_undo_leaves_another_program_s_newer_work_alone(project):
    canvas = canvas_for(project, 1)
    paint(canvas, 0, RING)
    sync(canvas)
    with ProjectStore(project.folder, reviewer="CD") as other:
        Editor(other).correct(FrameId(1, 0), encode_mask(PARTS))
    paint(canvas, 0, BORDER)
    assert canvas.editor.undo().frames
    assert canvas.editor.undo() == ([], 1, (), None)
    assert np.array_equal(stored(project, 1)[1], PARTS)
    assert project.frames.record(FrameId(1, 0)).reviewer == "CD"


def test_no_polyp_over_a_whole_procedure_grows_the_project_little(project):
    add_array(project, ArrayFrames("long", np.zeros((45_000, 8, 8), np.uint8), rgb=False))
    editor = Editor(project)
    assert len(editor.mark_frames(Mark.NO_POLYP, [(1, range(45_000))]).changed) == 45_000
    assert not editor.mark_frames(Mark.NO_POLYP, [(1, range(45_000))]).changed
    assert (project.folder / "bptrans.sqlite").stat().st_size < 7_000_000


@pytest.mark.parametrize(
    ("fault", "cure", "cause"),
    [
        ("query_only = 1", "query_only = 0", "readonly"),
        ("max_page_count = 1", "max_page_count = 99999", "disk is full"),
    ],
)
def test_a_failed_save_keeps_the_edit_and_the_last_good_state(project, fault, cure, cause):
    canvas = canvas_for(project, 40)
    paint(canvas, 0, RING)
    sync(canvas)
    rough = np.random.default_rng(0).integers(0, 255, RING.shape, np.uint8)
    for index in reversed(range(40)):
        paint(canvas, index, rough)
    project._database._writer.execute(f"PRAGMA {fault}")  # Root ignores permissions.
    with pytest.raises(BPTransError, match=cause):
        canvas.editor.save()
    assert np.array_equal(stored(project, 1)[1], RING)
    assert all(np.array_equal(canvas.labels(index), rough) for index in range(40))
    project._database._writer.execute(f"PRAGMA {cure}")
    canvas.editor.save()
    assert all(np.array_equal(stored(project, 1, index)[1], rough) for index in range(40))


def test_a_locked_store_is_named_and_read_once_it_is_free(project):
    canvas = canvas_for(project, 2, patience=1)
    predict(canvas, {1: RING})
    with closing(sqlite3.connect(project.folder / "bptrans.sqlite")) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(LockedError, match="locked"):
            canvas.labels(1)
        assert "locked" in next(project.wait_until_free()).stage
    canvas._reading[1].result()
    assert np.array_equal(canvas.labels(1), RING)


def test_the_queue_puts_likely_errors_before_copies_blur_and_sure_frames(project):
    canvas = canvas_for(project, 100)
    for index in range(100):
        predict(
            canvas, {index: RING if 60 < index < 80 else EMPTY}, expected_error=0.02, look=index
        )
    predict(canvas, {70: EMPTY}, expected_error=0.3, look=70)  # A gap among detections.
    predict(canvas, {10: EMPTY, 11: EMPTY}, expected_error=0.45, look=10)
    predict(canvas, {20: EMPTY}, expected_error=0.35, look=20)
    predict(canvas, {30: EMPTY}, expected_error=0.45, sharpness=0, look=30)
    predict(canvas, {40: EMPTY}, expected_error=0.9, look=40)
    project.reviews.add({FrameId(1, 40): review(RING)})
    queue = [key.frame for key in finish(review_queue(project))]
    assert queue[0] == 70
    assert queue[1] in (10, 11)
    assert min(queue.index(30), max(queue.index(10), queue.index(11))) > queue.index(20)
    assert 40 not in queue


def test_one_frame_among_thousands_shows_on_the_timeline(project):
    canvas = canvas_for(project, 3000)
    paint(canvas, 1500, RING)
    sync(canvas)
    picture = timeline(canvas.stack.frame_status, 100, 20)
    assert np.flatnonzero(picture[0, :, 3]).tolist() == [50]
    assert tuple(picture[-1, 50]) == STATE_COLOURS[State.CORRECTED]
