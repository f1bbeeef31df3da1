"""Do analogs forecast risk? The scores, and two standard rivals."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pandas as pd

from whm_core.evaluation import metrics
from whm_core.protocol.retriever import Neighbours
from whm_core.protocol.task import Task
from whm_core.studies.experiment import score_table, thinned
from whm_tools.studies.finance.task import with_settings

_YEAR = 250  # trading days
_PATHS = 50


def risk_task(task: Task, count: int) -> Task:
    """At most so many queries, each with a year of prices behind it, and with 50 neighbours."""
    seasoned = replace(task, queries=task.queries[task.queries.anchor > _YEAR])
    return with_settings(thinned(seasoned, count), "wide", k=_PATHS)


def risk_scores(task: Task, neighbours: Neighbours) -> dict[str, np.ndarray]:
    return _path_risk(neighbours.forecasts, task)


def _path_risk(paths: np.ndarray, task: Task) -> dict[str, np.ndarray]:
    """A breach is a return over the whole horizon below the paths' 5% quantile."""
    truth = task.queries.future
    scores = metrics.path_scores(paths, truth)
    value_at_risk = metrics.quantiles(np.sort(paths[:, :, -1:], axis=1), np.array([0.05]))[:, 0, 0]
    return {name: scores[name] for name in ("pinball", "coverage_80")} | {
        "var_breaches": truth[:, -1] < value_at_risk
    }


def historical_paths(past: np.ndarray, horizon: int) -> np.ndarray:
    """Historical simulation: every path of this length that the stock has taken within `past`."""
    windows = np.lib.stride_tricks.sliding_window_view(past, horizon + 1, axis=1)
    return windows[:, :, 1:] - windows[:, :, :1]


def ewma_paths(past: np.ndarray, horizon: int) -> np.ndarray:
    """The 99 percentiles of a normal walk with RiskMetrics' volatility (decay 0.94)."""
    weight = 0.94 ** np.arange(past.shape[1] - 1)[::-1]
    daily = np.sqrt(np.square(np.diff(past)) @ weight / weight.sum())
    normal = np.array([NormalDist().inv_cdf(level / 100) for level in range(1, 100)])
    return (daily[:, None, None] * normal[:, None] * np.sqrt(np.arange(1, horizon + 1))).astype(
        np.float32
    )


def rival_risk_scores(task: Task) -> pd.DataFrame:
    """Both read the last year of the stock's prices, so each query must have one."""
    past = task.ask(_YEAR + 1).past
    rivals = {"historical": historical_paths, "ewma": ewma_paths}
    return pd.concat(
        score_table(task, name, 0, _path_risk(paths(past, task.settings.horizon), task))
        for name, paths in rivals.items()
    )
