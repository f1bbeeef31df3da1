"""Pattern: Pearson correlation of pasts. Its best M windows are the pool that others rerank."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from whm_core.cache import Arrays, cached
from whm_core.protocol.retriever import History, Neighbours, Retrieve
from whm_core.protocol.settings import Settings
from whm_core.protocol.windows import EPSILON, Queries, Windows
from whm_core.retrieval.search import Index, Pool


def unit_length(rows: np.ndarray) -> np.ndarray:
    """A row of zeros stays zero, so a flat past scores 0 against everything."""
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), EPSILON)


def pattern_keys(past: np.ndarray) -> np.ndarray:
    return unit_length(past - past.mean(axis=1, keepdims=True))


def pattern_pool(queries: Queries, memory: Windows, settings: Settings) -> Pool:
    if isinstance(queries, Windows):
        queries = queries.without_futures()
    return Pool(**_pattern_pool(queries, memory, settings.scope, settings.pool_size))


@cached
def _pattern_pool(queries: Queries, memory: Windows, scope: str, size: int) -> Arrays:
    index = Index(memory, pattern_keys(memory.past), by="dot", scope=scope)
    pool = index.search(queries, pattern_keys(queries.past), size)
    return {"index": pool.index.astype(np.int32), "score": pool.score}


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
