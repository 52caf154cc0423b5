"""Sets whole groups of frames aside for validation, so that no clip is on both sides."""

import itertools
import zlib
from collections import Counter
from collections.abc import Collection, Mapping


def validation_groups(
    sizes: Mapping[str, int], share: float, *, excluded: Collection[str] = ()
) -> set[str]:
    """The groups that come nearest to ``share`` of the frames; some are always left to train on.

    The order follows from the names alone, so much the same groups are chosen as the data grows.
    """
    names = sorted(sizes.keys() - excluded, key=lambda name: (zlib.crc32(name.encode()), name))
    names = names[: len(sizes) - 1]
    if not (share and names):
        return set()
    wanted = share * sum(sizes.values())
    gaps = [abs(total - wanted) for total in itertools.accumulate(sizes[name] for name in names)]
    return set(names[: gaps.index(min(gaps)) + 1])


def fold_groups[Group](sizes: Counter[Group], count: int) -> list[set[Group]]:
    """Every group in one of ``count`` folds, with about as many frames in each."""
    folds: list[set[Group]] = [set() for _ in range(count)]
    for group, _ in sizes.most_common():
        min(folds, key=lambda fold: sum(sizes[member] for member in fold)).add(group)
    return folds
