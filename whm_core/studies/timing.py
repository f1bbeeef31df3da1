"""Scoring and timing a retriever beside Chronos-Bolt, in the same run."""

import time
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from whm_core.cache import empty_cache
from whm_core.evaluation import metrics
from whm_core.guidance.chronos import MODEL, chronos_quantiles, load_chronos
from whm_core.protocol.asking import ask
from whm_core.protocol.retriever import Retriever
from whm_core.protocol.task import Task
from whm_core.studies.experiment import score_neighbours, score_table
from whm_core.workers import run_units


def race(
    task: Task,
    name: str,
    retriever: Retriever,
    contexts: Sequence[int],
    *,
    seed: int,
    jobs: int | None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Score and time a retriever, and Chronos-Bolt with each length of context, on one core each.

    Returns per-query scores, and the timings as rows for `metrics.csv`, in processor time.
    """
    units = [partial(_timed_chronos, task, steps) for steps in sorted(contexts, reverse=True)]
    units.insert(1, partial(timed, task, name, retriever, seed))
    finished = run_units(units, jobs=jobs, label="Timing")
    timings = [
        scores.iloc[0][["dataset", "horizon", "method", "variant"]].to_dict()
        | {"metric": what, "value": value}
        for scores, costs in finished
        for what, value in costs.items()
    ]
    return pd.concat([scores for scores, _ in finished]), pd.DataFrame(timings)


def timed(task: Task, name: str, retriever: Retriever, seed: int) -> tuple[pd.DataFrame, dict]:
    """Per-query scores, and what fitting and one query cost with an empty cache."""
    with empty_cache():
        started = time.process_time()
        fitted = retriever.fit(task.history, seed)
        ready = time.process_time()
        neighbours = ask(retriever, fitted, task)
        costs = {"fit_seconds": ready - started, "query_ms": _each(ready, task)}
    return score_table(task, name, seed, score_neighbours(task, neighbours)), costs


def _timed_chronos(task: Task, steps: int) -> tuple[pd.DataFrame, dict]:
    load_chronos(MODEL)
    started, truth = time.process_time(), task.queries.future
    quantiles = chronos_quantiles(task.ask(steps).past, task.settings.horizon)
    costs = {"query_ms": _each(started, task)}
    scores = {
        "pinball": metrics.pinball(quantiles, truth),
        "coverage_80": metrics.coverage(np.sort(quantiles, axis=1), truth, 0.1),
    }
    return score_table(task, f"chronos/{steps}_steps", 0, scores), costs


def _each(started: float, task: Task) -> float:
    return 1000 * (time.process_time() - started) / len(task.queries)
