"""With a stand-in for the network, which reads its answer off each frame's red and blue."""

import itertools
from contextlib import closing

import numpy as np
import pytest
from making import add, answers, disc, prediction, review, stored, write_image
from PIL import Image

from napari_bptrans.batch.engine import LocalEngine
from napari_bptrans.batch.labelling import label_frames
from napari_bptrans.batch.sensitivity import apply_sensitivity
from napari_bptrans.inference.evaluation import score_clip, see_frames
from napari_bptrans.inference.predictor import Predictor
from napari_bptrans.inference.settings import SegmenterSettings
from napari_bptrans.masks.polyps import each_polyp
from napari_bptrans.model.catalogue import find_model
from napari_bptrans.progress import finish
from napari_bptrans.project.adding import add_array
from napari_bptrans.project.records import FrameId, State
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.queue import review_queue, worth
from napari_bptrans.sources.arrays import ArrayFrames
from napari_bptrans.training.data.examples import InMemoryExample

SHAPE = (96, 96)
MODEL = finish(find_model("fast"))
OFFSET = np.log(MODEL.config.threshold / (1 - MODEL.config.threshold))
# A false alarm at 20, and a polyp from 50 to 79 that is weak on 60 to 63.
MARGINS = [-6] * 20 + [1] + [-6] * 29 + [5] * 10 + [-2] * 4 + [5] * 16 + [-6] * 20


class Runtime:
    name, batch_size, workers = "stand-in", 1, 1

    def __init__(self):
        self.calls = 0

    def infer(self, frames, _regions):
        self.calls += len(frames)
        pixels = np.stack(frames).astype(np.float32)
        return (pixels[:, ::2, ::2, 0] - 128) / 10, (pixels[:, 0, 0, 2] - 128) / 10 + OFFSET


def predictor(sensitivity=0.5):
    settings = SegmenterSettings(device="cpu", sensitivity=sensitivity)
    config = type(MODEL.config)(threshold=MODEL.config.threshold)
    return Predictor(Runtime(), config, settings, MODEL.identity)


def picture(margin, polyp=None, scene=0):
    polyp = disc(SHAPE, (48, 48), 15) if polyp is None else polyp
    coarse = np.random.default_rng(scene).integers(0, 256, (8, 8), np.uint8)
    green = np.asarray(Image.fromarray(coarse).resize(SHAPE))
    blue = np.full(SHAPE, 128 + 10 * margin)
    return np.dstack([np.where(polyp, 250, 28), green, blue]).astype(np.uint8)


