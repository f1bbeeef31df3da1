"""Running retrievers on tasks: one unit of work for each (task, method, seed)."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from whm_core.data.series import Series, as_series
from whm_core.errors import WhmError, check_choice
from whm_core.evaluation import metrics
from whm_core.evaluation.metrics import analog_mse
from whm_core.evaluation.summary import labelled_scores
from whm_core.fingerprint import digest
from whm_core.protocol.retriever import Neighbours, Phase, Retriever, retrieve
from whm_core.protocol.settings import Settings, settings_for
from whm_core.protocol.task import Task, make_task
from whm_core.protocol.windows import (
    RobustScaler,
    Windows,
    context_features,
    mean_squared_difference,
)
from whm_core.retrieval.pattern import Pattern, pattern_pool
from whm_core.workers import run_units

Scorer = Callable[[Task, Neighbours], dict[str, np.ndarray]]


def make_tasks(
    series: Series | pd.DataFrame, horizons: Iterable[int], **changes: Any
) -> list[Task]:
    """A task for each horizon, under the paper's settings with any of them changed by name.

    `series` may be a frame from `read_series`. Nothing made from it is cached, unless `cache=True`.
    """
    series = as_series(series) if isinstance(series, pd.DataFrame) else series
    chosen = [settings_for(series.name, horizon, **changes) for horizon in horizons]
    if series.origin == "user" and "stride" not in changes:
        stride = min(_stride_for(series, settings) for settings in chosen)
        chosen = [replace(settings, stride=stride) for settings in chosen]
    return [make_task(series, settings) for settings in chosen]


def _stride_for(series: Series, settings: Settings) -> int:
    """The paper's, unless the first memory would then hold less than two pools of a channel."""
    end = replace(settings, holdout="validation").boundaries(len(series.values))[0]
    rows = end if series.observed is None else series.observed[:end].sum(axis=0).max()
    room = int(rows) - settings.lookback - settings.horizon
    return max(1, min(settings.stride, room // (2 * settings.pool_size)))


def varied(task: Task, **changes: Any) -> Task:
    """The same queries and candidates with another `k` or `pool_size`, or a shorter `lookback`.

    Tasks that are made apart have other anchors, so their scores cannot be paired.
    """
    for name in changes:
        check_choice("setting to vary", name, ("k", "pool_size", "lookback"))
    history = replace(task.history, settings=replace(task.settings, **changes))
    lookback = history.settings.lookback
    if lookback == task.settings.lookback:
        return replace(task, history=history)
    if lookback > task.settings.lookback:
        raise WhmError("Make the task with the longest look-back, and vary it to the shorter ones.")
    scale = RobustScaler.fit(context_features(history.train.memory.past[:, -lookback:]))

    def cut(windows: Windows) -> Windows:
        past = windows.past[:, -lookback:].copy()
        return replace(windows, past=past, context=scale(context_features(past)))

    train, validation = (
        Phase(cut(phase.memory), cut(phase.queries))
        for phase in (history.train, history.validation)
    )
    history = replace(
        history,
        train=train,
        validation=validation,
        memory=cut(history.memory),
        context_scaler=scale,
    )
    return replace(task, history=history, queries=cut(task.queries))


def evaluate(
    tasks: Iterable[Task],
    retrievers: Mapping[str, Retriever],
    *,
    seeds: Sequence[int] = (0,),
    jobs: int | None = None,
    scorer: Scorer | None = None,
) -> pd.DataFrame:
    """Scores with one row for each task, method, seed and test query.

    A retriever is named "method", or "method/variant". Tasks that differ only in their settings
    are told apart by them, as in "pattern/k=50".
    """
    units = [
        partial(_run_and_score, task, name, retriever, seed, scorer or score_neighbours)
        for task in _told_apart(list(tasks))
        for name, retriever in retrievers.items()
        for seed in seeds_for(retriever, seeds)
    ]
    if not units:
        raise WhmError("There is nothing to evaluate: give at least one task, retriever and seed.")
    names = list(retrievers)
    label = "Scoring " + (", ".join(names) if len(names) < 4 else f"{len(names)} methods")
    return pd.concat(run_units(units, jobs=jobs, label=label), ignore_index=True)


def seeds_for(retriever: Retriever, seeds: Sequence[int]) -> Sequence[int]:
    return seeds if getattr(retriever, "seeded", True) else seeds[:1]


def _told_apart(tasks: list[Task]) -> Iterator[Task]:
    for task in tasks:
        alike = [
            t.settings for t in tasks if (t.dataset, t.variant) == (task.dataset, task.variant)
        ]
        if len({settings.horizon for settings in alike}) < len(alike):
            differing = (
                f"{name}={value}"
                for name, value in vars(task.settings).items()
                if name != "horizon" and any(getattr(other, name) != value for other in alike)
            )
            task = replace(task, variant="_".join(filter(None, [task.variant, *differing])))
        yield task


def _run_and_score(
    task: Task, name: str, retriever: Retriever, seed: int, scorer: Scorer
) -> pd.DataFrame:
    return score_table(task, name, seed, scorer(task, retrieve(retriever, task, seed)))


def queries_fingerprint(task: Task) -> str:
    """Scores can be paired only if this agrees. It covers the data, the anchors and the caps."""
    return digest((task.queries.channel, task.queries.anchor, task.queries.future))[:12]


def score_table(task: Task, name: str, seed: int, scores: dict[str, np.ndarray]) -> pd.DataFrame:
    method, _, variant = name.partition("/")
    name = f"{method}/{'_'.join(filter(None, [task.variant, variant]))}"
    columns: dict[str, Any] = {"settings": digest(task.settings)[:8]}
    columns |= {"channel": task.queries.channel.astype(np.int32), "time": task.queries.time}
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
    return query, dict(
        zip(retrievers, run_units(units, jobs=jobs, label="Retrieving for one query"), strict=True)
    )


def _chosen_only(retriever: Retriever, task: Task, seed: int) -> Neighbours:
    """Leave the rest of the memory in the worker."""
    found = retrieve(retriever, task, seed)
    return replace(
        found, memory=found.memory[found.index[0]], index=np.arange(task.settings.k)[None]
    )
