"""Running retrievers on tasks: one unit of work for each (task, method, seed)."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from whm_core.data.series import Series
from whm_core.evaluation import metrics
from whm_core.evaluation.metrics import analog_mse
from whm_core.evaluation.summary import labelled_scores
from whm_core.fingerprint import digest
from whm_core.protocol.asking import retrieve
from whm_core.protocol.retriever import Neighbours, Retriever
from whm_core.protocol.settings import settings_for
from whm_core.protocol.task import Task, make_task
from whm_core.protocol.windows import Windows, mean_squared_difference
from whm_core.retrieval.pattern import Pattern, pattern_pool
from whm_core.workers import run_units

Scorer = Callable[[Task, Neighbours], dict[str, np.ndarray]]


def make_tasks(series: Series, horizons: Iterable[int], **changes: Any) -> list[Task]:
    """A task for each horizon, under the paper's settings with any of them changed by name."""
    return [make_task(series, settings_for(series.name, h, **changes)) for h in horizons]


def evaluate(
    tasks: Iterable[Task],
    retrievers: Mapping[str, Retriever],
    *,
    seeds: Sequence[int] = (0,),
    jobs: int | None = None,
    scorer: Scorer | None = None,
) -> pd.DataFrame:
    """Scores with one row for each task, method, seed and test query.

    A retriever is named "method", or "method/variant".
    """
    units = [
        partial(_run_and_score, task, name, retriever, seed, scorer or score_neighbours)
        for task in tasks
        for name, retriever in retrievers.items()
        for seed in (seeds if getattr(retriever, "seeded", True) else seeds[:1])
    ]
    return pd.concat(run_units(units, jobs=jobs, label="Retrieving"), ignore_index=True)


def _run_and_score(
    task: Task, name: str, retriever: Retriever, seed: int, scorer: Scorer
) -> pd.DataFrame:
    return score_table(task, name, seed, scorer(task, retrieve(retriever, task, seed)))


def queries_fingerprint(task: Task) -> str:
    """Scores can be paired only if this agrees. It covers the data, the lookback and the caps."""
    return digest((task.queries.anchor, task.queries.past, task.queries.future))[:12]


def score_table(task: Task, name: str, seed: int, scores: dict[str, np.ndarray]) -> pd.DataFrame:
    method, _, variant = name.partition("/")
    name = f"{method}/{'_'.join(filter(None, [task.variant, variant]))}"
    columns = {"channel": task.queries.channel.astype(np.int32), "time": task.queries.time}
    columns |= {key: value.astype(np.float32) for key, value in scores.items()}
    horizon = task.settings.horizon
    return labelled_scores(task.dataset, horizon, name, seed, queries_fingerprint(task), columns)


def score_neighbours(task: Task, neighbours: Neighbours) -> dict[str, np.ndarray]:
    truth = task.queries.future
    scores = {"analog_mse": metrics.analog_mse(neighbours.futures, truth)}
    scores |= metrics.path_scores(neighbours.forecasts, truth)
    if neighbours.memory is not task.history.memory:
        return scores
    pool = pattern_pool(task.queries, neighbours.memory, task.settings)
    found = neighbours.index[:, :, None] == pool.index[:, None]
    in_pool = found.any(axis=2)
    if not in_pool.all() or np.isneginf(pool.score).any():  # ranking needs a whole pool to rank
        return scores | {"pool_coverage": in_pool.mean(axis=1)}
    distance = mean_squared_difference(truth, neighbours.memory.future, pool.index)
    places = found.argmax(axis=2)
    return scores | {
        "ndcg": metrics.ndcg(distance, places),
        "oracle_recall": metrics.oracle_recall(distance, places),
    }


def thinned(task: Task, count: int) -> Task:
    """The task with at most `count` of its test queries, drawn at random with a fixed seed."""
    rows = np.random.default_rng(0).permutation(len(task.queries))[:count]
    return replace(task, queries=task.queries[np.sort(rows)])


def worked_example(
    task: Task, retrievers: Mapping[str, Retriever], *, seed: int = 0, jobs: int | None = None
) -> tuple[Windows, dict[str, Neighbours]]:
    """The query on which Pattern has its median error, so that no one picks a flattering one."""
    errors = analog_mse(retrieve(Pattern(), task).futures, task.queries.future)
    query = task.queries[np.argsort(errors)[[len(errors) // 2]]]
    alone = replace(task, queries=query)
    units = [partial(_chosen_only, retriever, alone, seed) for retriever in retrievers.values()]
    return query, dict(zip(retrievers, run_units(units, jobs=jobs, label="One query"), strict=True))


def _chosen_only(retriever: Retriever, task: Task, seed: int) -> Neighbours:
    """Leave the rest of the memory in the worker."""
    found = retrieve(retriever, task, seed)
    return replace(
        found, memory=found.memory[found.index[0]], index=np.arange(task.settings.k)[None]
    )
