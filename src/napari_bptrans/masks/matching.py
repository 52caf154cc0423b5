"""Decides which polyp of one frame is which polyp of another."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def match(costs: np.ndarray, gate: float) -> list[tuple[int, int]]:
    """The cheapest one-to-one pairs of a row and a column, by row, each costing under ``gate``."""
    # Clipped, so that how bad an impossible pair is cannot break up a good one.
    rows, columns = linear_sum_assignment(np.minimum(costs, gate))
    return [(int(r), int(c)) for r, c in zip(rows, columns, strict=True) if costs[r, c] < gate]
