"""Sets reviewed frames aside to judge a fine-tune on, where it cannot have learnt them by heart."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from itertools import compress

import numpy as np
from scipy import sparse

from napari_bptrans.masks.appearance import near_copies, unit_vectors
from napari_bptrans.splitting import validation_groups
from napari_bptrans.training.finetune.reviewed_frames import ReviewedFrame

_SHARE = 0.25
_MOST = 0.5  # No group with more of the frames, or of the polyps, is lost to training.
_APART_SECONDS = 1.0  # Frames of one clip that are closer than this show much the same.


def scenes(descriptors: list[bytes]) -> np.ndarray:
    """A number for each frame, which near-copies share."""
    vectors = unit_vectors(descriptors)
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
    vectors = (unit_vectors([x.descriptor for x in side]) for side in (held, kept))
    fair = [x for x in compress(held, ~near_copies(*vectors).any(1)) if x.identity not in learnt]
    return (kept, fair) if fair else (list(frames), [])


def _whole_groups(
    frames: Sequence[ReviewedFrame], groups: Sequence[Hashable], learnt: Collection[str]
) -> tuple[list[ReviewedFrame], list[ReviewedFrame]]:
    # Named by content, so that much the same groups are set aside when files are renamed.
    first: dict[Hashable, str] = {}
    names = [first.setdefault(group, x.identity) for group, x in zip(groups, frames, strict=True)]
    sizes, polyps = Counter(names), Counter(compress(names, (x.mask.any() for x in frames)))
    excluded = sizes.keys() - compress(names, (x.identity not in learnt for x in frames))
    for counts in (sizes, polyps):
        excluded |= {name for name in counts if counts[name] > _MOST * counts.total() + 0.5}
    # Groups with polyps and groups without are split apart, so that each side gets both kinds.
    held = validation_groups(polyps, _SHARE, excluded=excluded)
    empty = {name: size for name, size in sizes.items() if name not in polyps}
    held |= validation_groups(empty, _SHARE, excluded=excluded)
    is_held = np.isin(names, list(held or validation_groups(sizes, _SHARE, excluded=excluded)))
    return list(compress(frames, ~is_held)), list(compress(frames, is_held))


def _far_end(frames: Sequence[ReviewedFrame]) -> tuple[list[ReviewedFrame], list[ReviewedFrame]]:
    """A clip's earlier and later frames. Those that neighbour the earlier ones are in neither."""
    ordered = sorted(frames, key=lambda x: x.frame)

    def beyond(cut: int) -> list[ReviewedFrame]:
        return [x for x in ordered[cut:] if x.seconds >= ordered[cut - 1].seconds + _APART_SECONDS]

    cuts = range(max(round(len(ordered) * (1 - _MOST)), 1), len(ordered) + 1)
    cut = max(cuts, key=lambda cut: (min(len(beyond(cut)), _SHARE * len(ordered)), cut))
    return ordered[:cut], beyond(cut)
