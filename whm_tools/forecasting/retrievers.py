"""The retrievers that can be chosen by name, each as keys for the one search."""

import numpy as np

from whm_core.protocol.windows import admissible
from whm_core.retrieval.rules import anchored
from whm_core.retrieval.search import Index, Pool
from whm_tools.forecasting.fitting import Fit
from whm_tools.forecasting.outlook import Outlook, shapes

RETRIEVERS = ("scenarios", "pattern", "anchored_l2", "guided", "learned")


class Search:
    """One memory, as a retriever ranks it."""

    def __init__(self, memory: Outlook, fit: Fit, retriever: str, *, by_level: bool) -> None:
        self.memory, self._fit, self._name, self._by_level = memory, fit, retriever, by_level
        self._by = "dot" if retriever in ("pattern", "learned") else "distance"
        keys = memory.future if retriever == "guided" else self._keys(memory)
        self._index = Index(memory, keys, by=self._by, scope="cross")

    def available(self, queries: Outlook) -> int:
        """How many windows the earliest of the queries may retrieve."""
        return int(np.count_nonzero(admissible(queries.time.min(), self.memory.end)))

    def best(self, queries: Outlook, count: int) -> Pool:
        """Each query's best windows: `count` of them, or all that are available."""
        count = min(count, available := self.available(queries))
        if self._fit.reranker is None:
            return self._index.search(queries, self._keys(queries), count)
        from whm_tools.forecasting.paper import reranked  # it loads torch

        pool = self._index.search(queries, self._keys(queries), min(max(2 * count, 200), available))
        pool = reranked(pool, queries, self.memory, self._fit.reranker)
        return Pool(pool.index[:, :count], pool.score[:, :count])

    def closeness(self, pool: Pool) -> np.ndarray:
        """Scores for readers. Higher is closer, and a distance of 0 gives 1."""
        return pool.score if self._by == "dot" else 1 / (1 + np.sqrt((-pool.score).clip(0)))

    def state(self, windows: Outlook) -> np.ndarray:
        return windows.at_level if self._by_level else windows.in_shape

    def _keys(self, windows: Outlook) -> np.ndarray:
        if self._name == "scenarios":
            return np.hstack([self.state(windows), windows.calendar])
        if self._name == "guided":
            return windows.expected
        return (anchored if self._name == "anchored_l2" else shapes)(windows.past)
