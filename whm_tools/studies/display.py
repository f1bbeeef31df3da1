"""Result tables and comparisons as text for people."""

import numpy as np
import pandas as pd

from whm_core.evaluation.comparisons import select
from whm_core.evaluation.regimes import diagnose_regimes
from whm_tools.studies.names import label


def formatted(table: pd.DataFrame) -> pd.DataFrame:
    """Every cell as text: percentages to one decimal, other numbers to the paper's four."""

    usual = table.attrs.get("decimals", 4)

    def text(value: object, decimals: int) -> str:
        if pd.isna(value):
            return "–"
        if isinstance(value, bool | np.bool_):
            return "yes" if value else "no"
        return f"{value:.{decimals}f}" if isinstance(value, float | np.floating) else str(value)

    def decimals(heading: object) -> int:
        parts = heading if isinstance(heading, tuple) else (heading,)
        if any(str(part).endswith("%") for part in parts):
            return 1
        if any(str(part).endswith("(s)") for part in parts):
            return 1
        return 3 if any(str(part).endswith(("×", "ms a query")) for part in parts) else usual

    cells = {name: [text(value, decimals(name)) for value in table[name]] for name in table}
    return pd.DataFrame(cells, table.index, table.columns)


def verdict(
    comparisons: pd.DataFrame, baseline: str, method: str, scheme: str, metric: str = "analog_mse"
) -> str:
    """One sentence on how a method fared against a baseline on one data set."""
    rows = select(comparisons, baseline=baseline, method=method, scheme=scheme, metric=metric)
    each, mean = rows[rows["horizon"] != "mean"], rows[rows["horizon"] == "mean"].iloc[0]
    return (
        f"{label(method)} beats {label(baseline)} at {(each['gain_percent'] > 0).sum()} of "
        f"{len(each)} horizons, {(each['low'] > 0).sum()} of them significantly. Its mean gain is "
        f"{mean['gain_percent']:+.1f}% (95% interval {mean['gain_low']:+.1f} to "
        f"{mean['gain_high']:+.1f})."
    )


def regime_sentence(comparisons: pd.DataFrame, scheme: str) -> str:
    row = diagnose_regimes(comparisons, scheme).query("horizon == 'mean'").iloc[0]
    caution = " A random walk is candidate-global too, so this is no sign of predictability."
    return (
        f"By the {scheme} test, the regime of {row['dataset']} is **{row['regime']}**."
        + caution * (row["regime"] == "candidate-global")
    )


def bullets(*sentences: str) -> str:
    return "\n".join(f"- {sentence}" for sentence in sentences)
