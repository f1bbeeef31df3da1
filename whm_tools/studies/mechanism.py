"""The mechanism study's own rankings: a hand-crafted reranker, a mixture, and the oracle."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from whm_core.evaluation.metrics import ndcg
from whm_core.protocol.retriever import History, Neighbours, Retrieve
from whm_core.protocol.task import Task
from whm_core.protocol.windows import Queries, Windows, mean_squared_difference
from whm_core.retrieval.pattern import pattern_pool, prior_distance, rerank
from whm_core.retrieval.reranker import FittedReranker, Learned, standardise
from whm_core.retrieval.search import Pool, top
from whm_core.studies.experiment import score_neighbours, score_table


def _validation_pool(history: History) -> tuple[Windows, Windows, Pool]:
    queries, memory = history.validation.queries, history.validation.memory
    return queries, memory, pattern_pool(queries, memory, history.settings)


def _best_weights(history: History, terms: np.ndarray, grid: Iterable[tuple]) -> np.ndarray:
    """The mix of the validation pools' terms with least AnalogFutureMSE, and then most NDCG."""
    queries, memory, pool = _validation_pool(history)
    distance = mean_squared_difference(queries.future, memory.future, pool.index)

    def merit(weights: tuple) -> tuple[float, float]:
        places = top(terms @ np.array(weights, np.float32), history.settings.k)
        return np.take_along_axis(distance, places, axis=1).mean(), -ndcg(distance, places).mean()

    return np.array(min(grid, key=merit), np.float32)


@dataclass(frozen=True)
class Handcrafted:
    """Pattern's score less λ times the distance between contexts, with λ chosen on validation."""

    seeded = False
    batched = True

    def fit(self, history: History, seed: int) -> Retrieve:
        def terms(queries: Queries, memory: Windows, pool: Pool) -> np.ndarray:
            gap = mean_squared_difference(queries.context, memory.context, pool.index)
            return np.dstack([pool.score, -np.sqrt(gap)])

        grid = [(1, weight) for weight in (0.05, 0.1, 0.2, 0.5, 1)]
        weights = _best_weights(history, terms(*_validation_pool(history)), grid)
        return rerank(history, lambda queries, pool: terms(queries, history.memory, pool) @ weights)


@dataclass(frozen=True)
class PriorResidual:
    """Our reading of appendix E.4, which gives no design: a mix of three standardised terms.

    They are Pattern's score, the prior, and the deconfounded reranker's residual. The weights are
    tenths that sum to 1, chosen on validation with a network and a prior that have not seen it.
    """

    learned: Learned
    shuffled: bool = False  # keep the weights, and swap in the residual of the shuffled control

    batched = True

    def fit(self, history: History, seed: int) -> Retrieve:
        residual = replace(self.learned, deconfounded=True)

        def terms(
            fitted: FittedReranker, prior: np.ndarray, queries: Queries, memory: Windows, pool: Pool
        ) -> np.ndarray:
            scores = fitted.score(queries.context, memory.context, pool, memory.future)
            learned = scores - pool.score
            parts = pool.score, -prior_distance(prior, queries, memory, pool), learned
            return np.dstack([standardise(part) for part in parts])

        selected = residual.fitted(history, seed, "selected")
        tenths = [mix for mix in itertools.product(range(11), repeat=3) if sum(mix) == 10]
        on_validation = terms(selected, history.train_mean_future, *_validation_pool(history))
        weights = _best_weights(history, on_validation, tenths)
        refit = replace(residual, shuffled=self.shuffled).fitted(history, seed)

        def score(queries: Queries, pool: Pool) -> np.ndarray:
            return terms(refit, history.mean_future, queries, history.memory, pool) @ weights

        return rerank(history, score)


def oracle_scores(tasks: Iterable[Task]) -> pd.DataFrame:
    """The best that a ranking of the pool could do. It reads the answer, so is no retriever."""
    tables = []
    for task in tasks:
        memory = task.history.memory
        pool = pattern_pool(task.queries, memory, task.settings)
        distance = mean_squared_difference(task.queries.future, memory.future, pool.index)
        best = Neighbours(memory, pool.best(-distance, task.settings.k))
        tables.append(score_table(task, "oracle", 0, score_neighbours(task, best)))
    return pd.concat(tables, ignore_index=True)
