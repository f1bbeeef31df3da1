"""The finance study's tables. Returns are small, so they are shown to six decimals."""

from collections.abc import Iterable, Sequence

import pandas as pd

from whm_core.evaluation.summary import full_names
from whm_core.protocol.task import Task
from whm_core.studies.experiment import queries_fingerprint
from whm_tools.studies.names import METRIC_LABELS, label
from whm_tools.studies.published import published
from whm_tools.studies.tables import TASK, gains, ranked, values

RETRIEVERS = tuple(
    f"{method}/{scope}" for scope in ("same", "cross") for method in ("pattern", "learned")
)
CONTROLS = ("low_volatility/cross", "quiet_futures/cross", "guided_in_pool/cross", "guided/same")
ZERO = "zero/common"
PAIRS = (
    *(
        (rival, "learned/cross")
        for rival in ("pattern/cross", "learned/same", "low_volatility/cross", ZERO)
    ),
    ("pattern/same", "learned/same"),
)


def on_common_queries(scores: pd.DataFrame, same: Iterable[Task], variant: str) -> pd.DataFrame:
    """The scores of those test queries whose own stock has a memory, under another variant."""
    return pd.concat(
        scores[
            (scores["horizon"] == task.settings.horizon)
            & scores["channel"].isin(task.queries.channel)
        ].assign(variant=variant, queries=queries_fingerprint(task))
        for task in same
    )


def _in_six_decimals(table: pd.DataFrame) -> pd.DataFrame:
    table.attrs["decimals"] = 6
    return table


def by_method(metrics: pd.DataFrame, names: Sequence[str], measures: Sequence[str]) -> pd.DataFrame:
    """A row for each task and method, lowest ForecastMSE first, beside any published figure."""
    paper, rows = published(), {}
    for name in names:
        index = values(metrics, name, "forecast_mse").index
        columns = {
            (METRIC_LABELS[measure], source): values(table, name, measure).reindex(index)
            for measure in measures
            for source, table in (("ours", metrics), ("paper", paper))
        }
        rows[label(name)] = pd.DataFrame(columns)
    if not rows:
        return pd.DataFrame()
    table = ranked(rows, (METRIC_LABELS["forecast_mse"], "ours"))
    return _in_six_decimals(table.dropna(axis=1, how="all"))


def table_9(metrics: pd.DataFrame) -> pd.DataFrame:
    return by_method(
        metrics, [*RETRIEVERS, *CONTROLS, ZERO], ["analog_mse", "forecast_mse", "terminal_mae"]
    )


def paired_gains(comparisons: pd.DataFrame, scheme: str) -> pd.DataFrame:
    parts = {
        f"{label(pair[1])} over {label(pair[0])}": gains(comparisons, pair, scheme, "forecast_mse")
        for pair in PAIRS
    }
    return pd.concat(parts, names=["comparison"])


def _names_with(metrics: pd.DataFrame, metric: str) -> list[str]:
    return list(full_names(metrics[metrics["metric"] == metric]).unique())


def table_10(metrics: pd.DataFrame) -> pd.DataFrame:
    """Every direct forecaster that was run, with the retrieval forecasts of Tables 10 and 18."""
    retrieval = [f"{name}/all_queries" for name in ("learned", "shrinkage", "gated")]
    names = [*_names_with(metrics, "validation_mse"), *retrieval]
    return by_method(metrics, names, ["forecast_mse", "validation_mse", "shrinkage_factor"])


def best_direct(metrics: pd.DataFrame) -> pd.DataFrame:
    """The direct forecaster with the least validation error, and how far retrieval is behind it."""
    rows = metrics[metrics["metric"] == "validation_mse"].astype({"horizon": str})
    best = rows.sort_values("value", kind="stable").drop_duplicates(TASK).sort_index()
    tasks = pd.MultiIndex.from_frame(best[TASK])
    direct = [
        values(metrics, name, "forecast_mse")[task]
        for name, task in zip(full_names(best), tasks, strict=True)
    ]
    table = pd.DataFrame(
        {"chosen on validation": list(map(label, best["method"])), "its ForecastMSE": direct}, tasks
    )
    table["retrieval's"] = values(metrics, "learned/all_queries", "forecast_mse")
    table["gap %"] = 100 * (table["retrieval's"] / table["its ForecastMSE"] - 1)
    return _in_six_decimals(table)


def ablations(metrics: pd.DataFrame) -> pd.DataFrame:
    """Appendix K.1, with Table 9's rows at the same horizon."""
    names = [name for name in _names_with(metrics, "forecast_mse") if "_context_m" in name]
    tasks = metrics[full_names(metrics).isin(names)][TASK].drop_duplicates()
    names += ["handcrafted/cross", "pattern/cross", "learned/cross", ZERO]
    return by_method(metrics.merge(tasks), names, ["forecast_mse", "analog_mse"])


def risk(metrics: pd.DataFrame, comparisons: pd.DataFrame, scheme: str) -> pd.DataFrame:
    """Each forecast of risk, with its gain in pinball loss over the EWMA volatility."""
    rows = {
        label(name): pd.DataFrame(
            {
                "pinball": values(metrics, name, "pinball"),
                "80% coverage %": 100 * values(metrics, name, "coverage_80"),
                "5% VaR breached %": 100 * values(metrics, name, "var_breaches"),
            }
        ).join(gains(comparisons, ("ewma/wide", name), scheme, "pinball"))
        for name in _names_with(metrics, "var_breaches")
    }
    return _in_six_decimals(ranked(rows, "pinball")) if rows else pd.DataFrame()
