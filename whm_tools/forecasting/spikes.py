"""Keeping one wild reading out of what the guide learns. Episodes still show it as it was."""

import numpy as np


def robust_scale(column: np.ndarray) -> tuple[float, float]:
    """A centre and a spread that the outer 1% on either side cannot move."""
    for values in (column.clip(*np.quantile(column, [0.01, 0.99], method="nearest")), column):
        if np.ptp(values):
            return values.mean(), values.std()
    return column[0], 1.0


def widest_jump(values: np.ndarray) -> float:
    """How far a reading may stand from its recent median before it is taken for a spike."""
    return 4 * float(np.nanquantile(np.abs(values - _recent_median(values)), 0.99, method="lower"))


def tamed(values: np.ndarray, jump: float) -> np.ndarray:
    """A spike is cut down to `jump`. A lasting shift of level is let through a step later."""
    median = _recent_median(values)
    return values.clip(median - jump, median + jump)


def _recent_median(values: np.ndarray) -> np.ndarray:
    """Of each reading and the two before it."""
    present = ~np.isnan(values)
    padded = np.pad(values[present], (2, 0), mode="edge")
    first, second, third = padded[:-2], padded[1:-1], padded[2:]
    median = values.copy()
    median[present] = third.clip(np.minimum(first, second), np.maximum(first, second))
    return median
