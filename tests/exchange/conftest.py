import pytest
from making import add, awkward_masks, noise, prediction, review, write_image, write_video

from napari_bptrans.project.records import FrameId, State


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
    project.frames.save_reviews(
        {
            FrameId(clip.id, 5): review(masks[0], State.UNUSABLE),
            FrameId(markup.id, 0): review(masks[1]),
        }
    )
    return project
