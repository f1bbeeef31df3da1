"""Picking columns out of result tables, for every study's tables to be built from."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from whm_core.evaluation.comparisons import select
from whm_core.evaluation.names import full_names, label

TASK = ["dataset", "horizon"]


def values(metrics: pd.DataFrame, name: str, metric: str = "analog_mse") -> pd.Series:
    """One method's metric, for each data set and horizon."""
    rows = metrics[(full_names(metrics) == name) & (metrics["metric"] == metric)]
    return rows.astype({"horizon": str}).set_index(TASK)["value"]


def pair_rows(
    comparisons: pd.DataFrame, pair: tuple[str, str], scheme: str, metric: str = "analog_mse"
) -> pd.DataFrame:
    rows = select(comparisons, baseline=pair[0], method=pair[1], scheme=scheme, metric=metric)
    return rows[rows["horizon"] != "mean"].set_index(TASK)


def pair_label(pair: tuple[str, str]) -> str:
    return f"{label(pair[1])} < {label(pair[0])}"


def gains(
    comparisons: pd.DataFrame, pair: tuple[str, str], scheme: str, metric: str = "analog_mse"
) -> pd.DataFrame:
    return gain_columns(pair_rows(comparisons, pair, scheme, metric))


def gain_columns(rows: pd.DataFrame) -> pd.DataFrame:
    columns = {"gain_percent": "gain %", "gain_low": "low %", "gain_high": "high %"}
    return rows[list(columns)].rename(columns=columns)


def ranked(by_method: dict[str, pd.DataFrame], column: Hashable) -> pd.DataFrame:
    """Stack each method's rows. Tasks keep their order, and within one the least comes first."""
    table = pd.concat(by_method, names=["method"]).reorder_levels([*TASK, "method"])
    task = table.groupby(TASK, sort=False).ngroup()
    return table.iloc[np.lexsort([table[column], task])]
