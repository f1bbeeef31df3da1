"""SARAF's retrieval rule (Zhou et al. 2026), matched to the paper's protocol (appendix D.2)."""

from dataclasses import dataclass

import numpy as np

from whm_core.protocol.randomness import query_uniforms
from whm_core.protocol.retriever import History, Retrieve
from whm_core.protocol.windows import EPSILON, Queries
from whm_core.retrieval.pattern import rerank
from whm_core.retrieval.search import Pool

_SEGMENTS = 6
_TEMPERATURE = 0.1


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
