"""Point forecasts of returns: the direct baselines (Table 10), shrinkage and gating (Table 18)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from whm_core.cache import Arrays, cached
from whm_core.evaluation.metrics import point_scores
from whm_core.protocol.task import Task
from whm_core.protocol.windows import Queries, RobustScaler, Windows
from whm_core.retrieval.network import pair_features
from whm_core.retrieval.pattern import pattern_pool
from whm_core.retrieval.reranker import Learned
from whm_core.retrieval.search import top
from whm_core.studies.backbones import DLinear, ITransformer, PatchTST, mlp
from whm_core.studies.experiment import score_table
from whm_core.training import Hardware, Objective, Schedule, fit_network, select_and_refit
from whm_core.workers import run_units
from whm_tools.studies.finance.retrievers import SAMPLE

Examples = tuple[np.ndarray, np.ndarray]  # inputs and futures, in percent
_PERCENT = 100  # networks see returns in percent
_SCHEDULE = Schedule(batch_size=1024, halve_after=2, sample=SAMPLE, fresh_samples=False)
_TRANSFORMERS = "patchtst", "itransformer"


class Gate(nn.Module):
    """Weights for a query's neighbours, and a gate towards no change.

    Its input is (queries, k, features + horizon): each pair's features, then the future.
    """

    def __init__(self, inputs: int, horizon: int) -> None:
        super().__init__()
        self.horizon = horizon
        self.judge = nn.Sequential(nn.Linear(inputs - horizon, 32), nn.GELU(), nn.Linear(32, 2))

    def forward(self, pairs: Tensor) -> Tensor:
        weight, opening = self.judge(pairs[..., : -self.horizon]).unbind(dim=2)
        forecast = (weight.softmax(dim=1)[..., None] * pairs[..., -self.horizon :]).sum(dim=1)
        return opening.mean(dim=1, keepdim=True).sigmoid() * forecast


_TRANSFORMER: dict[str, Any] = {"width": 64, "heads": 4, "layers": 2, "hidden": 128}
_NETWORKS: dict[str, Callable[[int, int], nn.Module]] = {
    "linear": nn.Linear,
    "mlp": mlp,
    "mlp_local": mlp,
    "dlinear": partial(DLinear, window=5),
    "patchtst": partial(PatchTST, patch=5, stride=2, **_TRANSFORMER),
    "itransformer": partial(ITransformer, **_TRANSFORMER),
    "gated": Gate,
}


def direct_scores(
    tasks: Iterable[Task],
    names: Sequence[str],
    *,
    max_epochs: int,
    seeds: Sequence[int],
    jobs: int | None,
) -> pd.DataFrame:
    """Per-query scores of forecasters that retrieve nothing, each with its validation error."""
    units = [
        partial(_direct, task, name, replace(_SCHEDULE, max_epochs=max_epochs), seed)
        for task in tasks
        for name in names
        for seed in (seeds[:1] if name in ("zero", "trend") else seeds)
    ]
    return pd.concat(
        run_units(units, jobs=jobs, label="Training direct forecasters"), ignore_index=True
    )


def _direct(task: Task, name: str, schedule: Schedule, seed: int) -> pd.DataFrame:
    training, validation = task.history.train.queries, task.history.validation.queries
    scale = RobustScaler.fit(training.context)

    def inputs(queries: Queries) -> np.ndarray:
        past = _PERCENT * (queries.past[:, 1:] - queries.past[:, -1:])
        return np.hstack([past, scale(queries.context)]) if name == "mlp_local" else past

    if name in ("zero", "trend"):
        steps = np.arange(1, task.settings.horizon + 1) * (name == "trend")
        checked, forecast = (
            _slope(inputs(asked))[:, None] * steps for asked in (validation, task.ask())
        )
        error = np.square(checked - _PERCENT * validation.future).mean()
    else:
        if name in _TRANSFORMERS:
            schedule = replace(schedule, learning_rate=5e-4, batch_size=512)
        first, second = (
            (inputs(known), _PERCENT * known.future) for known in (training, validation)
        )
        forecast, error = _fit_and_forecast(name, first, second, inputs(task.ask()), schedule, seed)
    return _scored(task, name, seed, forecast / _PERCENT, validation_mse=error / _PERCENT**2)


def _slope(past: np.ndarray) -> np.ndarray:
    steps = np.arange(past.shape[1]) - (past.shape[1] - 1) / 2
    return past @ steps / (steps @ steps)


def _scored(task: Task, name: str, seed: int, forecast: np.ndarray, **facts: float) -> pd.DataFrame:
    constants = {key: np.full(len(forecast), value) for key, value in facts.items()}
    return score_table(
        task, name, seed, point_scores(forecast[:, None], task.queries.future) | constants
    )


def aggregation_scores(
    tasks: Iterable[Task], learned: Learned, *, seeds: Sequence[int], jobs: int | None
) -> pd.DataFrame:
    """Our reading of "shrinkage" and "gated": the paper gives no design for either."""
    units = [partial(_aggregate, task, learned, seed) for task in tasks for seed in seeds]
    return pd.concat(
        run_units(units, jobs=jobs, label="Fitting shrinkage and gates"), ignore_index=True
    )


def _aggregate(task: Task, learned: Learned, seed: int) -> pd.DataFrame:
    history, horizon = task.history, task.settings.horizon

    def pairs(network: str, queries: Queries, memory: Windows) -> np.ndarray:
        """For each query's k neighbours, the reranker's features and then the future."""
        pool = pattern_pool(queries, memory, task.settings)
        scores = learned.fitted(history, seed, network).score(queries.context, memory.context, pool)
        best = pool.take(top(scores, task.settings.k))
        parts = queries.context, memory.context[best.index], best.score
        return np.dstack(
            [pair_features(*map(torch.tensor, parts)), _PERCENT * memory.future[best.index]]
        )

    # The refit network has seen the validation futures, so both are fitted with the selected one.
    training, validation = (
        (pairs("selected", phase.queries, phase.memory), _PERCENT * phase.queries.future)
        for phase in (history.train, history.validation)
    )
    test = pairs("refit", task.ask(), history.memory)
    checked, raw = (
        each[..., -horizon:].mean(axis=1, dtype=float) for each in (validation[0], test)
    )
    factor = np.clip((checked * validation[1]).sum() / max(np.square(checked).sum(), 1e-30), 0, 1)
    schedule = replace(_SCHEDULE, max_epochs=learned.schedule.max_epochs)
    gated, _ = _fit_and_forecast("gated", training, validation, test, schedule, seed)
    shrunk = _scored(task, "shrinkage", seed, factor * raw / _PERCENT, shrinkage_factor=factor)
    return pd.concat([shrunk, _scored(task, "gated", seed, gated / _PERCENT)])


def _fit_and_forecast(
    name: str,
    training: Examples,
    validation: Examples,
    inputs: np.ndarray,
    schedule: Schedule,
    seed: int,
) -> tuple[np.ndarray, float]:
    """The named network's forecasts for `inputs`, and its validation error before the refit."""
    model, trained = fit_network(
        _train_forecaster,
        *(name, training, validation, schedule),
        build=partial(_network, name, training, "cpu"),
        seed=seed,
        precision="float32",
        weights="refit",
    )
    return _predict(model, inputs), float(trained["errors"][-1])


def _network(name: str, examples: Examples, device: str) -> nn.Module:
    return _NETWORKS[name](*(part.shape[-1] for part in examples)).to(device)


@torch.inference_mode()
def _predict(model: nn.Module, inputs: np.ndarray) -> np.ndarray:
    device, batches = next(model.parameters()).device, torch.as_tensor(inputs).split(1024)
    return torch.cat([model(batch.to(device)).cpu() for batch in batches]).numpy()


@cached
def _train_forecaster(
    name: str,
    training: Examples,
    validation: Examples,
    schedule: Schedule,
    hardware: Hardware,
    seed: int,
) -> Arrays:
    def objective(examples: Examples) -> Objective:
        x, y = (torch.as_tensor(part, device=hardware.device) for part in examples)
        return Objective(
            len(x), lambda model, rows: nn.functional.mse_loss(model(x[rows]), y[rows])
        )

    def error(model: nn.Module) -> float:
        return np.square(_predict(model, validation[0]) - validation[1]).mean(dtype=float)

    objectives = [objective(training), objective(validation)]
    build = partial(_network, name, training, hardware.device)
    return select_and_refit(build, objectives[0], error, objectives, schedule, seed)
