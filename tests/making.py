"""Makes the files, masks and models that tests need."""

import functools
from fractions import Fraction

import av
import numpy as np
import torch
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

from napari_bptrans.masks.codec import decode_mask, encode_mask
from napari_bptrans.model.catalogue import Provenance
from napari_bptrans.model.checkpoint import save_checkpoint
from napari_bptrans.model.config import ModelConfig
from napari_bptrans.model.network import BPTrans
from napari_bptrans.progress import finish
from napari_bptrans.project.adding import add_paths
from napari_bptrans.project.records import BY_HAND, Action, FrameId, Prediction, ReviewRecord, State
from napari_bptrans.sources.synthetic import synthetic_frame

TINY = ModelConfig("mobilenetv3_small_050", 64, gate_width=8, detail=True, presence=True)

label_images = arrays.arrays(
    np.uint8,
    st.tuples(st.integers(1, 24), st.integers(1, 24)),
    elements=st.sampled_from([0, 0, 1, 1, 2, 7, 255]),
    fill=st.sampled_from([0, 0, 1]),
)


@functools.cache
def synthetic(index):
    frame, mask = synthetic_frame(index)
    return np.ascontiguousarray(frame[::2, ::2]), mask[::2, ::2]


def disc(shape, centre, radius):
    y, x = np.ogrid[: shape[0], : shape[1]]
    return np.hypot(y - centre[0], x - centre[1]) <= radius


def awkward_masks(shape=(40, 56)):
    """A ring, a polyp in two parts beside another, one pixel, a mask at the border, and none."""
    masks = np.zeros((5, *shape), np.uint8)
    masks[0] = disc(shape, (20, 25), 14) & ~disc(shape, (20, 25), 6)
    masks[1, 2:9, 3:10] = masks[1, 20:30, 30:45] = 1
    masks[1, 30:38, 2:12] = 3
    masks[2, 17, 23] = 1
    masks[3, :9, -12:] = 1
    return masks


def dice(a, b):
    return 2 * ((a > 0) & (b > 0)).sum() / ((a > 0).sum() + (b > 0).sum())


def noise(seed, shape=(40, 56)):
    return np.random.default_rng(seed).integers(0, 256, (*shape, 3), np.uint8)


def write_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_dataset(folder, examples):
    """``examples`` maps a name to an image and a mask."""
    for name, (image, mask) in examples.items():
        write_image(folder / "images" / f"{name}.png", image)
        write_image(folder / "masks" / f"{name}.png", (mask > 0) * np.uint8(255))
    return folder


def write_video(path, frames, codec="libx264", options=None, *, times=None, prepare=None, **muxer):
    """``times`` are in milliseconds; ``prepare`` may change the stream before it opens."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", **muxer) as video:
        stream = video.add_stream(codec, 25, options or {"crf": "14"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.bit_rate = 0 if codec == "libx264" else 2_000_000
        if times:
            stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels)
            if times:
                frame.pts, frame.time_base = times[index], Fraction(1, 1000)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return path


def write_tiny_model(path, seed=0):
    torch.manual_seed(seed)
    save_checkpoint(BPTrans(TINY), path, Provenance())
    return path


def add(project, *paths):
    added = finish(add_paths(project, paths))
    assert not added.failures
    return [project.sources[number] for number in added.sources]


def prediction(
    labels, origin="model@0", *, confidence=0.9, expected_error=0.1, sharpness=1.0, look=0
):
    descriptor = np.random.default_rng(look).bytes(64)
    mask = encode_mask(labels)
    return Prediction(origin, mask, confidence, expected_error, sharpness, descriptor, None)


def review(labels, state=State.CORRECTED, origin=BY_HAND):
    return ReviewRecord(state, origin, encode_mask(labels), "AB", Action.new("draw"))


def save_reviews(project, reviews):
    project.reviews.add(reviews)


def stored(project, source, frame=0):
    """A frame's state and mask."""
    record = project.frames.record(FrameId(source, frame))
    return record.state, decode_mask(record.mask) if record.stored_mask else None


def answers(project):
    """Every mask of a project, by source name and frame."""
    return {
        (source.name, record.key.frame): record.mask
        for source in project.sources
        for record in project.frames.records(source.id)
        if record.stored_mask
    }


def segmented_video(project, path, stretches, *, frames=300, confidences=None):
    """A video at 10 frames a second whose predictions have a polyp in each range of ``stretches``.

    ``confidences`` gives some of the other frames theirs.
    """
    times = [100 * index for index in range(frames)]
    picture = noise(len(str(path)) + len(list(project.sources)))
    (source,) = add(project, write_video(path, [picture] * frames, times=times))
    polyp = disc((40, 56), (20, 20), 8).astype(np.uint8)
    predictions = {}
    for index in range(frames):
        if any(index in stretch for stretch in stretches):
            predictions[FrameId(source.id, index)] = prediction(polyp)
        else:
            confidence = (confidences or {}).get(index, 0.01)
            predictions[FrameId(source.id, index)] = prediction(0 * polyp, confidence=confidence)
    project.frames.save_predictions(predictions)
    return source


def segmented_stills(project, folder, count):
    """Each has a polyp, and the later ones are the more doubtful."""
    for number in range(count):
        write_image(folder / f"{number:03d}.png", noise(number))
    sources = add(project, folder)
    polyp = disc((40, 56), (20, 20), 8).astype(np.uint8)
    project.frames.save_predictions(
        {
            FrameId(source.id, 0): prediction(polyp, expected_error=number / count)
            for number, source in enumerate(sources)
        }
    )
    return sources
