"""The paper's diagnosis, on a user's series: why Pattern's ranking can be improved on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from whm_core.data.series import Series
from whm_core.errors import WhmError
from whm_core.evaluation.comparisons import CANDIDATE_PAIR, QUERY_PAIR, compare, diagnose_regimes
from whm_core.evaluation.metrics import analog_mse
from whm_core.evaluation.summary import labelled_scores
from whm_core.protocol.retriever import Retriever, retrieve
from whm_core.protocol.settings import Settings
from whm_core.protocol.task import Task, make_task
from whm_core.retrieval.pattern import CandidatePrior, Pattern
from whm_tools.forecasting.retrievers import LEARNED

_MOST_SERIES, _LATEST_ROWS, _QUERIES = 8, 50_000, 1024
_SEEDS = 0, 1
_MEANINGS = {
    "unresolved": "neither kind of evidence was found",
    "candidate-global": "some episodes are better guides than others, whatever the query",
    "query-specific": "which episodes are good guides depends on the query",
    "mixed": "some episodes are better guides in general, and it also depends on the query",
}


def paper_regime(series: Sequence[np.ndarray], lookback: int, horizon: int) -> pd.Series:
    """The two kinds of evidence, in percent with intervals, the regime, and its `meaning`."""
    methods: dict[str, Retriever] = {
        "pattern": Pattern(),
        "prior": CandidatePrior(),
        "learned": LEARNED,
        "shuffled": replace(LEARNED, shuffled=True),
    }
    try:
        task = _task(series[:: -(-len(series) // _MOST_SERIES)], lookback, horizon)
        scores = [
            _scores(task, name, method, seed)
            for name, method in methods.items()
            for seed in (_SEEDS if getattr(method, "seeded", True) else _SEEDS[:1])
        ]
        pairs = compare(pd.concat(scores, ignore_index=True), [CANDIDATE_PAIR, QUERY_PAIR])
        table = diagnose_regimes(pairs)
    except WhmError as error:
        meaning = f"The paper's regime was not diagnosed: {str(error).rstrip('.')}."
        return pd.Series({"regime": "not diagnosed", "meaning": meaning})
    found = table.iloc[0].drop(["dataset", "horizon"])
    found["meaning"] = (
        f"The paper's regime is {found['regime']}: {_MEANINGS[found['regime']]}. It describes the "
        "paper's way of ranking episodes, and not how well the series can be forecast: even a "
        "random walk has one, usually candidate-global."
    )
    return found


def _task(series: Sequence[np.ndarray], lookback: int, horizon: int) -> Task:
    """The paper's protocol, on the longest stretch of each series that has no gap."""
    stretches = [_longest_stretch(values)[-_LATEST_ROWS:] for values in series]
    rows = int(np.median([len(stretch) for stretch in stretches]))
    needed = max(3 * (lookback + horizon + 10), 10 * (horizon + 8))
    if rows < needed:
        raise WhmError(
            f"the paper's protocol needs {needed} rows with no gap, and there are {rows}"
        )
    values = np.column_stack([stretch[-rows:] for stretch in stretches if len(stretch) >= rows])
    spread = np.where(np.ptp(values, axis=0), values.std(axis=0), 1)
    stride = int(np.clip(rows // 1000, 1, 8))
    pool_size = min(100, (int(0.4 * rows) - lookback - horizon) // stride // 2)
    settings = Settings(
        horizon=horizon,
        lookback=lookback,
        stride=stride,
        pool_size=pool_size,
        k=min(10, max(1, pool_size // 4)),
        query_caps=(_QUERIES, _QUERIES // 2, 2 * _QUERIES),
    )
    together = Series(
        name="the series",
        values=(values - values.mean(axis=0)) / spread,
        channels=tuple(map(str, range(values.shape[1]))),
        times=np.arange(rows).astype("datetime64[s]"),
        sha256="",
        origin="user",
    )
    return make_task(together, settings)


def _scores(task: Task, name: str, method: Retriever, seed: int) -> pd.DataFrame:
    queries = task.queries
    error = analog_mse(retrieve(method, task, seed).futures, queries.future)
    scores = {"channel": queries.channel, "time": queries.time, "analog_mse": error}
    return labelled_scores(task.dataset, task.settings.horizon, name, seed, "", scores)


def _longest_stretch(values: np.ndarray) -> np.ndarray:
    edges = np.concatenate([[-1], np.flatnonzero(np.isnan(values)), [len(values)]])
    longest = np.diff(edges).argmax()
    return values[edges[longest] + 1 : edges[longest + 1]]
