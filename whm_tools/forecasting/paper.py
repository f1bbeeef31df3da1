"""The paper's own methods on a user's series: its reranker, and its diagnosis of the regime."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from whm_core.cache import no_cache
from whm_core.data.series import Series
from whm_core.errors import WhmError
from whm_core.evaluation.comparisons import CANDIDATE_PAIR, QUERY_PAIR, compare, diagnose_regimes
from whm_core.evaluation.metrics import analog_mse
from whm_core.evaluation.summary import labelled_scores
from whm_core.protocol.retriever import Retriever, retrieve
from whm_core.protocol.settings import Settings
from whm_core.protocol.task import Task, make_task
from whm_core.protocol.windows import RobustScaler, Windows, context_features
from whm_core.retrieval.network import Lists
from whm_core.retrieval.pattern import CandidatePrior, Pattern
from whm_core.retrieval.reranker import Learned, score_lists
from whm_core.retrieval.search import Pool
from whm_core.threads import one_thread
from whm_core.training import Schedule
from whm_tools.forecasting.each import share_out

_LEARNED = Learned(schedule=Schedule(max_epochs=8, patience=3), precision="float32")
_LATEST_ROWS = 50_000
_SEEDS = (0, 1)
_QUERIES_A_FIT = 30  # the regime's four rerankers learn from so many in the time of one fit


def paper_task(series: Sequence[np.ndarray], lookback: int, horizon: int, queries: int) -> Task:
    """The paper's protocol, on the longest stretch of each series that has no gap."""
    stretches = [_longest_stretch(values)[-_LATEST_ROWS:] for values in series]
    rows = int(np.median([len(stretch) for stretch in stretches]))
    needed = max(3 * (lookback + horizon + 10), 10 * (horizon + 8))
    if rows < needed:
        raise WhmError(
            f"the paper's protocol needs {needed} rows with no gap, and there are {rows}"
        )
    values = np.column_stack([stretch[-rows:] for stretch in stretches if len(stretch) >= rows])
    values = (values - values.mean(axis=0)) / np.where(
        np.ptp(values, axis=0), values.std(axis=0), 1
    )
    stride = int(np.clip(rows // 1000, 1, 8))
    pool_size = min(100, (int(0.4 * rows) - lookback - horizon) // stride // 2)
    settings = Settings(
        horizon=horizon,
        lookback=lookback,
        stride=stride,
        pool_size=pool_size,
        k=min(10, max(1, pool_size // 4)),
        query_caps=(queries, queries // 2, 2 * queries),
    )
    channels = tuple(map(str, range(values.shape[1])))
    times = np.arange(rows).astype("datetime64[s]")
    return make_task(
        Series(
            name="the series",
            values=values,
            channels=channels,
            times=times,
            sha256="",
            origin="user",
        ),
        settings,
    )


def fit_reranker(values: np.ndarray, lookback: int, horizon: int) -> dict[str, np.ndarray]:
    history = paper_task([values], lookback, horizon, queries=512).history
    with no_cache():
        weights = _LEARNED.train(history, 0)["refit"]
    scaler = RobustScaler.fit(context_features(history.train.memory.past))
    return {"weights": weights, "median": scaler.median, "spread": scaler.spread}


def reranked(
    pool: Pool, queries: Windows, memory: Windows, reranker: dict[str, np.ndarray]
) -> Pool:
    """Pattern's pool, in the reranker's order and with its scores."""
    scaler = RobustScaler(reranker["median"], reranker["spread"])
    used, index = np.unique(pool.index, return_inverse=True)
    lists = Lists(
        query_context=scaler(context_features(queries.past)),
        memory_context=scaler(context_features(memory.past[used])),
        index=index.reshape(pool.index.shape),
        similarity=pool.score,
    )
    scores = score_lists(reranker["weights"], lists, "cpu")
    return Pool(pool.best(scores, scores.shape[1]), -np.sort(-scores, axis=1))


def regime(
    series: Sequence[np.ndarray], lookback: int, horizon: int, jobs: int | None
) -> pd.Series:
    """The paper's two kinds of evidence, in percent with intervals, and the regime they spell."""
    task = paper_task(series, lookback, horizon, queries=1024)
    methods: dict[str, Retriever] = {
        "pattern": Pattern(),
        "prior": CandidatePrior(),
        "learned": _LEARNED,
        "shuffled": replace(_LEARNED, shuffled=True),
    }
    units = [
        partial(_scores, task, name, method, seed)
        for name, method in methods.items()
        for seed in (_SEEDS if getattr(method, "seeded", True) else _SEEDS[:1])
    ]
    cost = len(task.history.train.queries) / _QUERIES_A_FIT
    scores = pd.concat(share_out(units, cost, jobs, "Diagnosing"), ignore_index=True)
    with one_thread():
        table = diagnose_regimes(compare(scores, [CANDIDATE_PAIR, QUERY_PAIR]))
    return table.iloc[0].drop(["dataset", "horizon"])


def _scores(task: Task, name: str, method: Retriever, seed: int) -> pd.DataFrame:
    queries = task.queries
    error = analog_mse(retrieve(method, task, seed).futures, queries.future)
    scores = {"channel": queries.channel, "time": queries.time, "analog_mse": error}
    return labelled_scores(task.dataset, task.settings.horizon, name, seed, "", scores)


def _longest_stretch(values: np.ndarray) -> np.ndarray:
    edges = np.concatenate([[-1], np.flatnonzero(np.isnan(values)), [len(values)]])
    longest = np.diff(edges).argmax()
    return values[edges[longest] + 1 : edges[longest + 1]]
