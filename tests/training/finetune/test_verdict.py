import pytest

from napari_bptrans.masks.metrics import FrameScore
from napari_bptrans.training.finetune.comparison import ScoredFrame
from napari_bptrans.training.finetune.verdict import Outcome, Part, judge

OLD, AHEAD = [0.7] * 6, [0.75, 0.78, 0.8, 0.76, 0.74, 0.79]


def polyps(old, new, *, one_scene=False, **options):
    def score(dice):
        return FrameScore(dice, *[0] * 6, has_polyp=True, has_mask=dice > 0)

    return [
        ScoredFrame(str(i), score(a), score(b), 0 if one_scene else i, **options)
        for i, (a, b) in enumerate(zip(old, new, strict=True))
    ]


def unreviewed_empty(frames, alarms):
    silent, drawn = (FrameScore(1 - x, *[0] * 6, False, x) for x in (False, True))
    answers = [drawn] * alarms + [silent] * (frames - alarms)
    return [ScoredFrame("", silent, new, 100, is_reviewed=False) for new in answers]


def verdict(same, agreements=(), **others):
    parts = {Part.SAME_VIDEOS: same} | {Part(name): frames for name, frames in others.items()}
    return judge(parts, agreements, "fast")


def test_the_outcome_follows_the_interval():
    assert verdict(polyps(OLD, AHEAD)).outcome == Outcome.BETTER
    assert verdict(polyps(AHEAD, OLD)).outcome == Outcome.WORSE
    assert verdict(polyps(OLD, AHEAD, one_scene=True)).outcome == Outcome.UNPROVEN
    mixed = [0.9, 0.9, 0.7, 0.7, 0.7, 0.4]
    ahead = verdict(polyps(OLD, mixed))
    assert (ahead.outcome, ahead.worse_frames) == (Outcome.UNPROVEN, (("5", 0.7, 0.4),))
    assert ahead.interval == pytest.approx((-0.176, 0.209), abs=1e-3)
    assert verdict(polyps(mixed, OLD)).outcome == Outcome.UNDECIDED
    assert verdict([]).outcome == Outcome.UNDECIDED


@pytest.mark.parametrize("part", ["other_videos", "earlier_rounds"])
def test_a_gain_on_the_same_videos_does_not_pay_for_a_loss_elsewhere(part):
    result = verdict(polyps(OLD, AHEAD), **{part: polyps([0.9], [0.8])})
    assert (result.outcome, result.is_ahead) == (Outcome.WORSE, False)
    assert part.replace("_", " ") in result.reason


def test_added_false_alarms_count_once_they_are_clear():
    assert verdict(polyps(OLD, AHEAD) + unreviewed_empty(20, 1)).is_ahead
    result = verdict(polyps(OLD, AHEAD) + unreviewed_empty(20, 4))
    assert str(result).startswith("Worse than fast: it draws on 4 more of 20 frames with no polyp.")


def test_a_model_that_has_moved_off_plain_polyps_is_worse():
    assert verdict(polyps(OLD, AHEAD), [0.9, 0.3, 0.9]).is_ahead
    assert verdict(polyps(OLD, AHEAD), [0.1, 0.3, 0.2]).outcome == Outcome.WORSE


def test_masks_that_neither_model_comes_near_are_taken_for_wrong():
    assert verdict(polyps([0.05, 0.1, 0.2], [0.1, 0.2, 0.3])).outcome == Outcome.WORSE
    assert verdict(polyps([0, 0, 0], [0.1, 0.2, 0.3])).is_ahead  # These were misses.


@pytest.mark.parametrize("new", [[0.7 + 1e-9] * 3, [0.9]])
def test_a_rounding_error_or_one_frame_is_not_ahead(new):
    assert verdict(polyps([0.7] * len(new), new)).outcome == Outcome.UNDECIDED


def test_it_answers_both_questions_with_misses_and_false_alarms():
    same = polyps([0.0, 0.8], [0.8, 0.9]) + unreviewed_empty(10, 1)
    assert str(verdict(same, other_videos=polyps([0.8], [0.82]))).splitlines()[1:] == [
        "On the rest of the videos and folders that you reviewed: Dice 0.40 to 0.85, "
        "missed 50% to 0%, false alarms 0% to 10% (12 frames).",
        "On other videos and folders: Dice 0.80 to 0.82, missed 0% to 0% (1 frame).",
    ]


def test_accepted_predictions_do_not_favour_the_model_that_made_them():
    close = [0.95, 0.96, 0.94, 0.97, 0.95, 0.96]
    assert verdict(polyps([1] * 6, close)).outcome == Outcome.WORSE
    assert verdict(polyps([1] * 6, close, by_model=True)).gain == 0
