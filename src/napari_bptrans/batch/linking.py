"""Gives a polyp one label through an episode.

It runs after inference and depends on the masks' shapes alone, so the labels are the same
however a run was split, ordered or interrupted.
"""

import numpy as np

from napari_bptrans.masks.codec import decode_crop, encode_crop
from napari_bptrans.masks.polyps import MAX_LABEL, each_polyp
from napari_bptrans.progress import Job, Progress
from napari_bptrans.project.records import State
from napari_bptrans.project.source_record import SourceRecord
from napari_bptrans.project.store import ProjectStore
from napari_bptrans.review.episodes import find_episodes

_BATCH = 256


def link_labels(project: ProjectStore, source: SourceRecord) -> Job[None]:
    """Relabel the predictions of each episode that has new ones. Human labels only guide."""
    frame_status = project.frames.frame_status(source.id)
    frames = frame_status["frame"]
    fresh = frames[frame_status["detected"] & ~frame_status["linked"]]
    for episode in find_episodes(frame_status, frames, project.sources.times(source)[frames]):
        if not ((fresh >= episode.first) & (fresh <= episode.last)).any():
            continue
        last_seen: dict[int, np.ndarray] = {}
        for start in range(episode.first, episode.last + 1, _BATCH):
            yield Progress(f"Matching labels in {source.name}", start, source.frames)
            masks = {}
            stop = min(start + _BATCH, episode.last + 1)
            for record in project.frames.records(source.id, start, stop):
                is_reviewed = record.state > State.PREDICTED
                if is_reviewed and record.has_polyp:
                    last_seen |= _boxes(record.mask)
                if record.prediction:
                    old = record.prediction.mask
                    masks[record.key] = old, old if is_reviewed else _follow(old, last_seen)
            project.frames.save_linked(masks)


def _boxes(mask: bytes) -> dict[int, np.ndarray]:
    """Each label's box in the frame, the largest polyp first."""
    _, outer, crop = decode_crop(mask)
    polyps = sorted(each_polyp(crop), key=lambda polyp: (-polyp[2].sum(), polyp[1]))
    return {label: np.add(box, outer[:2] * 2) for label, box, _ in polyps}


def _follow(mask: bytes, last_seen: dict[int, np.ndarray]) -> bytes:
    """Give each polyp the label of the nearest one seen so far, or else a new one."""
    boxes = _boxes(mask)
    pairs = sorted(
        (int(np.abs(box - seen).sum()), order, known, label)
        for order, (label, box) in enumerate(boxes.items())
        for known, seen in last_seen.items()
    )
    renamed: dict[int, int] = {}
    for *_, known, label in pairs:
        if label not in renamed and known not in renamed.values():
            renamed[label] = known
    for label, box in boxes.items():
        if label not in renamed:
            renamed[label] = next(n for n in range(1, MAX_LABEL + 1) if n not in last_seen)
        last_seen[renamed[label]] = box
    if all(old == new for old, new in renamed.items()):
        return mask
    shape, outer, crop = decode_crop(mask)
    table = np.zeros(MAX_LABEL + 1, np.uint8)
    table[list(renamed)] = list(renamed.values())
    return encode_crop(shape, outer, table[crop])
