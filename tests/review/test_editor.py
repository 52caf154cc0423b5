import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from making import awkward_masks, prediction, review, stored

from napari_bptrans import BPTransError
from napari_bptrans.masks.codec import encode_mask
from napari_bptrans.progress import finish
from napari_bptrans.project.adding import add_array
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.editor import Editor, Mark
from napari_bptrans.review.queue import review_queue
from napari_bptrans.review.source_stack import SourceStack
from napari_bptrans.review.timeline import STATE_COLOURS, timeline
from napari_bptrans.sources.arrays import ArrayFrames

MASKS = RING, PARTS, PIXEL, BORDER, EMPTY = awkward_masks()


def editor_for(project, count):
    frames = ArrayFrames("clip", np.zeros((count, *RING.shape, 3), np.uint8), rgb=True)
    return Editor(SourceStack(project, [add_array(project, frames)]))


def predict(editor, masks, **facts):
    predictions = {FrameId(1, index): prediction(mask, **facts) for index, mask in masks.items()}
    editor.stack.project.frames.save_predictions(predictions)
    editor.refresh()


def paint(editor, index, mask):
    with editor.painting(index) as canvas:
        canvas[:] = mask
    editor.end_stroke()


frames, masks = st.integers(0, 2), st.integers(0, 4)
steps = st.one_of(
    st.tuples(st.sampled_from(["paint", "predict", "propagate"]), frames, masks),
    st.tuples(st.sampled_from(Mark), frames, st.none()),
    st.tuples(st.sampled_from(["undo", "redo", "save"]), st.none(), st.none()),
)


@given(st.lists(steps, max_size=25))
def test_any_sequence_of_work_matches_a_plain_model_of_the_rules(sequence):
    guesses, history, position = {}, [{}], 0

    def shown(index):
        return history[position].get(index) or guesses.get(index) or (State.UNSEEN, 4)

    with (
        tempfile.TemporaryDirectory() as folder,
        ProjectStore(Path(folder), create=True) as project,
    ):
        editor = editor_for(project, 3)
        for step, index, mask in sequence:
            reviews = dict(history[position])
            if step == "predict":
                project.frames.save_predictions({FrameId(1, index): prediction(MASKS[mask])})
                editor.refresh()
                guesses[index] = State.PREDICTED, mask
            elif step == "propagate":
                editor.put_propagated({index: encode_mask(MASKS[mask])}, "carried")
                if shown(index)[0] < State.CORRECTED:
                    reviews[index] = State.PROPAGATED, mask
            elif step == "paint":
                paint(editor, index, MASKS[mask])
                if mask != shown(index)[1]:
                    reviews[index] = State.CORRECTED, mask
            elif isinstance(step, Mark):
                before = editor.record(index).review
                editor.mark(step, range(index, index + 1))
                state = State.UNUSABLE if step is Mark.UNUSABLE else State.ACCEPTED
                reviews[index] = state, 4 if step is Mark.NO_POLYP else shown(index)[1]
                if step is Mark.PREDICTION:
                    del reviews[index]
                if reviews == history[position] and editor.record(index).review != before:
                    history[position + 1 :], position = [reviews], position + 1  # A new origin.
            else:
                getattr(editor, step)()
                moved = position + {"undo": -1, "redo": 1, "save": 0}[step]
                position = min(max(moved, 0), len(history) - 1)
                reviews = history[position]
            if reviews != history[position]:
                history[position + 1 :], position = [reviews], position + 1
            for each in range(3):
                assert editor.record(each).state == shown(each)[0]
                assert np.array_equal(editor.labels(each), MASKS[shown(each)[1]])
        editor.save()
        with ProjectStore(Path(folder)) as reopened:
            again = editor_for(reopened, 3)
            for each in range(3):
                assert (
                    again.record(each).state
                    == again.stack.frame_status["state"][each]
                    == shown(each)[0]
                )
                assert np.array_equal(again.labels(each), MASKS[shown(each)[1]])


