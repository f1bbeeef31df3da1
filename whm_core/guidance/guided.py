"""Guided retrieval: the candidates whose known futures lie nearest a forecast of the query's.

This is the best ranking for AnalogFutureMSE. Its neighbours huddle round the forecast, so their
spread says nothing about risk: `scenarios` is for that.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from whm_core.guidance.crossfit import Anchors, choose_windows, describe, fit_guide, make_examples
from whm_core.guidance.guides import Network, Ridge
from whm_core.protocol.retriever import Guide, History, Neighbours, Retrieve
from whm_core.protocol.windows import Queries, mean_squared_difference
from whm_core.retrieval.pattern import rerank
from whm_core.retrieval.search import Index, Pool


@dataclass(frozen=True, kw_only=True)
class Guided:
    guide: Guide | None = None  # None: a blend of a small network and a ridge regression
    in_pool: bool = False  # choose within Pattern's pool, and not from the whole memory
    max_windows: int = 200_000  # that the guide learns from
    paper_windows: bool = False  # learn only from the queries that the paper's reranker learns from
    precision: str = "auto"

    batched = True

    def fit(self, history: History, seed: int) -> Retrieve:
        forecast, memory, settings = (
            self.forecaster(history, seed),
            history.memory,
            history.settings,
        )
        if self.in_pool:

            def score(queries: Queries, pool: Pool) -> np.ndarray:
                return -mean_squared_difference(forecast(queries), memory.future, pool.index)

            return rerank(history, score)
        index = Index(memory, memory.future, by="distance", scope=settings.scope)
        return lambda queries: Neighbours(
            memory, index.search(queries, forecast(queries), settings.k).index
        )

    def forecaster(self, history: History, seed: int) -> Callable[[Queries], np.ndarray]:
        """The guide's own forecast of each query's future, from the task's lookback alone."""
        if self.paper_windows:
            windows = Anchors.of(history.train.queries, history.validation.queries)
        else:
            windows = choose_windows(history, self.max_windows, seed)
        examples = make_examples(history, windows, history.settings.lookback)
        default: list[Guide] = [
            Network(huber=history.scale, precision=self.precision, seed=seed),
            Ridge(),
        ]
        forecast, _ = fit_guide(default if self.guide is None else [self.guide], examples, power=2)
        return lambda queries: forecast(
            *describe(history, queries.past, queries.channel, queries.time)
        )
