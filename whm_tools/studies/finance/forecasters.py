"""Point forecasts of returns: the direct baselines (Table 10), shrinkage and gating (Table 18)."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch

from whm_core.evaluation.metrics import point_scores
from whm_core.protocol.task import Task
from whm_core.protocol.windows import Queries, RobustScaler, Windows
from whm_core.retrieval.network import PairFeatures
from whm_core.retrieval.pattern import pattern_pool
from whm_core.retrieval.reranker import Learned
from whm_core.retrieval.search import top
from whm_core.studies.experiment import score_table
from whm_core.training import Schedule
from whm_core.workers import run_units
from whm_tools.studies.finance.networks import fit_and_forecast
from whm_tools.studies.finance.retrievers import SAMPLE

_PERCENT = 100  # networks see returns in percent
_SCHEDULE = Schedule(batch_size=1024, halve_after=2, sample=SAMPLE, fresh_samples=False)
_TRANSFORMERS = "patchtst", "itransformer"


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
    return pd.concat(run_units(units, jobs=jobs, label="Forecasting"), ignore_index=True)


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
        forecast, error = fit_and_forecast(name, first, second, inputs(task.ask()), schedule, seed)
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
    return pd.concat(run_units(units, jobs=jobs, label="Aggregating"), ignore_index=True)


def _aggregate(task: Task, learned: Learned, seed: int) -> pd.DataFrame:
    history, horizon = task.history, task.settings.horizon
    networks = learned.train(history, seed)

    def pairs(network: str, queries: Queries, memory: Windows) -> np.ndarray:
        """For each query's k neighbours, the reranker's features and then the future."""
        pool = pattern_pool(queries, memory, task.settings)
        places = top(
            learned.score(networks[network], history, queries, memory, pool), task.settings.k
        )
        best = pool.take(places)
        features = PairFeatures(learned.lists(history, queries, memory, best), "cpu", reused=False)
        return np.dstack(
            [features[torch.arange(len(queries))], _PERCENT * memory.future[best.index]]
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
    gated, _ = fit_and_forecast("gated", training, validation, test, schedule, seed)
    shrunk = _scored(task, "shrinkage", seed, factor * raw / _PERCENT, shrinkage_factor=factor)
    return pd.concat([shrunk, _scored(task, "gated", seed, gated / _PERCENT)])
