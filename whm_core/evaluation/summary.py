"""From per-query scores to the tables that a run leaves."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from whm_core.errors import WhmError

KEYS = ["dataset", "horizon", "method", "variant"]
_NOT_METRICS = [*KEYS, "seed", "queries", "settings", "channel", "time"]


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


def check_one_run(scores: pd.DataFrame) -> None:
    """Under one name and horizon, scores must be of one task, with each query once for a seed."""
    scores = scores.reset_index(drop=True)
    name = scores.groupby(KEYS, sort=False).ngroup()
    tasks = scores[scores.columns.intersection(["queries", "settings"])].assign(name=name)
    names = tasks.drop_duplicates()["name"]
    repeats = scores[["seed", "channel", "time"]].assign(name=name).duplicated()
    if len(mixed := scores.loc[repeats | name.isin(names[names.duplicated()]), KEYS]):
        dataset, horizon, *_ = mixed.iloc[0]
        raise WhmError(
            f"The scores of {full_names(mixed).iloc[0]} on {dataset} at horizon {horizon} mix more "
            "than one run. Give all tasks to one call of `evaluate`, which names them by the "
            "settings in which they differ, or give each run's methods names of their own."
        )


def per_seed(scores: pd.DataFrame) -> pd.DataFrame:
    """The rows of `seeds.csv`: each metric's mean over the queries."""
    check_one_run(scores)
    metrics = scores.columns.difference(_NOT_METRICS, sort=False)
    groups = scores.astype(dict.fromkeys(metrics, float)).groupby([*KEYS, "seed"], sort=False)
    means = groups[metrics].mean().assign(n_queries=groups.size())
    return means.reset_index().melt([*KEYS, "seed"], var_name="metric").dropna(ignore_index=True)


def summarise(scores: pd.DataFrame) -> pd.DataFrame:
    """The rows of `metrics.csv`: means over seeds, and the sample spread between them."""
    return over_seeds(per_seed(scores))


def over_seeds(seeds: pd.DataFrame) -> pd.DataFrame:
    """From the rows of `seeds.csv` to those of `metrics.csv`."""
    means = seeds.groupby([*KEYS, "metric"], sort=False)["value"].mean().reset_index()
    analog, mse = (
        seeds[seeds["metric"] == metric].groupby(KEYS, sort=False)["value"]
        for metric in ("analog_mse", "mse")
    )
    spreads = {
        "analog_mse_seed_std": analog.std(),
        "analog_mse_seed_cv_percent": 100 * analog.std() / analog.mean(),
        "mse_seed_std": mse.std(),
    }
    rows = (spread.dropna().reset_index().assign(metric=name) for name, spread in spreads.items())
    return pd.concat([means, *filter(len, rows)], ignore_index=True)
