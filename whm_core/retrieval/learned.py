"""Learned, and its control Shuffled Future: the reranker as a retriever."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from whm_core.cache import Arrays
from whm_core.protocol.context import RobustScaler
from whm_core.protocol.retriever import History, Retrieve
from whm_core.protocol.windows import Queries, Windows, mean_squared_difference
from whm_core.retrieval.network import Lists
from whm_core.retrieval.pattern import pattern_pool, rerank
from whm_core.retrieval.prior import prior_distance
from whm_core.retrieval.reranker import Supervision, score_lists, train_reranker
from whm_core.retrieval.search import Pool
from whm_core.threads import one_thread
from whm_core.training import Hardware, Schedule


def shuffled_order(channel: np.ndarray, how: str, rng: np.random.Generator) -> np.ndarray:
    """For each query, the query whose future it is given."""
    if how == "permute_all":
        return rng.permutation(len(channel))
    order = np.arange(len(channel))
    for number in np.unique(channel):
        own = np.flatnonzero(channel == number)
        if how == "permute":
            order[own] = rng.permutation(own)
        elif len(own) > 1:
            order[own] = np.roll(own, rng.integers(1, len(own)))
    return order


@dataclass(frozen=True, kw_only=True)
class Learned:
    shuffled: bool = False  # train on other queries' futures
    deconfounded: bool = False  # train on distances less the prior (appendix E.3)
    sees_futures: bool = False  # not in the paper: candidates' futures are further inputs
    select_on: Literal["analog_mse", "forecast_mse"] = "analog_mse"  # what chooses the epoch
    select_k: int | None = None  # choose the epoch for this many neighbours, and not the task's
    schedule: Schedule = field(default_factory=Schedule)
    precision: str = "auto"

    batched = True

    def fit(self, history: History, seed: int) -> Retrieve:
        weights = self.train(history, seed)["refit"]
        return rerank(
            history,
            lambda queries, pool: self.score(weights, history, queries, history.memory, pool),
        )

    def train(self, history: History, seed: int) -> Arrays:
        settings, phases = history.settings, (history.train, history.validation)
        pools = [pattern_pool(phase.queries, phase.memory, settings) for phase in phases]

        def distances(number: int, order: np.ndarray | slice = slice(None)) -> np.ndarray:
            queries, memory = phases[number].queries, phases[number].memory
            return mean_squared_difference(
                queries.future[order], memory.future, pools[number].index
            )

        true = [distances(0), distances(1)]

        def lesson(number: int, stream: int, mean_future: np.ndarray) -> np.ndarray:
            phase, distance = phases[number], true[number]
            if self.shuffled:
                rng = np.random.default_rng(stream + seed)
                distance = distances(
                    number, shuffled_order(phase.queries.channel, settings.shuffle, rng)
                )
            if self.deconfounded:
                return distance - prior_distance(
                    mean_future, phase.queries, phase.memory, pools[number]
                )
            return distance

        futures = history.validation.queries.future, history.validation.memory.future
        supervision = Supervision(
            select=lesson(0, 100_000, history.train_mean_future),
            judge=true[1],
            refit=(
                lesson(0, 200_000, history.mean_future),
                lesson(1, 300_000, history.mean_future),
            ),
            judge_futures=futures if self.select_on == "forecast_mse" else None,
        )
        training, validation = (
            self.lists(history, phase.queries, phase.memory, pool)
            for phase, pool in zip(phases, pools, strict=True)
        )
        hardware, k = Hardware.detect(self.precision), self.select_k or settings.k
        with one_thread():  # what is cached must not depend on who asked for it
            return train_reranker(
                training, validation, supervision, k, self.schedule, hardware, seed
            )

    def score(
        self, weights: np.ndarray, history: History, queries: Queries, memory: Windows, pool: Pool
    ) -> np.ndarray:
        lists = self.lists(history, queries, memory, pool)
        return score_lists(weights, lists, Hardware.detect().device)

    def lists(self, history: History, queries: Queries, memory: Windows, pool: Pool) -> Lists:
        described = memory.context
        if self.sees_futures:
            scale = RobustScaler.fit(history.train.memory.future)
            described = np.hstack([described, scale(memory.future)])
        return Lists(
            query_context=queries.context,
            memory_context=described,
            index=pool.index,
            similarity=pool.score,
        )