def procedure():
    """The polyp drifts, and on frame 70 its outline has a bulge."""
    polyps = [disc(SHAPE, (48, 20 + index // 2), 15) for index in range(len(MARGINS))]
    polyps[70] = polyps[70] | disc(SHAPE, (66, 55), 10)
    return [picture(margin, polyp) for margin, polyp in zip(MARGINS, polyps, strict=True)]


def add_clip(project, frames):
    return add_array(project, ArrayFrames("clip", np.stack(frames), rgb=True))


def job(project, sources, model, span=None, every=1):
    engine = LocalEngine(model, project.sources.open)
    spans = [(source, span or range(source.frames)) for source in sources]
    return label_frames(project, engine, lambda: spans, every)


def label(project, source, model=None, **options):
    return finish(job(project, [source], model or predictor(), **options))


def drawn(project, source):
    status = project.frames.frame_status(source.id)
    return status["frame"][status["polyp"]].tolist()


@pytest.fixture
def source(project):
    return add_clip(project, procedure())


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    with ProjectStore(tmp_path_factory.mktemp("unbroken"), create=True) as project:
        label(project, add_clip(project, procedure()))
        return answers(project)


def test_a_false_alarm_goes_and_stays_findable_and_weak_frames_get_a_mask(project, source):
    summary = label(project, source)
    assert drawn(project, source) == list(range(50, 80))
    assert (summary.labelled, summary.with_polyp) == (100, 30)
    assert FrameId(source.id, 20) in finish(review_queue(project, 6))


def test_what_only_one_frame_has_is_taken_off_its_outline(project, source):
    label(project, source)
    assert predictor().segment(procedure()[70]).labels[72, 55]
    assert not stored(project, source.id, 70)[1][72, 55]


def test_evaluate_scores_the_masks_that_segment_stores(project, source):
    label(project, source)
    masks = [stored(project, source.id, index)[1] for index in range(source.frames)]
    examples = [InMemoryExample(*pair) for pair in zip(procedure(), masks, strict=True)]
    rate = 1 / np.diff(project.sources.times(source)).mean()
    seen = list(see_frames(predictor(), examples))
    scores, _ = score_clip(seen, rate, predictor().operating_point)
    assert {score.dice for score in scores} == {1}


@pytest.mark.parametrize("ends", [(0, 21, 62, 70, 71, 100), (100, 71, 61, 20, 0)])
def test_ranges_in_any_order_end_as_one_run(project, source, unbroken, ends):
    for pair in itertools.pairwise(ends):
        label(project, source, span=range(*sorted(pair)))
    assert answers(project) == unbroken


@pytest.mark.parametrize("steps", [30, 65, 102, 104])
def test_a_cancelled_run_keeps_its_masks_and_resumes(project, source, unbroken, steps):
    with closing(job(project, [source], predictor())) as running:
        list(itertools.islice(running, steps))
    assert len(answers(project)) == min(steps - 1, 100)
    label(project, source)
    assert answers(project) == unbroken


def test_a_clip_is_decided_before_the_next_is_through(project, source):
    other = add_clip(project, [picture(-6)] * 50)
    with closing(job(project, [source, other], predictor())) as running:
        next(progress for progress in running if progress.done == 120)
    assert drawn(project, source) == list(range(50, 80))


def test_a_single_frame_is_judged_alone(project, source):
    assert label(project, source, span=range(20, 21)).with_polyp == 1


def test_every_nth_frame_leaves_no_hole_in_an_episode(project):
    source = add_clip(project, [picture(m) for m in [5] * 10 + [-1] * 20 + [5] * 10 + [-6] * 30])
    label(project, source, every=4)
    assert drawn(project, source) == list(range(40))
    assert stored(project, source.id, 62)[0] == State.UNSEEN


def test_a_new_sensitivity_needs_no_network_and_redraws_only_what_changes(project, unbroken):
    source = add_clip(project, [*procedure(), *[picture(-1, scene=1)] * 20])
    label(project, source)
    eager = predictor(0.9)
    with closing(job(project, [source], eager)) as running:
        assert sum(step.stage.startswith("Deciding") for step in running) <= 25
    assert eager.runtime.calls == 0
    assert set(range(100, 120)) < set(drawn(project, source))
    assert project.frames.record(FrameId(source.id, 3)).origin.endswith("sensitivity=0.9")

    decided = finish(apply_sensitivity(project, [source], SegmenterSettings()))
    assert (decided.frames, decided.with_polyp, decided.without_evidence) == (120, 30, 0)
    assert unbroken.items() <= answers(project).items()


@pytest.mark.parametrize("sensitivity", [0.1, 0.9])
def test_stills_equal_the_segmenter_at_a_new_sensitivity(project, tmp_path, sensitivity):
    images = [picture(margin) for margin in (-5, -1, 1, 5)]
    stills = add(project, *(write_image(tmp_path / f"{i}.png", im) for i, im in enumerate(images)))
    finish(job(project, stills, predictor()))
    again = predictor(sensitivity)
    summary = finish(job(project, stills, again))
    assert (again.runtime.calls, summary.labelled) == (0, 4)
    assert summary.with_polyp == (3 if sensitivity > 0.5 else 1)
    for still, image in zip(stills, images, strict=True):
        assert np.array_equal(stored(project, still.id)[1], again.segment(image).labels)


def test_reviews_count_as_evidence_and_stay(project):
    source = add_clip(project, [picture(-0.5)] * 20)
    label(project, source)
    assert not drawn(project, source)
    painted = disc(SHAPE, (48, 48), 12).astype(np.uint8)
    project.reviews.add(
        {FrameId(source.id, 5): review(painted), FrameId(source.id, 8): review(0 * painted)}
    )
    label(project, source)
    assert {4, 5, 6} <= set(drawn(project, source))
    assert 8 not in drawn(project, source)
    assert np.array_equal(stored(project, source.id, 5)[1], painted)


def test_imported_masks_stay_until_the_network_is_run_on_them(project, source):
    speck = disc(SHAPE, (9, 9), 1).astype(np.uint8)
    imported = prediction(speck, MODEL.identity)._replace(descriptor=bytes(64))
    project.frames.save_predictions({FrameId(source.id, 5): imported})
    assert label(project, source).kept == 1
    decided = finish(apply_sensitivity(project, [source], SegmenterSettings(sensitivity=0.6)))
    assert (decided.frames, decided.without_evidence) == (99, 1)
    assert np.array_equal(stored(project, source.id, 5)[1], speck)
    assert label(project, source, predictor(0.6)).labelled == 1
    assert not stored(project, source.id, 5)[1].any()


def test_a_weak_frame_of_format_1_has_no_logit_map_and_takes_a_neighbours(project, source):
    label(project, source)
    key = FrameId(source.id, 60)
    empty = prediction(np.zeros(SHAPE, np.uint8)).mask
    old = project.frames.record(key).prediction._replace(mask=empty, logit_map=None)
    project.frames.save_predictions({key: old})
    assert label(project, source).labelled == 0
    boxes = [next(each_polyp(stored(project, source.id, i)[1]))[1] for i in (59, 60)]
    assert boxes[0].iou(boxes[1]) > 0.9


def test_the_frames_of_a_rejected_lesion_are_worth_no_review(project, source):
    label(project, source)
    status, times = project.frames.frame_status(source.id), project.sources.times(source)
    assert worth(status, times)[50:80].all()
    status["polyp"] = False
    assert not worth(status, times)[50:80].any()
