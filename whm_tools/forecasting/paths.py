"""Sample paths: today's expectation, plus each episode's surprise at today's size."""

from statistics import NormalDist

import numpy as np

from whm_core.guidance.scenarios import scenario_paths
from whm_tools.forecasting.fitting import AT_A_LIMIT, Fit
from whm_tools.forecasting.outlook import Outlook, is_flat

FEWEST_ALIKE = 10  # episodes, for them to stand in for the rest of a pool
_LARGEST = 10  # spreads; a surprise is not scaled up past this, though it may have been larger


def guided_paths(
    queries: Outlook, memory: Outlook, chosen: np.ndarray, alike: np.ndarray, fit: Fit
) -> np.ndarray:
    """(queries, pool, steps). `alike` marks the episodes that are flat just if their query is.

    A flat spell, as before a launch, says nothing of a series that moves, nor the reverse.
    """
    enough = alike.sum(axis=1) >= min(FEWEST_ALIKE, chosen.shape[1])
    chosen, count = _repeating(chosen, alike | ~enough[:, None])
    paths = _from_surprises(queries, memory, chosen, count, fit)
    if (fresh := ~enough & ~is_flat(queries.past) & (alike.mean(axis=1) < 0.5)).any():
        paths[fresh] = _from_the_past_alone(queries[fresh], chosen.shape[1], fit)
    return paths


def at_a_limit(values: np.ndarray, fit: Fit) -> np.ndarray:
    floor, ceiling = fit.standard_limits
    return (np.abs(values - floor) < AT_A_LIMIT) | (np.abs(values - ceiling) < AT_A_LIMIT)


def _repeating(chosen: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row filled out with those that are kept, and how many they are."""
    count = kept.sum(axis=1, keepdims=True)
    ordered = np.take_along_axis(chosen, (~kept).argsort(axis=1, kind="stable"), axis=1)
    return np.take_along_axis(ordered, np.arange(chosen.shape[1]) % count, axis=1), count


def _from_surprises(
    queries: Outlook, memory: Outlook, chosen: np.ndarray, count: np.ndarray, fit: Fit
) -> np.ndarray:
    surprise, spread = memory.future[chosen] - memory.expected[chosen], queries.spread[:, None]
    most = np.maximum(np.abs(surprise) / spread, _LARGEST)
    shocks = (surprise / memory.spread[chosen]).clip(-most, most)
    # The episodes' middle surprise corrects the guide. Some of it is chance, and more so where
    # they are few and overlap.
    trusted = 2 / 3 * np.minimum(1, count[..., None] / fit.choices.overlap / 10) ** 0.5
    reached = queries.expected[:, None] + shocks * spread
    shocks -= np.median(shocks, axis=1, keepdims=True) * (1 - trusted).astype(np.float32)
    last = queries.past[:, -1, None, None]
    outcome = memory.future[chosen] + memory.past[chosen, -1:]
    for limit, side in zip(fit.standard_limits, (-1, 1), strict=True):
        if np.isfinite(limit):
            # What rested there does again, unless the series has since moved well away from it.
            near = side * (last + reached - limit) > -spread
            near |= (np.abs(queries.past - limit) < AT_A_LIMIT).mean(axis=1)[:, None, None] > 0.5
            shocks[near & (np.abs(outcome - limit) < AT_A_LIMIT)] = side * np.inf
    room = fit.standard_limits[:, None] - queries.past[:, -1]
    paths = scenario_paths(queries.expected, queries.spread, shocks, room)
    # Where most rest, the spread tells how rare a sale is, and not how large.
    rested = np.isinf(shocks).mean(axis=1, keepdims=True) > 0.5
    return np.where(rested, outcome - last, paths)


def _from_the_past_alone(queries: Outlook, count: int, fit: Fit) -> np.ndarray:
    """For a series that has only begun to move: no change, give or take its past's deviation."""
    deviates = np.array([NormalDist().inv_cdf((rank + 0.5) / count) for rank in range(count)])
    low, high = (fit.standard_limits[:, None] - queries.past[:, -1])[..., None]
    return (queries.past.std(axis=1, keepdims=True) * deviates).clip(low, high)[..., None]
