"""From per-query scores to the tables that a run leaves."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

KEYS = ["dataset", "horizon", "method", "variant"]
_NOT_METRICS = [*KEYS, "seed", "queries", "channel", "time"]


def full_names(table: pd.DataFrame) -> pd.Series:
    """The name of each row of a table with `method` and `variant` columns."""
    return table["method"].where(table["variant"] == "", table["method"] + "/" + table["variant"])


def labelled_scores(
    dataset: str, horizon: int, name: str, seed: int, queries: str, scores: Mapping[str, Any]
) -> pd.DataFrame:
    """`scores` has each query's `channel`, `time` and metrics. `queries` is a digest of them."""
    labels = _labels(dataset, horizon, name) | {"seed": seed, "queries": queries}
    return pd.DataFrame({**labels, **scores})


def fact_rows(dataset: str, horizon: object, name: str, facts: Mapping[str, float]) -> pd.DataFrame:
    """Rows for `metrics.csv` that are no mean over queries, such as a timing."""
    columns = {"metric": list(facts), "value": list(facts.values())}
    return pd.DataFrame(_labels(dataset, horizon, name) | columns)


def _labels(dataset: str, horizon: object, name: str) -> dict[str, Any]:
    method, _, variant = name.partition("/")
    return dict(zip(KEYS, (dataset, horizon, method, variant), strict=True))


def per_seed(scores: pd.DataFrame) -> pd.DataFrame:
    """The rows of `seeds.csv`: each metric's mean over the queries."""
    metrics = scores.columns.difference(_NOT_METRICS, sort=False)
    groups = scores.astype(dict.fromkeys(metrics, float)).groupby([*KEYS, "seed"], sort=False)
    means = groups[metrics].mean().assign(n_queries=groups.size())
    return means.reset_index().melt([*KEYS, "seed"], var_name="metric").dropna(ignore_index=True)


def summarise(scores: pd.DataFrame) -> pd.DataFrame:
    """The rows of `metrics.csv`: means over seeds, and the sample spread between them."""
    seeds = per_seed(scores)
    means = seeds.groupby([*KEYS, "metric"], sort=False)["value"].mean().reset_index()
    analog = seeds[seeds["metric"] == "analog_mse"].groupby(KEYS, sort=False)["value"]
    spread = pd.DataFrame(
        {
            "analog_mse_seed_std": analog.std(),
            "analog_mse_seed_cv_percent": 100 * analog.std() / analog.mean(),
        }
    )
    spread = spread.reset_index().melt(KEYS, var_name="metric").dropna()
    return pd.concat([means, spread], ignore_index=True)
