"""The finance study's settings for the reranker, and the rules that it is set against."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from whm_core.cache import Arrays, cache_mode
from whm_core.evaluation import metrics
from whm_core.protocol.retriever import History, Neighbours, Phase, Retrieve
from whm_core.protocol.task import Task
from whm_core.protocol.windows import Queries, RobustScaler, Windows, mean_squared_difference
from whm_core.retrieval.pattern import pattern_pool, rerank
from whm_core.retrieval.reranker import Learned
from whm_core.retrieval.search import Pool, top
from whm_core.training import Schedule
from whm_core.workers import run_units

SAMPLE = 60_000  # queries of each set in an epoch


def finance_learned(*, max_epochs: int = 30, precision: str = "auto") -> Learned:
    schedule = Schedule(max_epochs=max_epochs, min_gain=1e-9, sample=SAMPLE)
    return Learned(select_on="forecast_mse", schedule=schedule, precision=precision)


@dataclass(frozen=True, kw_only=True)
class Trained(Learned):
    """Learned with its networks at hand, for tasks that differ from theirs only in queries or k."""

    networks: Mapping[tuple[int, str, int, int], Arrays]

    def train(self, history: History, seed: int) -> Arrays:
        return self.networks[_model_key(history, seed)]


def _model_key(history: History, seed: int) -> tuple[int, str, int, int]:
    return history.settings.horizon, history.settings.scope, history.settings.pool_size, seed


def train_rerankers(
    tasks: Iterable[Task], learned: Learned, *, seeds: Sequence[int], jobs: int | None
) -> Trained:
    """They are most of the study's work, so all are trained side by side, and only once."""
    units = {
        _model_key(task.history, seed): partial(learned.train, task.history, seed)
        for task in tasks
        for seed in seeds
    }
    networks = run_units(list(units.values()), jobs=jobs, label="Training rerankers")
    return Trained(**vars(learned), networks=dict(zip(units, networks, strict=True)))


def search_pools(tasks: Iterable[Task], *, jobs: int | None) -> None:
    """Put every phase's pools in the cache, so that the units which share them need not race."""
    if cache_mode() == "off":
        return
    units = [
        partial(_search, phase, task.history)
        for task in tasks
        for phase in (
            Phase(task.history.memory, task.queries),
            task.history.validation,
            task.history.train,
        )
    ]
    run_units(units, jobs=jobs, label="Searching for pools")


def _search(phase: Phase, history: History) -> None:
    pattern_pool(phase.queries, phase.memory, history.settings)


def finance_scores(task: Task, neighbours: Neighbours) -> dict[str, np.ndarray]:
    futures, truth = neighbours.futures, task.queries.future
    foreign = neighbours.memory.channel[neighbours.index] != task.queries.channel[:, None]
    return {
        "analog_mse": metrics.analog_mse(futures, truth),
        **metrics.point_scores(futures, truth),
        "other_stock_share": foreign.mean(axis=1),
    }


@dataclass(frozen=True)
class Quietest:
    """A control that ignores the query: the pool's least volatile "past", or smallest "future"."""

    by: str

    seeded = False
    batched = True

    def fit(self, history: History, seed: int) -> Retrieve:
        memory = history.memory
        size = (
            np.diff(memory.past).var(axis=1)
            if self.by == "past"
            else np.square(memory.future).mean(axis=1)
        )
        return rerank(history, lambda queries, pool: -size[pool.index])


@dataclass(frozen=True)
class HandcraftedKernel:
    """s + λ·exp(−D / 2τ²) within the best M, for a distance D between contexts.

    λ, τ and M are chosen by validation ForecastMSE. M goes up to 200, or the task's pool size.
    """

    seeded = False
    batched = True

    def fit(self, history: History, seed: int) -> Retrieve:
        queries, memory = history.validation.queries, history.validation.memory
        pool, largest = pattern_pool(queries, memory, history.settings), history.settings.pool_size
        gap = _context_gap(queries, memory, pool)

        def score(
            pool: Pool, gap: np.ndarray, size: int, weight: float, width: float
        ) -> np.ndarray:
            return pool.score[:, :size] + weight * np.exp(-gap[:, :size] / (2 * width**2))

        def error(choice: tuple[int, float, float]) -> float:
            places = top(score(pool, gap, *choice), history.settings.k)
            chosen = memory.future[np.take_along_axis(pool.index, places, axis=1)]
            return metrics.forecast_mse(chosen, queries.future).mean(dtype=float)

        sizes = sorted({max(min(size, largest), history.settings.k) for size in (25, 50, 100, 200)})
        best = min(itertools.product(sizes, (0.05, 0.1, 0.2, 0.4), (0.5, 1.0, 2.0)), key=error)

        def test_score(queries: Queries, pool: Pool) -> np.ndarray:
            within = score(pool, _context_gap(queries, history.memory, pool), *best)
            return np.pad(within, ((0, 0), (0, largest - best[0])), constant_values=-np.inf)

        return rerank(history, test_score)


def _context_gap(queries: Queries, memory: Windows, pool: Pool) -> np.ndarray:
    """This rule scales contexts by the memory that it is searching."""
    scale = RobustScaler.fit(memory.context)
    return mean_squared_difference(scale(queries.context), scale(memory.context), pool.index)
