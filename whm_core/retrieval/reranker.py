"""Learned, the paper's method: a reranker of Pattern's pool, trained on futures (appendix C.2)."""

from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from whm_core.cache import Arrays, cached
from whm_core.protocol.retriever import History, Retrieve
from whm_core.protocol.windows import Queries, RobustScaler, Windows, mean_squared_difference
from whm_core.retrieval.network import Lists, PairFeatures, Reranker
from whm_core.retrieval.pattern import pattern_pool, prior_distance, rerank
from whm_core.retrieval.search import Pool, top
from whm_core.threads import one_thread
from whm_core.training import Hardware, Objective, Schedule, restored, select_and_refit

_TEMPERATURE = 0.5


@dataclass(frozen=True, kw_only=True)
class Supervision:
    """A distance for every (query, candidate) pair, for each use that training has for one."""

    select: np.ndarray  # phase A learns from these, on the training queries
    judge: np.ndarray  # and chooses its epoch by these, on the validation queries
    refit: tuple[np.ndarray, np.ndarray]  # phase B learns from both sets of queries
    # The validation queries' and memory's futures, to choose the epoch by ForecastMSE instead.
    judge_futures: tuple[np.ndarray, np.ndarray] | None = None


def standardise(values: np.ndarray, real: np.ndarray | bool = True) -> np.ndarray:
    """Within each pool, over its real candidates."""
    spread = np.maximum(values.std(axis=1, keepdims=True, where=real), 1e-6)
    return (values - values.mean(axis=1, keepdims=True, where=real)) / spread


def soft_targets(distance: np.ndarray, similarity: np.ndarray) -> Tensor:
    """Equation 6. The places that pad a short pool get no weight."""
    targets = torch.empty(distance.shape)
    for start in range(0, len(distance), 4096):
        rows = slice(start, start + 4096)
        real = np.isfinite(similarity[rows])
        logits = -standardise(distance[rows], True if real.all() else real) / _TEMPERATURE
        targets[rows] = torch.softmax(torch.tensor(np.where(real, logits, -np.inf)), dim=1)
    return targets


def listwise_objective(features: PairFeatures, targets: Tensor, hardware: Hardware) -> Objective:
    """Equation 7."""
    targets = targets.to(hardware.device)

    def loss(model: Reranker, rows: Tensor) -> Tensor:
        scores = features.mask(model(features[rows], hardware.dtype), rows)
        return torch.nn.functional.cross_entropy(scores, targets.index_select(0, rows))

    return Objective(len(features), loss, replayable=True)


@cached
def train_reranker(
    training: Lists,
    validation: Lists,
    supervision: Supervision,
    k: int,
    schedule: Schedule,
    hardware: Hardware,
    seed: int,
) -> Arrays:
    """The weights of the "selected" and the "refit" network, and the validation "errors"."""
    sets = training, validation
    features = [PairFeatures(lists, hardware.device, reused=True) for lists in sets]

    def objective(number: int, distance: np.ndarray) -> Objective:
        targets = soft_targets(distance, sets[number].similarity)
        return listwise_objective(features[number], targets, hardware)

    def validation_error(model: Reranker) -> float:
        chosen = top(model.score(features[1]), k)
        if supervision.judge_futures is None:
            return float(np.take_along_axis(supervision.judge, chosen, axis=1).mean(dtype=float))
        truth, known = supervision.judge_futures
        forecast = known[np.take_along_axis(validation.index, chosen, axis=1)].mean(axis=1)
        return float(np.square(forecast - truth).mean(dtype=float))

    refit = [objective(number, distance) for number, distance in enumerate(supervision.refit)]
    select = (
        refit[0] if supervision.select is supervision.refit[0] else objective(0, supervision.select)
    )
    return select_and_refit(
        lambda: Reranker(training.width).to(hardware.device),
        select,
        validation_error,
        refit,
        schedule,
        seed,
    )


def score_lists(weights: np.ndarray, lists: Lists, device: str) -> np.ndarray:
    model = restored(partial(Reranker, lists.width), weights).to(device)
    return model.score(PairFeatures(lists, device, reused=False))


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

        def objective(number: int, stream: int, mean_future: np.ndarray) -> np.ndarray:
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
            select=objective(0, 100_000, history.train_mean_future),
            judge=true[1],
            refit=(
                objective(0, 200_000, history.mean_future),
                objective(1, 300_000, history.mean_future),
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
