import json

import numpy as np
import pytest
from making import answers, disc, prediction, segmented_stills, segmented_video, stored

from napari_bptrans import open_project
from napari_bptrans.exchange.exporting import export
from napari_bptrans.exchange.settings import ExportSettings, Format
from napari_bptrans.masks.codec import encode_mask
from napari_bptrans.progress import finish
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.review.editor import Editor
from napari_bptrans.review.finishing import finished_by, set_finished, unfinished_after
from napari_bptrans.review.lesion_editor import LesionEditor
from napari_bptrans.review.marks import Mark
from napari_bptrans.review.pages import Listing, listed
from napari_bptrans.review.procedure import read_procedure
from napari_bptrans.review.queue import review_queue
from napari_bptrans.review.source_stack import SourceStack
from napari_bptrans.review.timeline import ruler

POLYP = disc((40, 56), (20, 20), 8).astype(np.uint8)


def procedure_of(project, source):
    return finish(read_procedure(SourceStack(project, [source]), source.id))


def test_a_card_shows_a_sure_frame_and_leads_to_the_doubtful_one(project, tmp_path):
    source = segmented_video(project, tmp_path / "a.mp4", [range(20, 40), range(200, 210)])
    large, editor = disc((40, 56), (20, 20), 11).astype(np.uint8), Editor(project)
    project.frames.save_predictions(
        {
            FrameId(source.id, 25): prediction(large, expected_error=0.6),
            FrameId(source.id, 30): prediction(POLYP, expected_error=0.01),
            FrameId(source.id, 35): prediction(POLYP, expected_error=0.4),
        }
    )
    first, second = procedure_of(project, source).cards
    assert (first.best, first.doubtful, first.lesion.best) == (30, 25, 25)
    editor.correct(FrameId(source.id, 25), encode_mask(POLYP))
    LesionEditor(editor).merge(first.lesion.id, second.lesion.id)
    (card,) = procedure_of(project, source).cards
    assert (card.doubtful, card.confirmed, card.visits) == (35, 1, [(20, 39), (200, 209)])
    assert card.strip[0] < 40 < card.strip[-1]


def test_near_misses_lie_apart_from_lesions_and_the_lasting_come_first(project, tmp_path):
    confidences = {42: 0.49, 100: 0.45, 280: 0.1} | dict.fromkeys(range(150, 160), 0.4)
    source = segmented_video(project, tmp_path / "a.mp4", [range(20, 40)], confidences=confidences)
    misses = procedure_of(project, source).misses
    assert [(miss.first, miss.last) for miss in misses] == [(150, 159), (100, 100)]
    Editor(project).mark_frames(Mark.NO_POLYP, [(source.id, range(155, 156))])
    assert [miss.is_checked for miss in procedure_of(project, source).misses] == [True, False]


def test_finishing_changes_no_frame_and_is_one_undo(project, tmp_path):
    videos = [segmented_video(project, tmp_path / f"{x}.mp4", [], frames=5) for x in "abcd"]
    videos[3].path.unlink()
    editor, before = Editor(project), answers(project)
    stack = SourceStack(project, videos[1:2])
    set_finished(editor, stack, finished=True)
    assert finished_by(stack).reviewer == project.reviewer
    assert unfinished_after(project, videos[1].id) == [videos[2].id, videos[0].id]
    assert answers(project) == before
    assert (stack.frame_status["state"] == State.PREDICTED).all()
    editor.undo()
    assert finished_by(stack) is None
    editor.redo()
    assert finished_by(stack)


def test_a_finished_folder_is_open_again_once_a_still_is_added(project, tmp_path):
    segmented_stills(project, tmp_path / "stills", 3)
    with open_project(project.folder, reviewer="CD") as opened:
        opened.sources["stills"].finish()
        assert opened.status()["sources"][0]["finished"]["reviewer"] == "CD"
        segmented_stills(project, tmp_path / "stills", 4)
        assert opened.sources["stills"].finished is None


def test_a_frame_to_correct_is_neither_accepted_nor_exported_and_heads_the_queue(project, tmp_path):
    stack = SourceStack(project, segmented_stills(project, tmp_path / "stills", 4))
    editor, wrong = Editor(project), stack.key(1)
    editor.mark_frame(Mark.TO_CORRECT, project.frames.record(wrong))
    assert listed(stack.frame_status, Listing.DOUBTFUL).tolist() == [3, 2, 0]
    assert listed(stack.frame_status, Listing.TO_CORRECT).tolist() == [1]
    assert finish(review_queue(project))[0] == wrong
    assert editor.mark_frames(Mark.ACCEPT, stack.spans(range(4))).passed_over == 1
    done = finish(export(project, tmp_path / "out.json", ExportSettings(format=Format.COCO)))
    assert "leaves out 1 frame marked to correct" in str(done)
    assert len(json.loads((tmp_path / "out.json").read_text())["images"]) == done.frames == 3
    editor.correct(wrong, encode_mask(POLYP))
    assert not project.frames.record(wrong).is_to_correct
    editor.undo()
    assert project.frames.record(wrong).is_to_correct


def test_a_page_is_accepted_as_it_was_seen_and_spares_newer_work(project, tmp_path):
    stack = SourceStack(project, segmented_stills(project, tmp_path / "stills", 3))
    seen = list(stack.records(range(3)))
    project.frames.save_predictions({stack.key(0): prediction(0 * POLYP)})
    Editor(project).correct(stack.key(1), encode_mask(2 * POLYP))
    assert Editor(project).accept_seen(seen).changed == [stack.key(0), stack.key(2)]
    state, labels = stored(project, *stack.key(0))
    assert (state, labels.any()) == (State.ACCEPTED, True)
    assert stored(project, *stack.key(1))[1].max() == 2


@pytest.mark.parametrize(
    ("shown", "texts"),
    [
        (range(300), ["0:00 (0)", "0:10 (100)", "0:20 (200)"]),
        (range(103, 112), ["0:10.4 (104)", "0:10.6 (106)", "0:10.8 (108)", "0:11.0 (110)"]),
    ],
)
def test_the_ruler_gives_round_times_or_else_round_frames(project, tmp_path, shown, texts):
    stack = SourceStack(project, [segmented_video(project, tmp_path / "a.mp4", [])])
    assert [text for _, text in ruler(stack, shown, 5)] == texts
