"""Tables for the methods that go beyond the paper."""

import numpy as np
import pandas as pd

from whm_core.evaluation.names import METRIC_LABELS, full_names, label
from whm_core.studies.columns import gains, ranked, values
from whm_core.studies.published import published

PAPER_METHODS = (
    *("pattern", "prior", "learned", "shuffled", "raw_cosine", "anchored_l2"),
    *("anchored_l2_in_pool", "spectral", "saraf", "pattern_context"),
)
ABLATIONS = (
    *("guided", "guided_in_pool", "guided/no_change", "guided/paper_windows"),
    "learned/sees_futures",
)
WIDE = "wide"  # the variant of a retriever that is asked for many neighbours, to make intervals
SCENARIOS, RANDOM = f"scenarios/{WIDE}", f"scenarios/{WIDE}_random"
CHRONOS_CONTEXTS = (96, 2048)
CHRONOS = tuple(f"chronos/{steps}_steps" for steps in CHRONOS_CONTEXTS)


def _errors(metrics: pd.DataFrame, rows: pd.Index) -> pd.DataFrame:
    return pd.DataFrame({name: values(metrics, name).reindex(rows) for name in PAPER_METHODS})


def ratios(metrics: pd.DataFrame) -> pd.DataFrame:
    """How many times Guided's error goes into Learned's, and into that of the paper's best method.

    "Ours" are the paper's ten methods as run here, and "published" the figures that it prints.
    """
    guided = values(metrics, "guided")
    if guided.empty:
        return pd.DataFrame(index=guided.index)
    ours, paper = _errors(metrics, guided.index), _errors(published(), guided.index)
    columns = {
        ("Guided", "AnalogFutureMSE"): guided,
        ("Guided", "range coverage"): values(metrics, "guided", "range_coverage"),
        ("Against Learned ×", "ours"): ours["learned"] / guided,
        ("Against Learned ×", "published"): paper["learned"] / guided,
        ("Against the best ×", "ours"): ours.min(axis=1) / guided,
        ("Against the best ×", "published"): paper.min(axis=1) / guided,
        ("The best", "ours"): ours.idxmin(axis=1).map(label),
    }
    return pd.DataFrame(columns).dropna(axis=1, how="all")


def mean_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Geometric means of `ratios`: for each data set, and over those that the paper reports."""
    logs = np.log(table[[column for column in table if column[0].endswith("×")]])
    means = logs.groupby("dataset", sort=False).mean()
    if len(in_paper := logs.dropna()) and "published" in logs.columns.get_level_values(1):
        means.loc[f"the paper's {len(in_paper)} tasks"] = in_paper.mean()
    return np.exp(means)


def ablations(metrics: pd.DataFrame) -> pd.DataFrame:
    columns = {label(name): values(metrics, name) for name in (*ABLATIONS, "learned")}
    return pd.DataFrame(columns).reindex(values(metrics, "guided").index)


def forecast_errors(metrics: pd.DataFrame) -> pd.DataFrame:
    names = "guide", "zero", "guided", "scenarios", "learned"
    columns = {label(name): values(metrics, name, "forecast_mse") for name in names}
    return pd.DataFrame(columns).reindex(values(metrics, "guide", "forecast_mse").index)


def interval_scores(metrics: pd.DataFrame, comparisons: pd.DataFrame, scheme: str) -> pd.DataFrame:
    """Each rival's intervals and cost, and what Scenarios gains over it in pinball loss."""
    scored = metrics[metrics["metric"] == "pinball"]
    names = full_names(scored)
    wanted = names[names.str.contains(f"/{WIDE}") | names.isin(CHRONOS)].unique()
    measures = {metric: METRIC_LABELS[metric] for metric in ("pinball", "crps", "coverage_80")}
    measures |= {"query_ms": "ms a query", "fit_seconds": "fit (s)"}
    rows = {
        label(name): pd.DataFrame(
            {heading: values(metrics, name, metric) for metric, heading in measures.items()}
        ).join(gains(comparisons, (name, SCENARIOS), scheme, "pinball"))
        for name in wanted
    }
    return ranked(rows, "pinball") if rows else pd.DataFrame()
