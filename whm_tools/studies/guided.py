"""Notebook 07's own scores: the guide as a forecaster, and Scenarios timed beside Chronos."""

import platform
import time
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import partial

import numpy as np
import pandas as pd

from whm_core.cache import Arrays, cached, empty_cache, no_cache
from whm_core.evaluation import metrics
from whm_core.evaluation.summary import fact_rows
from whm_core.guidance.chronos import MODEL, chronos_quantiles, load_chronos
from whm_core.guidance.guided import Guided
from whm_core.guidance.scenarios import Scenarios
from whm_core.protocol.asking import ask
from whm_core.protocol.retriever import History, Retriever
from whm_core.protocol.task import Task
from whm_core.studies.experiment import score_neighbours, score_table
from whm_core.training import Hardware
from whm_core.workers import run_units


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


Timed = tuple[pd.DataFrame, pd.DataFrame]


def race(
    task: Task,
    name: str,
    scenarios: Scenarios,
    contexts: Sequence[int],
    *,
    seed: int,
    jobs: int | None,
) -> Timed:
    """Score and time Scenarios, and Chronos-Bolt with each length of context, on one core each.

    Returns per-query scores, and the timings as rows for `metrics.csv`, in processor time.
    """
    units = [partial(_timed_chronos, task, steps) for steps in sorted(contexts, reverse=True)]
    units.insert(1, partial(_timed_scenarios, task, name, scenarios, seed))
    scores, timings = zip(*run_units(units, jobs=jobs, label="Timing"), strict=True)
    return pd.concat(scores), pd.concat(timings)


def fit_seconds(retriever: Retriever, history: History, seed: int) -> float:
    """Processor time, with nothing cached."""
    with empty_cache():
        started = time.process_time()
        retriever.fit(history, seed)
        return time.process_time() - started


@cached
def _fit_cost(scenarios: Scenarios, history: History, seed: int, *machine: object) -> Arrays:
    return {"seconds": fit_seconds(scenarios, history, seed)}


def _timed_scenarios(task: Task, name: str, scenarios: Scenarios, seed: int) -> Timed:
    """A fit is timed once on each machine, so that a repeated run trains nothing."""
    with nullcontext() if scenarios.guide is None else no_cache():  # no key covers a user's code
        cost = _fit_cost(scenarios, task.history, seed, platform.node(), Hardware.detect())
    fitted = scenarios.fit(task.history, seed)
    started = time.process_time()
    neighbours = ask(scenarios, fitted, task)
    costs = {"fit_seconds": float(cost["seconds"]), "query_ms": _each(started, task)}
    return _timed(task, name, seed, score_neighbours(task, neighbours), costs)


def _timed_chronos(task: Task, steps: int) -> Timed:
    load_chronos(MODEL)
    started, truth = time.process_time(), task.queries.future
    quantiles = chronos_quantiles(task.ask(steps).past, task.settings.horizon)
    costs = {"query_ms": _each(started, task)}
    scores = {
        "pinball": metrics.pinball(quantiles, truth),
        "coverage_80": metrics.coverage(np.sort(quantiles, axis=1), truth, 0.1),
    }
    return _timed(task, f"chronos/{steps}_steps", 0, scores, costs)


def _timed(
    task: Task, name: str, seed: int, scores: dict[str, np.ndarray], costs: dict[str, float]
) -> Timed:
    timings = fact_rows(task.dataset, task.settings.horizon, name, costs)
    return score_table(task, name, seed, scores), timings


def _each(started: float, task: Task) -> float:
    return 1000 * (time.process_time() - started) / len(task.queries)
