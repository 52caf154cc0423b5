import pytest
from making import add, awkward_masks, noise, prediction, review, write_image, write_video

from napari_bptrans.masks.codec import encode_mask
from napari_bptrans.project.records import BY_HAND, IMPORTED, Action, FrameId, ReviewRecord, State


@pytest.fixture
def labelled(project, tmp_path):
    """A clip with the awkward masks, then an unusable and an unseen frame; and two stills."""
    masks = awkward_masks()
    write_video(tmp_path / "in/day/clip.mp4", [noise(seed) for seed in range(7)])
    write_image(tmp_path / "in/=cmd.jpg", noise(8))
    write_image(tmp_path / "in/sub [ü]/<b>.jpg", noise(9))
    formula, clip, markup = add(project, tmp_path / "in")
    project.frames.save_predictions(
        {FrameId(clip.id, i): prediction(mask) for i, mask in enumerate([*masks, masks[0]])}
        | {FrameId(formula.id, 0): prediction(masks[0])}
    )
    project.reviews.add(
        {
            FrameId(clip.id, 5): review(masks[0], State.UNUSABLE),
            FrameId(markup.id, 0): review(masks[1]),
        }
    )
    return project


@pytest.fixture
def mixed(project, tmp_path):
    """A predicted clip, with a review of each kind on its first five frames; and a still."""
    masks = awkward_masks()
    write_video(tmp_path / "in/clip.mp4", [noise(seed) for seed in range(7)])
    write_image(tmp_path / "in/still.png", noise(8))
    clip, still = add(project, tmp_path / "in")
    predicted = [*[masks[0]] * 6, masks[4]]
    project.frames.save_predictions(
        {FrameId(clip.id, i): prediction(mask, confidence=0.75) for i, mask in enumerate(predicted)}
        | {FrameId(still.id, 0): prediction(masks[1], confidence=0.5)}
    )
    reviews = [
        (State.ACCEPTED, "model@0", masks[0], "AB"),
        (State.CORRECTED, BY_HAND, masks[1], "CD"),
        (State.ACCEPTED, BY_HAND, masks[4], "AB"),
        (State.PROPAGATED, "propagated with model@0", masks[3], "AB"),
        (State.ACCEPTED, IMPORTED, masks[2], "AB"),
    ]
    for index, (state, origin, mask, reviewer) in enumerate(reviews):
        action = Action.new("import", time=f"2026-03-0{index + 1}T10:00:00+00:00")
        record = ReviewRecord(state, origin, encode_mask(mask), reviewer, action)
        project.reviews.add({FrameId(clip.id, index): record})
    return project
