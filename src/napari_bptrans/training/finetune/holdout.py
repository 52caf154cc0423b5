"""Sets reviewed frames aside to judge a fine-tune on, where it cannot have learnt them by heart."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence

import numpy as np
from scipy import sparse

from napari_bptrans.masks.appearance import directions, near_copies
from napari_bptrans.training.finetune.reviewed_frames import ReviewedFrame

_SHARE = 0.25
_MOST = 0.5
APART = 25  # Frames of one clip that are closer than this are neighbours.


def scenes(descriptors: list[bytes]) -> np.ndarray:
    """A number for each frame, which near-copies share."""
    looks = directions(descriptors)
    blocks = np.array_split(looks, len(looks) // 500 + 1)  # A validation set can be large.
    pairs = sparse.vstack([sparse.csr_array(near_copies(block, looks)) for block in blocks])
    return sparse.csgraph.connected_components(pairs)[1]


def hold_out(
    lessons: Sequence[ReviewedFrame], learnt: Collection[str] = ()
) -> tuple[list[ReviewedFrame], list[ReviewedFrame]]:
    """Frames to train on, and frames to judge on; there may be none of those.

    Whole clips or subfolders are set aside where there are several; else a far end of the one
    clip, or single stills. ``learnt`` identifies frames that the parent was trained on.
    """
    if len({lesson.group for lesson in lessons}) > 1:
        kept, held = _whole_groups(lessons, [lesson.group for lesson in lessons], learnt)
    elif lessons[0].source.is_still:
        kept, held = _whole_groups(
            lessons, scenes([lesson.descriptor for lesson in lessons]).tolist(), learnt
        )
    else:
        kept, held = _far_end(lessons)
    if not held or not any(lesson.mask.any() for lesson in kept):
        return list(lessons), []
    copied = near_copies(
        *(directions([lesson.descriptor for lesson in side]) for side in (held, kept))
    )
    fair = [
        lesson
        for lesson, copies in zip(held, copied, strict=True)
        if not copies.any() and lesson.identity not in learnt
    ]
    return (kept, fair) if fair else (list(lessons), [])


def _whole_groups(
    lessons: Sequence[ReviewedFrame], names: Sequence[Hashable], learnt: Collection[str]
) -> tuple[list[ReviewedFrame], list[ReviewedFrame]]:
    groups = defaultdict(list)
    for name, lesson in zip(names, lessons, strict=True):
        groups[name].append(lesson)
    fresh = [g for g in groups.values() if any(lesson.identity not in learnt for lesson in g)]
    polyps = sum(lesson.mask.any() for lesson in lessons)
    held: list[ReviewedFrame] = []
    # An order of content, so that much the same groups are set aside as the project grows.
    for group in sorted(fresh, key=lambda group: zlib.crc32(group[0].identity.encode())):
        both = held + group
        held_polyps, both_polyps = (sum(x.mask.any() for x in side) for side in (held, both))
        wanted = len(held) < _SHARE * len(lessons) or (both_polyps and not held_polyps)
        if (
            wanted
            and len(both) <= _MOST * len(lessons) + 0.5
            and both_polyps <= _MOST * polyps + 0.5
        ):
            held = both
    return [lesson for lesson in lessons if lesson not in held], held


def _far_end(lessons: Sequence[ReviewedFrame]) -> tuple[list[ReviewedFrame], list[ReviewedFrame]]:
    """A clip's earlier and later frames. Those that neighbour the earlier ones are in neither."""
    ordered = sorted(lessons, key=lambda lesson: lesson.frame)

    def beyond(cut: int) -> list[ReviewedFrame]:
        return [x for x in ordered[cut:] if x.frame - ordered[cut - 1].frame >= APART]

    cuts = range(max(round(len(ordered) * (1 - _MOST)), 1), len(ordered) + 1)
    cut = max(cuts, key=lambda cut: (min(len(beyond(cut)), _SHARE * len(ordered)), cut))
    return ordered[:cut], beyond(cut)
