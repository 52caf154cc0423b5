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
    vectors = directions(descriptors)
    blocks = np.array_split(vectors, len(vectors) // 500 + 1)  # A validation set can be large.
    pairs = sparse.vstack([sparse.csr_array(near_copies(block, vectors)) for block in blocks])
    return sparse.csgraph.connected_components(pairs)[1]


def hold_out(
    frames: Sequence[ReviewedFrame], learnt: Collection[str] = ()
) -> tuple[list[ReviewedFrame], list[ReviewedFrame]]:
    """Frames to train on, and frames to judge on; there may be none of those.

    Whole clips or subfolders are set aside where there are several; else a far end of the one
    clip, or single stills. ``learnt`` identifies frames that the parent was trained on.
    """
    if len({x.group for x in frames}) > 1:
        kept, held = _whole_groups(frames, [x.group for x in frames], learnt)
    elif frames[0].source.is_still:
        kept, held = _whole_groups(frames, scenes([x.descriptor for x in frames]).tolist(), learnt)
    else:
        kept, held = _far_end(frames)
    if not held or not any(x.mask.any() for x in kept):
        return list(frames), []
    copied = near_copies(*(directions([x.descriptor for x in side]) for side in (held, kept)))
    fair = [
        x
        for x, copies in zip(held, copied, strict=True)
        if not copies.any() and x.identity not in learnt
    ]
    return (kept, fair) if fair else (list(frames), [])


def _whole_groups(
    frames: Sequence[ReviewedFrame], names: Sequence[Hashable], learnt: Collection[str]
) -> tuple[list[ReviewedFrame], list[ReviewedFrame]]:
    groups = defaultdict(list)
    for name, x in zip(names, frames, strict=True):
        groups[name].append(x)
    fresh = [g for g in groups.values() if any(x.identity not in learnt for x in g)]
    polyps = sum(x.mask.any() for x in frames)
    held: list[ReviewedFrame] = []
    # An order of content, so that much the same groups are set aside as the project grows.
    for group in sorted(fresh, key=lambda group: zlib.crc32(group[0].identity.encode())):
        both = held + group
        held_polyps, both_polyps = (sum(x.mask.any() for x in side) for side in (held, both))
        wanted = len(held) < _SHARE * len(frames) or (both_polyps and not held_polyps)
        if (
            wanted
            and len(both) <= _MOST * len(frames) + 0.5
            and both_polyps <= _MOST * polyps + 0.5
        ):
            held = both
    return [x for x in frames if x not in held], held


def _far_end(frames: Sequence[ReviewedFrame]) -> tuple[list[ReviewedFrame], list[ReviewedFrame]]:
    """A clip's earlier and later frames. Those that neighbour the earlier ones are in neither."""
    ordered = sorted(frames, key=lambda x: x.frame)

    def beyond(cut: int) -> list[ReviewedFrame]:
        return [x for x in ordered[cut:] if x.frame - ordered[cut - 1].frame >= APART]

    cuts = range(max(round(len(ordered) * (1 - _MOST)), 1), len(ordered) + 1)
    cut = max(cuts, key=lambda cut: (min(len(beyond(cut)), _SHARE * len(ordered)), cut))
    return ordered[:cut], beyond(cut)
