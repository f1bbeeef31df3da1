"""Windows: a past that ends just before an anchor, and the future that starts at it."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

EPSILON = 1e-8


@dataclass(frozen=True, kw_only=True)
class Queries:
    """What is known of windows at their anchors, a row each. There is no future here."""

    channel: np.ndarray
    anchor: np.ndarray  # the row of the future's first step
    time: np.ndarray  # the same moment on a clock that all channels share
    past: np.ndarray  # (windows, lookback)
    context: np.ndarray  # (windows, features), scaled

    def __len__(self) -> int:
        return len(self.anchor)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})


@dataclass(frozen=True, kw_only=True)
class Windows(Queries):
    """Windows whose futures have been observed."""

    future: np.ndarray  # (windows, horizon), as changes from the past's last value
    end: np.ndarray  # the time of the future's last step

    def without_futures(self) -> Queries:
        return Queries(**{field.name: getattr(self, field.name) for field in fields(Queries)})


def pasts(values: np.ndarray, channel: np.ndarray, anchor: np.ndarray, steps: int) -> np.ndarray:
    """The steps before each anchor. Where a channel has fewer, its first value is repeated."""
    padding = max(0, steps - anchor.min(initial=steps))
    if padding:
        values = np.pad(values, ((0, 0), (padding, 0)), mode="edge")
    return sliding_window_view(values, steps, axis=1)[channel, anchor + padding - steps]


def futures(values: np.ndarray, channel: np.ndarray, anchor: np.ndarray, steps: int) -> np.ndarray:
    """The steps from each anchor on, less the value before it. `values` is (channels, rows)."""
    ahead = sliding_window_view(values, steps, axis=1)[channel, anchor]
    return ahead - values[channel, anchor - 1, None]


def mean_squared_difference(
    queries: np.ndarray, memory: np.ndarray, index: np.ndarray
) -> np.ndarray:
    """Between each query's row and the memory's rows at `index`. On futures, the paper's d."""
    result = np.empty(index.shape, np.float32)
    chunk = max(1, 2**18 // (index.shape[1] * memory.shape[1]))  # stays in the processor's cache
    for start in range(0, len(index), chunk):
        rows = slice(start, start + chunk)
        gap = memory[index[rows]] - queries[rows, None]
        result[rows] = np.einsum("qch,qch->qc", gap, gap) / memory.shape[1]
    return result


def admissible(query_time: np.ndarray, candidate_end: np.ndarray) -> np.ndarray:
    """The one rule: all of a candidate's future must have been seen before the query's anchor."""
    return candidate_end < query_time


def context_features(past: np.ndarray) -> np.ndarray:
    lookback = past.shape[1]
    short = past[:, -max(8, lookback // 4) :]
    mean, spread, last = past.mean(axis=1), past.std(axis=1) + EPSILON, past[:, -1]
    grid = np.linspace(-1, 1, lookback, dtype=past.dtype)
    earlier, later = (
        part - part.mean(axis=1, keepdims=True) for part in (past[:, :-1], past[:, 1:])
    )
    norms = np.linalg.norm(earlier, axis=1) * np.linalg.norm(later, axis=1)
    features = (
        (last - mean) / spread,
        (short.mean(axis=1) - mean) / spread,
        (last - short[:, 0]) / spread,
        (last - past[:, 0]) / spread,
        (np.diff(short).std(axis=1) + EPSILON) / (np.diff(past).std(axis=1) + EPSILON),
        ((past - mean[:, None]) * grid).sum(axis=1) / (grid * grid).sum() / spread,
        (earlier * later).sum(axis=1) / (norms + EPSILON),
    )
    return np.stack(features, axis=1)


@dataclass(frozen=True)
class RobustScaler:
    median: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> "RobustScaler":
        low, median, high = np.percentile(features, [25, 50, 75], axis=0).astype(features.dtype)
        return cls(median, np.where(high - low < 1e-5, 1, high - low))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return np.clip((features - self.median) / self.spread, -8, 8)


def query_uniforms(queries: Queries, seed: int, count: int) -> np.ndarray:
    """(queries, count) draws from [0, 1), each a hash of the seed, channel, anchor and column."""
    state = _mix(np.full((1, 1), seed, np.uint64))
    for part in (queries.channel[:, None], queries.anchor[:, None], np.arange(count)):
        state = _mix(state + part.astype(np.uint64))
    return (state >> np.uint64(11)) / 2.0**53


def _mix(state: np.ndarray) -> np.ndarray:
    """One step of SplitMix64 (Steele, Lea and Flood 2014)."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return state ^ (state >> np.uint64(31))
