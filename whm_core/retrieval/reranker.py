"""Learned, the paper's method: a reranker of Pattern's pool, trained on futures (appendix C.2).

The distances between a past query's future and its candidates' become soft targets. The network
learns to match them from what is known at the anchor, and so needs no future when it is asked.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from whm_core.cache import Arrays, cached, caching_allowed
from whm_core.errors import WhmError, check_choice
from whm_core.protocol.retriever import History, Retrieve
from whm_core.protocol.windows import (
    RobustScaler,
    context_features,
    mean_squared_difference,
)
from whm_core.retrieval.network import FastReranker, Lists, PairFeatures, Reranker
from whm_core.retrieval.pattern import pattern_pool, prior_distance, rerank
from whm_core.retrieval.search import Pool, top
from whm_core.threads import one_thread
from whm_core.training import Hardware, Objective, Schedule, restored, select_and_refit

Network = Callable[[int], nn.Module]  # from the number of a pair's features to a fresh network
Loss = Callable[[Tensor, Tensor], Tensor]  # from (queries, pool) scores and targets to one number


def standardise(values: np.ndarray, real: np.ndarray | bool = True) -> np.ndarray:
    """Within each pool, over its real candidates."""
    spread = np.maximum(values.std(axis=1, keepdims=True, where=real), 1e-6)
    return (values - values.mean(axis=1, keepdims=True, where=real)) / spread


def soft_targets(distance: np.ndarray, similarity: np.ndarray, temperature: float = 0.5) -> Tensor:
    """Equation 6. The places that pad a short pool get no weight."""
    targets = torch.empty(distance.shape)
    for start in range(0, len(distance), 4096):
        rows = slice(start, start + 4096)
        real = np.isfinite(similarity[rows])
        logits = -standardise(distance[rows], True if real.all() else real) / temperature
        targets[rows] = torch.softmax(torch.tensor(np.where(real, logits, -np.inf)), dim=1)
    return targets


def listwise_objective(features: PairFeatures, targets: Tensor, loss: Loss | None) -> Objective:
    """Equation 7: the cross-entropy from the targets to the scores' softmax. Or a user's loss."""

    def batch_loss(model: Reranker, rows: Tensor) -> Tensor:
        scores = features.mask(model(features[rows]), rows)
        value = (loss or nn.functional.cross_entropy)(scores, targets.index_select(0, rows))
        if not isinstance(value, Tensor) or value.numel() != 1 or not value.requires_grad:
            raise WhmError("A loss must return a tensor of one number, computed from the scores.")
        return value

    return Objective(len(features), batch_loss)


@dataclass(frozen=True, kw_only=True)
class Learned:
    """The defaults are the paper's. With a `network` or a `loss`, training is never cached."""

    temperature: float = 0.5  # of the soft targets: the lower, the more goes to the nearest futures
    network: Network | None = None  # it is trained in float32
    loss: Loss | None = None
    shuffled: bool = False  # train on other queries' futures
    deconfounded: bool = False  # train on distances less the prior (appendix E.3)
    sees_futures: bool = False  # not in the paper: candidates' futures are further inputs
    select_on: Literal["analog_mse", "forecast_mse"] = "analog_mse"  # what chooses the epoch
    select_k: int | None = None  # choose the epoch for this many neighbours, and not the task's
    schedule: Schedule = field(default_factory=Schedule)
    precision: str = "auto"

    batched = True

    def __post_init__(self) -> None:
        check_choice("select_on", self.select_on, ("analog_mse", "forecast_mse"))
        if not (isinstance(self.temperature, Real) and 0 < self.temperature < math.inf):
            raise WhmError(f"temperature must be a number above 0, and not {self.temperature!r}.")
        if isinstance(self.network, nn.Module):
            raise WhmError(
                "Each fit needs a fresh network, so pass a function that builds one: "
                "network=lambda width: nn.Linear(width, 1)."
            )

    def fit(self, history: History, seed: int) -> Retrieve:
        fitted, memory = self.fitted(history, seed), history.memory
        return rerank(
            history,
            lambda queries, pool: fitted.score(
                queries.context, memory.context, pool, memory.future
            ),
        )

    def fitted(self, history: History, seed: int, weights: str = "refit") -> "FittedReranker":
        """The "refit" network, or the "selected" one, which has not learnt from validation."""
        future_scaler, memory = self._future_scaler(history), history.memory
        width = 1 + 4 * memory.context.shape[1] + self.sees_futures * memory.future.shape[1]
        build = partial(_build, self.network, width, Hardware.detect(self.precision))
        model = restored(build, self.train(history, seed)[weights])
        return FittedReranker(model, history.context_scaler, future_scaler)

    def train(self, history: History, seed: int) -> Arrays:
        """The weights of the "selected" and the "refit" network, and the validation "errors"."""
        settings, phases = history.settings, (history.train, history.validation)
        pools = [pattern_pool(phase.queries, phase.memory, settings) for phase in phases]

        def distances(number: int, order: np.ndarray | slice = slice(None)) -> np.ndarray:
            queries, memory = phases[number].queries, phases[number].memory
            return mean_squared_difference(
                queries.future[order], memory.future, pools[number].index
            )

        true = [distances(0), distances(1)]

        def taught(number: int, stream: int, mean_future: np.ndarray) -> np.ndarray:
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
            select=taught(0, 100_000, history.train_mean_future),
            judge=true[1],
            refit=(
                taught(0, 200_000, history.mean_future),
                taught(1, 300_000, history.mean_future),
            ),
            judge_futures=futures if self.select_on == "forecast_mse" else None,
        )
        scaler = self._future_scaler(history)
        training, validation = (
            _lists(phase.queries.context, phase.memory.context, pool, phase.memory.future, scaler)
            for phase, pool in zip(phases, pools, strict=True)
        )
        with caching_allowed(settings.cache), one_thread():  # threads would move what is cached
            return train_reranker(
                training,
                validation,
                supervision,
                k=self.select_k or settings.k,
                temperature=float(self.temperature),
                network=self.network,
                loss=self.loss,
                schedule=self.schedule,
                hardware=Hardware.detect(self.precision),
                seed=seed,
            )

    def _future_scaler(self, history: History) -> RobustScaler | None:
        return RobustScaler.fit(history.train.memory.future) if self.sees_futures else None


