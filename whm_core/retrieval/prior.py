"""Candidate Prior: a ranking of the pool that ignores the query."""

from dataclasses import dataclass

import numpy as np

from whm_core.protocol.retriever import History, Retrieve
from whm_core.protocol.windows import Queries, Windows, mean_squared_difference
from whm_core.retrieval.pattern import rerank
from whm_core.retrieval.search import Pool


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
