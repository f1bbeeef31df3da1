"""From per-query scores to the tables that a run leaves."""

import pandas as pd

KEYS = ["dataset", "horizon", "method", "variant"]
_NOT_METRICS = [*KEYS, "seed", "queries", "channel", "time"]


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