@dataclass(frozen=True)
class FittedReranker:
    """A trained network, with the scalers of its inputs."""

    model: Reranker
    context_scaler: RobustScaler | None
    future_scaler: RobustScaler | None = None  # if it sees its candidates' futures

    def context(self, past: np.ndarray) -> np.ndarray:
        """The contexts of further pasts, on the scale that the network learnt."""
        if self.context_scaler is None:
            raise WhmError("This reranker's history did not say how its contexts were scaled.")
        return self.context_scaler(context_features(past))

    def score(
        self,
        query_context: np.ndarray,
        memory_context: np.ndarray,
        pool: Pool,
        memory_future: np.ndarray | None = None,
    ) -> np.ndarray:
        """(queries, pool) scores: the higher, the better."""
        lists = _lists(query_context, memory_context, pool, memory_future, self.future_scaler)
        return self.model.score(PairFeatures(lists, self.model.scale.device.type, reused=False))


def _lists(
    query_context: np.ndarray,
    memory_context: np.ndarray,
    pool: Pool,
    memory_future: np.ndarray | None,
    future_scaler: RobustScaler | None,
) -> Lists:
    if future_scaler is not None:
        if memory_future is None:
            raise WhmError("This reranker sees futures, so it needs the memory's.")
        memory_context = np.hstack([memory_context, future_scaler(memory_future)])
    return Lists(
        query_context=query_context,
        memory_context=memory_context,
        index=pool.index,
        similarity=pool.score,
    )


def _build(network: Network | None, width: int, hardware: Hardware) -> Reranker:
    if network is None:
        return FastReranker(width, hardware.dtype).to(hardware.device)
    return Reranker(network(width), width).to(hardware.device)


@dataclass(frozen=True, kw_only=True)
class Supervision:
    """A distance for every (query, candidate) pair, for each use that training has for one."""

    select: np.ndarray  # phase A learns from these, on the training queries
    judge: np.ndarray  # and chooses its epoch by these, on the validation queries
    refit: tuple[np.ndarray, np.ndarray]  # phase B learns from both sets of queries
    # The validation queries' and memory's futures, to choose the epoch by ForecastMSE instead.
    judge_futures: tuple[np.ndarray, np.ndarray] | None = None


@cached
def train_reranker(
    training: Lists,
    validation: Lists,
    supervision: Supervision,
    *,
    k: int,
    temperature: float,
    network: Network | None,
    loss: Loss | None,
    schedule: Schedule,
    hardware: Hardware,
    seed: int,
) -> Arrays:
    sets = training, validation
    features = [PairFeatures(lists, hardware.device, reused=True) for lists in sets]

    def objective(number: int, distance: np.ndarray) -> Objective:
        targets = soft_targets(distance, sets[number].similarity, temperature)
        taught = listwise_objective(features[number], targets.to(hardware.device), loss)
        return replace(taught, replayable=network is None and loss is None)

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
        partial(_build, network, training.width, hardware),
        select,
        validation_error,
        refit,
        schedule,
        seed,
    )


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
