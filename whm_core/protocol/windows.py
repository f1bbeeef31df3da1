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
