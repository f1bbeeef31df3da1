"""Pattern, whose best M windows are the pool that others rerank, and the Candidate Prior."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from whm_core.cache import Arrays, cached, caching_allowed
from whm_core.protocol.retriever import History, Neighbours, Retrieve
from whm_core.protocol.settings import Settings
from whm_core.protocol.windows import EPSILON, Queries, Windows, mean_squared_difference
from whm_core.retrieval.search import Index, Pool


def unit_length(rows: np.ndarray) -> np.ndarray:
    """A row of zeros stays zero, so a flat past scores 0 against everything."""
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), EPSILON)


def pattern_keys(past: np.ndarray, pattern: str = "centred") -> np.ndarray:
    if pattern == "from_start":
        return unit_length(past[:, 1:] - past[:, :1])
    return unit_length(past - past.mean(axis=1, keepdims=True))


def pattern_pool(queries: Queries, memory: Windows, settings: Settings) -> Pool:
    # Contexts and futures play no part, so tasks that differ only in those share one search.
    asked = Queries(
        channel=queries.channel,
        anchor=queries.anchor,
        time=queries.time,
        past=queries.past,
        context=np.empty(0),
    )
    memory = replace(memory, context=np.empty(0), future=np.empty(0))
    size = settings.pool_size
    with caching_allowed(settings.cache):
        found = _pattern_pool(
            asked,
            memory,
            settings.scope,
            settings.pattern,
            max(size, settings.search_depth),
            settings.min_pool,
        )
    return Pool(*(np.ascontiguousarray(found[name][:, :size]) for name in ("index", "score")))


@cached
def _pattern_pool(
    queries: Queries, memory: Windows, scope: str, pattern: str, size: int, at_least: int | None
) -> Arrays:
    index = Index(memory, pattern_keys(memory.past, pattern), by="dot", scope=scope)
    return vars(index.search(queries, pattern_keys(queries.past, pattern), size, at_least=at_least))


def rerank(history: History, score: Callable[[Queries, Pool], np.ndarray]) -> Retrieve:
    """Retrieve the k candidates of each query's pool that `score` ranks highest."""

    def retrieve(queries: Queries) -> Neighbours:
        pool = pattern_pool(queries, history.memory, history.settings)
        return Neighbours(history.memory, pool.best(score(queries, pool), history.settings.k))

    return retrieve


@dataclass(frozen=True)
class Pattern:
    seeded = False
    batched = True

    def fit(self, history: History, seed: int) -> Retrieve:
        return rerank(history, lambda queries, pool: pool.score)


def prior_distance(
    mean_future: np.ndarray, queries: Queries, memory: Windows, pool: Pool
) -> np.ndarray:
    """The paper's b, less a constant for each channel, which no ranking within a pool can see.

    A candidate's mean distance to many futures is its distance to their mean, plus their variance.
    """
    return mean_squared_difference(mean_future[queries.channel], memory.future, pool.index)


@dataclass(frozen=True)
class CandidatePrior:
    seeded = False
    batched = True

    def fit(self, history: History, seed: int) -> Retrieve:
        def score(queries: Queries, pool: Pool) -> np.ndarray:
            return -prior_distance(history.mean_future, queries, history.memory, pool)

        return rerank(history, score)
