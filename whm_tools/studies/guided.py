"""Notebook 07's own scores: the guide as a forecaster, and Scenarios timed beside Chronos."""

import platform
import time
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from whm_core.cache import Arrays, afresh, cached, caching_allowed
from whm_core.evaluation import metrics
from whm_core.evaluation.summary import fact_rows
from whm_core.guidance.chronos import MODEL, chronos_fingerprint, chronos_quantiles
from whm_core.guidance.guided import Guided
from whm_core.guidance.scenarios import Scenarios
from whm_core.protocol.retriever import ask
from whm_core.protocol.task import Task
from whm_core.studies.experiment import score_neighbours, score_table
from whm_core.training import Hardware
from whm_core.workers import run_units
from whm_tools.studies.tables import CHRONOS_2, CHRONOS_BOLT, SCENARIOS

# Each one's model, and the steps of past that it reads.
_PRETRAINED = {
    CHRONOS_BOLT[0]: (MODEL, 96),
    CHRONOS_BOLT[1]: (MODEL, 2048),
    CHRONOS_2: ("amazon/chronos-2", 2048),
}
_COSTS = "fit_seconds", "query_ms"


def guide_scores(
    tasks: Iterable[Task], guided: Guided, *, seed: int, jobs: int | None
) -> pd.DataFrame:
    """The error of the "guide" alone, and of the no-change forecast, "zero"."""
    units = [partial(_guide_scores, task, guided, seed) for task in tasks]
    return pd.concat(run_units(units, jobs=jobs, label="Fitting guides"), ignore_index=True)


def _guide_scores(task: Task, guided: Guided, seed: int) -> pd.DataFrame:
    truth = task.queries.future
    forecasts = {"guide": guided.forecaster(task.history, seed)(task.ask()), "zero": 0 * truth}
    return pd.concat(
        score_table(task, name, seed, {"forecast_mse": metrics.forecast_mse(said[:, None], truth)})
        for name, said in forecasts.items()
    )


def race(
    task: Task, scenarios: Scenarios, pretrained: Sequence[str], *, seed: int, jobs: int | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Score and time Scenarios and the named pretrained forecasters, on one core each.

    Returns per-query scores, and the timings as rows for `metrics.csv`, in processor time. Each is
    measured once on a machine, so that a repeated run trains nothing.
    """
    units = {name: partial(_race_chronos, task, *_PRETRAINED[name]) for name in pretrained[::-1]}
    units[SCENARIOS] = partial(_race_scenarios, task, scenarios, seed)
    with caching_allowed(task.settings.cache):
        results = run_units(list(units.values()), jobs=jobs, label="Timing")
    scores, timings = [], []
    for name, result in zip(units, results, strict=True):
        costs = {cost: float(result.pop(cost)) for cost in _COSTS if cost in result}
        scores.append(score_table(task, name, seed, result))
        timings.append(fact_rows(task.dataset, task.settings.horizon, name, costs))
    return pd.concat(scores), pd.concat(timings)


def _race_scenarios(task: Task, scenarios: Scenarios, seed: int) -> Arrays:
    return _timed_scenarios(task, scenarios, seed, platform.node(), Hardware.detect())


@cached
def _timed_scenarios(task: Task, scenarios: Scenarios, seed: int, *machine: object) -> Arrays:
    with afresh():
        started = time.process_time()
        fitted = scenarios.fit(task.history, seed)
    fit_ended = time.process_time()
    neighbours = ask(scenarios, fitted, task)
    costs = {"fit_seconds": fit_ended - started, "query_ms": _each(fit_ended, task)}
    return score_neighbours(task, neighbours) | costs


def _race_chronos(task: Task, model: str, steps: int) -> Arrays:
    return _timed_chronos(task, model, steps, platform.node(), chronos_fingerprint(model))


@cached
def _timed_chronos(task: Task, model: str, steps: int, *machine: object) -> Arrays:
    """Loading the model is not counted: its fingerprint has done that."""
    started, truth = time.process_time(), task.queries.future
    quantiles = chronos_quantiles(task.ask(steps).past, task.settings.horizon, model)
    return {
        "query_ms": _each(started, task),
        "pinball": metrics.pinball(quantiles, truth),
        "coverage_80": metrics.coverage(np.sort(quantiles, axis=1), truth, 0.1),
    }


def _each(started: float, task: Task) -> float:
    return 1000 * (time.process_time() - started) / len(task.queries)