def test_a_range_accepts_no_unseen_frame_and_is_one_undo(project):
    editor = editor_for(project, 6)
    predict(editor, {1: RING, 2: EMPTY, 5: RING})
    assert editor.mark(Mark.ACCEPT, range(4)) == [1, 2]
    assert editor.record(1).review.origin == "model@0"
    assert editor.undo() == [1, 2]
    assert editor.record(2).state == State.PREDICTED


def test_what_is_accepted_is_what_was_on_screen(project):
    editor = editor_for(project, 1)
    predict(editor, {0: RING})
    editor.labels(0)
    project.frames.save_predictions({FrameId(1, 0): prediction(PARTS)})
    editor.mark(Mark.ACCEPT, range(1))
    assert np.array_equal(editor.labels(0), RING)


def test_an_episode_s_verdict_spares_gaps_and_human_work(project):
    editor = editor_for(project, 60)
    predict(editor, dict.fromkeys(range(60), EMPTY) | dict.fromkeys([3, 4, 9, 10, 50], RING))
    paint(editor, 4, PARTS)
    first, second = editor.stack.episodes()
    assert (first.first, first.last, second.first, second.last) == (3, 10, 50, 50)
    assert editor.mark(Mark.NO_POLYP, range(3, 11), detections_only=True) == [3, 9, 10]
    editor.mark(Mark.NO_POLYP, range(50, 51), detections_only=True)
    editor.save()
    editor.refresh()
    assert [episode.status for episode in editor.stack.episodes()] == ["accepted", "rejected"]


@pytest.mark.parametrize(
    ("fault", "cure", "cause"),
    [
        ("query_only = 1", "query_only = 0", "readonly"),
        ("max_page_count = 1", "max_page_count = 99999", "disk is full"),
    ],
)
def test_a_failed_save_keeps_the_edit_and_the_last_good_state(project, fault, cure, cause):
    editor = editor_for(project, 40)
    paint(editor, 0, RING)
    editor.save()
    rough = np.random.default_rng(0).integers(0, 255, RING.shape, np.uint8)
    for index in range(40):
        paint(editor, index, rough)
    project._database.query(f"PRAGMA {fault}")  # Root ignores permissions, so SQLite refuses.
    with pytest.raises(BPTransError, match=cause):
        editor.save()
    with ProjectStore(project.folder) as other:
        assert np.array_equal(stored(other, 1)[1], RING)
    assert np.array_equal(editor.labels(0), rough)
    project._database.query(f"PRAGMA {cure}")
    editor.save()
    assert np.array_equal(stored(project, 1, 39)[1], rough)


def test_the_queue_puts_likely_errors_before_copies_blur_and_sure_frames(project):
    editor = editor_for(project, 100)
    for index in range(100):
        predict(
            editor, {index: RING if 60 < index < 80 else EMPTY}, expected_error=0.02, look=index
        )
    predict(editor, {70: EMPTY}, expected_error=0.3, look=70)  # A gap among detections.
    predict(editor, {10: EMPTY, 11: EMPTY}, expected_error=0.45, look=10)
    predict(editor, {20: EMPTY}, expected_error=0.35, look=20)
    predict(editor, {30: EMPTY}, expected_error=0.45, sharpness=0, look=30)
    predict(editor, {40: EMPTY}, expected_error=0.9, look=40)
    project.frames.save_reviews({FrameId(1, 40): review(RING)})
    queue = [key.frame for key in finish(review_queue(project))]
    assert queue[0] == 70
    assert queue[1] in (10, 11)
    assert min(queue.index(30), max(queue.index(10), queue.index(11))) > queue.index(20)
    assert 40 not in queue


def test_one_frame_among_thousands_shows_on_the_timeline(project):
    editor = editor_for(project, 3000)
    paint(editor, 1500, RING)
    editor.save()
    editor.refresh()
    picture = timeline(editor.stack.frame_status, 100, 20)
    assert np.flatnonzero(picture[0, :, 3]).tolist() == [50]
    assert tuple(picture[-1, 50]) == STATE_COLOURS[State.CORRECTED]
