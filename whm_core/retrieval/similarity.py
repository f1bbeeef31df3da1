"""Fixed rules that the paper sets against Pattern (appendix G). None of them learns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from whm_core.protocol.retriever import History, Neighbours, Retrieve
from whm_core.protocol.windows import Queries, mean_squared_difference
from whm_core.retrieval.pattern import rerank, unit_length
from whm_core.retrieval.search import Index, Pool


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
