"""The fixed rules that the paper sets against Pattern (appendices D.2 and G), and a null."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from whm_core.protocol.retriever import History, Neighbours, Retrieve
from whm_core.protocol.windows import (
    EPSILON,
    Queries,
    Windows,
    mean_squared_difference,
    query_uniforms,
)
from whm_core.retrieval.pattern import rerank, unit_length
from whm_core.retrieval.search import Index, Pool

# SARAF's
_SEGMENTS = 6
_TEMPERATURE = 0.1


def anchored(past: np.ndarray) -> np.ndarray:
    return past - past[:, -1:]


def log_spectrum(past: np.ndarray) -> np.ndarray:
    spectrum = np.fft.rfft(past - past.mean(axis=1, keepdims=True))
    return unit_length(np.log1p(np.abs(spectrum[:, 1:])))


@dataclass(frozen=True)
class Similarity:
    """Search the whole memory by a key made from each past."""

    keys: Callable[[np.ndarray], np.ndarray]
    by: str

    seeded = False
    batched = True

    def fit(self, history: History, seed: int) -> Retrieve:
        memory, settings = history.memory, history.settings
        index = Index(memory, self.keys(memory.past), by=self.by, scope=settings.scope)
        return lambda queries: Neighbours(
            memory, index.search(queries, self.keys(queries.past), settings.k).index
        )


RAW_COSINE = Similarity(unit_length, "dot")
ANCHORED_L2 = Similarity(anchored, "distance")
SPECTRAL = Similarity(log_spectrum, "dot")


@dataclass(frozen=True)
class AnchoredL2InPool:
    seeded = False
    batched = True

    def fit(self, history: History, seed: int) -> Retrieve:
        keys = anchored(history.memory.past)

        def score(queries: Queries, pool: Pool) -> np.ndarray:
            return -mean_squared_difference(anchored(queries.past), keys, pool.index)

        return rerank(history, score)


@dataclass(frozen=True)
class PatternContext:
    """The mean of two ranks within the pool: by Pattern, and by nearness of context."""

    seeded = False
    batched = True

    def fit(self, history: History, seed: int) -> Retrieve:
        def score(queries: Queries, pool: Pool) -> np.ndarray:
            gap = mean_squared_difference(queries.context, history.memory.context, pool.index)
            context_rank = gap.argsort(axis=1, kind="stable").argsort(axis=1)
            return -(context_rank + np.arange(gap.shape[1])) / 2  # the pool is in Pattern's order

        return rerank(history, score)


def stationarity(history: History) -> float:
    """From 0 to 1: how little the mean and spread move between the sixths of a training past."""
    lookback = history.settings.lookback
    length, count = lookback // _SEGMENTS, history.train_end - lookback
    spread, drift = np.zeros(count), np.zeros((2, count))
    for channel in history.values[:, : history.train_end]:
        spread += _rolling_moments(channel, lookback)[1, :count]
        moments = _rolling_moments(channel, length)
        segments = [moments[:, n * length : n * length + count] for n in range(_SEGMENTS)]
        drift += np.std(segments, axis=0, ddof=1)
    channels = len(history.values)
    return float(1 - np.minimum(1, drift / channels / (spread / channels + EPSILON)).mean())


def _rolling_moments(values: np.ndarray, length: int) -> np.ndarray:
    """The mean and the sample standard deviation of every run of `length` values."""
    powers = np.pad(values.astype(float), (1, 0)) ** np.array([[1], [2]])
    totals = powers.cumsum(axis=1)
    mean, mean_square = (totals[:, length:] - totals[:, :-length]) / length
    return np.array([mean, np.sqrt(np.maximum(mean_square - mean**2, 0) * length / (length - 1))])


def diversify(similarity: np.ndarray, relevance: float, draws: np.ndarray) -> np.ndarray:
    """Keep each pool's best, then draw more, favouring scores unlike those already chosen.

    Returns scores that rank the chosen in the order of their choosing, and the rest below them.
    """
    rows = np.arange(len(similarity))
    scores = np.full(similarity.shape, -np.inf)
    redundancy = np.full_like(similarity, -np.inf)
    chosen = np.zeros(len(similarity), int)
    scores[rows, chosen] = 0
    for turn, draw in enumerate(draws.T, start=1):
        redundancy = np.maximum(redundancy, 1 - np.abs(similarity - similarity[rows, chosen, None]))
        merit = relevance * similarity - (1 - relevance) * redundancy
        running = (np.exp(merit / _TEMPERATURE) * np.isinf(scores)).cumsum(axis=1, dtype=float)
        chosen = (running <= draw[:, None] * running[:, -1:]).sum(axis=1)
        scores[rows, chosen] = -turn
    return scores


@dataclass(frozen=True)
class SarafMatched:
    batched = True

    def fit(self, history: History, seed: int) -> Retrieve:
        relevance = 0.3 + 0.6 * stationarity(history)

        def score(queries: Queries, pool: Pool) -> np.ndarray:
            draws = query_uniforms(queries, seed, history.settings.k - 1)
            return diversify(pool.score, relevance, draws)

        return rerank(history, score)


@dataclass(frozen=True)
class QueryBlind:
    """A null that never reads the query's past or context, and so cannot know what comes next.

    All queries of a channel get the same windows: those whose futures lie nearest the channel's
    mean future, which is the best fixed choice for AnalogFutureMSE. With `spread`, they get windows
    drawn at random, whose futures show the channel's whole range: the fixed choice for CRPS.
    """

    spread: bool = False

    batched = True

    @property
    def seeded(self) -> bool:
        return self.spread

    def fit(self, history: History, seed: int) -> Retrieve:
        memory, settings = history.memory, history.settings
        index = Index(memory, memory.future, by="distance", scope=settings.scope)

        def retrieve(queries: Queries) -> Neighbours:
            if self.spread:
                return Neighbours(memory, at_random(queries, memory, settings.k, seed))
            typical = history.mean_future[queries.channel]
            return Neighbours(memory, index.search(queries, typical, settings.k).index)

        return retrieve


def at_random(queries: Queries, memory: Windows, k: int, seed: int) -> np.ndarray:
    """One window from each k-th of the channel's history. The memory is in channel order."""
    first, end = (
        np.searchsorted(memory.channel, queries.channel, side) for side in ("left", "right")
    )
    edges = first[:, None] + np.arange(k + 1) * (end - first)[:, None] // k
    return edges[:, :-1] + (query_uniforms(queries, seed, k) * np.diff(edges)).astype(int)
