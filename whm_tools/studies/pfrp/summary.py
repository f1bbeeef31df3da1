"""From each window's errors to the tables that a PFRP run leaves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from whm_core.evaluation.comparisons import compare
from whm_core.evaluation.summary import KEYS, per_seed
from whm_core.studies.pfrp.target import PFRP_HORIZONS

_TOGETHER = 24  # consecutive windows that the bootstrap takes as one anchor


def seed_means(scores: pd.DataFrame) -> pd.DataFrame:
    """The rows of `seeds.csv`, with the paper's mean of its four horizons where all were run."""
    seeds = per_seed(scores)
    own = seeds[seeds["horizon"].isin(PFRP_HORIZONS) & (seeds["metric"] != "n_queries")]
    groups = own.groupby(["dataset", "method", "variant", "seed", "metric"], sort=False)["value"]
    means = groups.mean()[groups.size() == len(PFRP_HORIZONS)].reset_index().assign(horizon="mean")
    return pd.concat([seeds.astype({"horizon": str}), means], ignore_index=True)


def over_seeds(seeds: pd.DataFrame) -> pd.DataFrame:
    """The rows of `metrics.csv`."""
    groups = seeds.groupby([*KEYS, "metric"], sort=False)["value"]
    spread = groups.std().reset_index().query("metric == 'mse'").assign(metric="mse_seed_std")
    return pd.concat([groups.mean().reset_index(), spread.dropna()], ignore_index=True)


def compare_forecasts(scores: pd.DataFrame, pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """In MSE. Neighbouring windows are all but the same, so they are resampled together."""
    time, channel = np.divmod(scores["time"], _TOGETHER)
    return compare(scores.assign(time=time * _TOGETHER, channel=channel), pairs, metric="mse")
