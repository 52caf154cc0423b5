"""Sets whole groups of frames aside for validation, so that no clip is on both sides."""

import itertools
import zlib
from collections.abc import Mapping


def validation_groups(sizes: Mapping[str, int], share: float) -> set[str]:
    """The groups that come nearest to ``share`` of the frames; some are always left to train on.

    The order follows from the names alone, so much the same groups are chosen as the data grows.
    """
    names = sorted(sizes, key=lambda name: (zlib.crc32(name.encode()), name))
    running = list(itertools.accumulate(sizes[name] for name in names))
    if not share or len(names) < 2:
        return set()
    last = min(range(len(names) - 1), key=lambda place: abs(running[place] - share * running[-1]))
    return set(names[: last + 1])
