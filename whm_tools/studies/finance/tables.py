"""The finance study's tables. Returns are small, so they are shown to six decimals."""

from collections.abc import Iterable, Sequence

import pandas as pd

from whm_core.evaluation.summary import full_names
from whm_core.protocol.task import Task
from whm_core.studies.experiment import queries_fingerprint
from whm_tools.studies import tables
from whm_tools.studies.display import with_decimals
from whm_tools.studies.names import label
from whm_tools.studies.tables import (
    TASK,
    leaderboard,
    names_with,
    side_by_side,
    values,
)

DECIMALS = 6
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
SCOPES = "same", "cross", "all_queries", "wide"  # the variants that change no setting


def on_common_queries(scores: pd.DataFrame, same: Iterable[Task], variant: str) -> pd.DataFrame:
    """The scores of those test queries whose own stock has a memory, under another variant."""
    return pd.concat(
        scores[
            (scores["horizon"] == task.settings.horizon)
            & scores["channel"].isin(task.queries.channel)
        ].assign(variant=variant, queries=queries_fingerprint(task))
        for task in same
    )


def by_method(metrics: pd.DataFrame, names: Sequence[str], *measures: str) -> pd.DataFrame:
    """A row for each task and method, lowest ForecastMSE first, beside any published figure."""
    measures = "forecast_mse", *measures
    return side_by_side(
        lambda source: leaderboard(source, measures=measures, names=names, decimals=DECIMALS),
        metrics,
    )


def table_9(metrics: pd.DataFrame) -> pd.DataFrame:
    return by_method(metrics, [*RETRIEVERS, *CONTROLS, ZERO], "analog_mse", "terminal_mae")


def paired_gains(comparisons: pd.DataFrame, scheme: str) -> pd.DataFrame:
    each = comparisons[comparisons["horizon"] != "mean"]
    return tables.paired_gains(each, PAIRS, scheme, "forecast_mse")


def table_10(metrics: pd.DataFrame) -> pd.DataFrame:
    """Every direct forecaster that was run, with the retrieval forecasts of Tables 10 and 18."""
    retrieval = [f"{name}/all_queries" for name in ("learned", "shrinkage", "gated")]
    names = [*names_with(metrics, "validation_mse"), *retrieval]
    return by_method(metrics, names, "validation_mse", "shrinkage_factor")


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
    return with_decimals(table, {"gap %": 1}, others=DECIMALS)


def ablations(metrics: pd.DataFrame) -> pd.DataFrame:
    """Appendix K.1, with Table 9's rows at the same horizon."""
    swept = metrics[(metrics["method"] == "learned") & ~metrics["variant"].isin(SCOPES)]
    names = *full_names(swept), "handcrafted/cross", "pattern/cross", "learned/cross", ZERO
    return by_method(metrics.merge(swept[TASK].drop_duplicates()), names, "analog_mse")


def risk(metrics: pd.DataFrame, comparisons: pd.DataFrame, scheme: str) -> pd.DataFrame:
    """Each forecast of risk, with its gain in pinball loss over the EWMA volatility."""
    return leaderboard(
        metrics,
        comparisons,
        scheme=scheme,
        baseline="ewma/wide",
        measures=("pinball", "coverage_80", "var_breaches"),
        names=names_with(metrics, "var_breaches"),
        decimals=DECIMALS,
    )
