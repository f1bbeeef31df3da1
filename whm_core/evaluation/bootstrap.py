"""The one bootstrap: moving blocks of anchors, with or without resampling the seeds."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

REPLICATES = 5000


@dataclass(frozen=True)
class Paired:
    """Two methods' errors on the same queries, summed for each seed and anchor in time order."""

    baseline: np.ndarray  # (seeds, anchors)
    method: np.ndarray  # (seeds, anchors)
    count: np.ndarray  # queries at each anchor; 0 where only another horizon has any


@dataclass(frozen=True)
class Difference:
    """Baseline minus method, so that above zero favours the method, with 95% intervals."""

    estimate: float  # every anchor counts alike, as in the paper's test
    low: float
    high: float
    p_value: float  # one-sided
    gain_percent: float  # of the baseline's error; every query counts alike, as in the tables
    gain_low: float
    gain_high: float


def block_indices(n: int, block: int, replicates: int, rng: np.random.Generator) -> np.ndarray:
    """(replicates, n) positions: runs of `block` from uniform starts, cut to length."""
    starts = rng.integers(0, n - block + 1, (replicates, -(-n // block)))
    return (starts[:, :, None] + np.arange(block)).reshape(replicates, -1)[:, :n]


@functools.lru_cache(maxsize=4)
def _times_drawn(n: int, block: int, seed: int) -> np.ndarray:
    """How often each replicate holds each anchor. Row 0 is the sample itself."""
    indices = block_indices(n, block, REPLICATES, np.random.default_rng(seed))
    flat = np.bincount((indices + n * np.arange(REPLICATES)[:, None]).ravel(), None, REPLICATES * n)
    return np.vstack([np.ones(n), flat.reshape(REPLICATES, n)])


def paired_bootstrap(
    horizons: Sequence[Paired], *, block: int, resample_seeds: bool = False, seed: int = 0
) -> Difference:
    """The mean difference over horizons that share their anchors. One draw serves them all."""
    drawn = _times_drawn(len(horizons[0].count), block, seed)
    rng = np.random.default_rng([seed, 1])

    def resample(sums: np.ndarray, count: np.ndarray) -> np.ndarray:
        """Each replicate's mean over anchors, and its sum over queries."""
        weight = np.full((len(drawn), len(sums)), 1 / len(sums))
        if resample_seeds:
            weight[1:] = rng.multinomial(len(sums), weight[0], REPLICATES) / len(sums)
        totals = drawn @ np.vstack([sums / np.maximum(count, 1), sums, count > 0]).T
        by_anchor, by_query = (totals[:, :-1].reshape(len(drawn), 2, -1) * weight[:, None]).sum(2).T
        return np.array([by_anchor / np.maximum(totals[:, -1], 1), by_query])

    differences, gains = [], []
    for paired in horizons:
        baseline, method = (resample(s, paired.count) for s in (paired.baseline, paired.method))
        differences.append(baseline[0] - method[0])
        gains.append(100 * (baseline[1] - method[1]) / np.maximum(baseline[1], 1e-30))
    difference, gain = np.mean(differences, axis=0), np.mean(gains, axis=0)
    low, high = np.quantile(difference[1:], [0.025, 0.975])
    gain_low, gain_high = np.quantile(gain[1:], [0.025, 0.975])
    p_value = (1 + np.sum(difference[1:] <= 0)) / (1 + REPLICATES)
    return Difference(difference[0], low, high, float(p_value), gain[0], gain_low, gain_high)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Which tests of a family survive Holm's correction. One side of a 95% interval is 2.5%."""
    order = np.argsort(p_values)
    passes = p_values[order] <= 0.025 / np.arange(len(order), 0, -1)
    return np.logical_and.accumulate(passes)[np.argsort(order)]
