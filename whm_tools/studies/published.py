"""The papers' own figures. They are joined to results for display, and never feed a run."""

from pathlib import Path
from typing import Any

import pandas as pd
import yaml

HORIZONS = ("24", "48", "96")


def read_table(path: Path) -> pd.DataFrame:
    """A result table. An empty variant is a name, and a horizon may be "mean"."""
    names = dict.fromkeys(["dataset", "horizon", "baseline", "method", "variant", "metric"], str)
    return pd.read_csv(path, dtype=names, keep_default_na=False)


def published() -> pd.DataFrame:
    return read_table(Path(__file__).with_name("published.csv"))


def claims() -> list[dict[str, Any]]:
    return yaml.safe_load(Path(__file__).with_name("claims.yaml").read_text(encoding="utf-8"))


def published_regime_points() -> pd.DataFrame:
    """Figure 2's coordinates, recomputed from Table 1, for each data set."""
    table = published().query("source == 'WHM table 1'")
    errors = table.pivot(index=["dataset", "horizon"], columns="method", values="value")
    gains = {
        "candidate": 100 * (1 - errors["prior"] / errors["pattern"]),
        "query": 100 * (1 - errors["learned"] / errors["shuffled"]),
    }
    return pd.DataFrame(gains).groupby("dataset").mean().reset_index()
