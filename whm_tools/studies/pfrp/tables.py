"""PFRP's tables, rebuilt from a run's results, beside the published figures."""

import numpy as np
import pandas as pd

from whm_core.evaluation.comparisons import select
from whm_core.evaluation.summary import full_names
from whm_tools.studies.names import label
from whm_tools.studies.tables import GAINS, leaderboard, published

BACKBONES = ("sparsetsf", "dlinear", "patchtst", "timesnet", "chronos")
VARIANTS = {"alone": "", "+ PFRP as released": "pfrp_as_released", "+ PFRP": "pfrp"}
OURS = ("scenarios", "guide", "guide/level_free", "guide/averaged")
ENCODER = "pfrp_encoder/common"
RETRIEVERS = ("pattern/common", "learned/common", "guided/common", "pfrp_encoder/common_anchored")


def named(backbone: str, variant: str) -> str:
    return f"{backbone}/{variant}" if variant else backbone


def _by_name(metrics: pd.DataFrame, metric: str) -> pd.DataFrame:
    """A row for each data set and name, and a column for each horizon."""
    rows = metrics[metrics["metric"] == metric]
    table = rows.assign(name=full_names(rows)).pivot_table(
        "value", ["dataset", "name"], "horizon", sort=False
    )
    return table.reindex(columns=sorted(table.columns, key=lambda h: (not h.isdigit(), len(h), h)))


def _overall(metrics: pd.DataFrame, metric: str) -> pd.Series:
    """For each data set and name, the mean of the horizons that were run."""
    return _by_name(metrics, metric).drop(columns="mean", errors="ignore").mean(axis=1)


def _paper(metric: str = "mse") -> pd.Series:
    return _by_name(published(), metric)["mean"]


def _gain(comparisons: pd.DataFrame, scheme: str, **pair: str) -> pd.DataFrame:
    rows = select(comparisons, horizon="mean", scheme=scheme, metric="mse", **pair)
    return rows.set_index(["dataset", "baseline", "method"])[list(GAINS)].rename(columns=GAINS)


def _labelled(table: pd.DataFrame) -> pd.DataFrame:
    return (
        table.rename(index=label, level=1)
        .rename_axis(["dataset", "method"])
        .rename_axis(columns=[None] * table.columns.nlevels)
    )


def by_horizon(metrics: pd.DataFrame) -> pd.DataFrame:
    """The MSE of each backbone alone and with both variants."""
    names = [named(b, variant) for b in BACKBONES for variant in VARIANTS.values()]
    table = _by_name(metrics, "mse")
    if table.empty:
        return table
    order = pd.MultiIndex.from_product([table.index.unique(0), names])
    table = table.reindex(order).dropna(how="all")
    extras = {
        "paper's mean": _paper(),
        "fusion weight": _overall(metrics, "fusion_weight"),
        "leaking %": 100 * _overall(metrics, "leaking_share"),
    }
    table = table.assign(**{name: column.reindex(table.index) for name, column in extras.items()})
    return _labelled(table.dropna(axis=1, how="all"))


def table_2(metrics: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Every row of the paper's table, run or not."""
    ours, paper = _by_name(metrics, metric).reindex(columns=["mean"])["mean"], _paper(metric)
    rows = {}
    for dataset, backbone in (key for key in paper.index if key[1] in BACKBONES):
        cells = {
            (heading, source): figures.get((dataset, named(backbone, variant)), np.nan)
            for heading, variant in VARIANTS.items()
            for source, figures in (("ours", ours), ("paper", paper))
        }
        status = "run" if (dataset, backbone) in ours.dropna().index else "not run"
        rows[dataset, backbone] = {("All four", "horizons"): status} | cells
    return _labelled(pd.DataFrame.from_dict(rows, "index").drop(columns=[("+ PFRP", "paper")]))


def against_noise(metrics: pd.DataFrame, comparisons: pd.DataFrame, scheme: str) -> pd.DataFrame:
    """PFRP's gains in MSE. The noise is twice the std of a difference between two single runs."""
    mse, paper, tests = _overall(metrics, "mse"), _paper(), _gain(comparisons, scheme)
    std = _by_name(metrics, "mse_seed_std").reindex(columns=["mean"])["mean"]
    horizons = _by_name(metrics, "mse").drop(columns="mean", errors="ignore").count(axis=1)
    rows = {}
    for dataset, backbone in (key for key in mse.index if key[1] in BACKBONES):
        alone, released = (dataset, backbone), (dataset, f"{backbone}/pfrp_as_released")
        claimed = 100 * (1 - paper.get(released, np.nan) / paper.get(alone, np.nan))
        noise = 200 * np.hypot(std.get(alone, np.nan), std.get(released, np.nan)) / mse[alone]
        rows[alone] = {
            ("Run at", "horizons"): str(horizons[alone]),
            ("Published", "gain %"): claimed,
            ("Published", "seed noise %"): noise,
            ("Published", "exceeds it"): None if np.isnan(claimed - noise) else claimed > noise,
        }
        for heading, variant in VARIANTS.items():
            if (key := (*alone, named(backbone, variant))) in tests.index:
                rows[alone] |= {(heading, part): value for part, value in tests.loc[key].items()}
    return (
        _labelled(pd.DataFrame.from_dict(rows, "index").dropna(axis=1, how="all"))
        if rows
        else pd.DataFrame()
    )


def ablations(metrics: pd.DataFrame) -> pd.DataFrame:
    """MSE, for each change to each variant."""
    mse, paper = _overall(metrics, "mse"), _paper()
    columns: dict[str, dict] = {"PFRP": {}, "as released": {}, "paper": {}}
    for heading, figures in (("ours", mse), ("paper", paper)):
        for (dataset, name), value in figures.items():
            backbone, _, change = name.partition("/pfrp")
            if name != backbone:
                column = "as released" if change.startswith("_as_released") else "PFRP"
                change = change.removeprefix("_as_released").replace("_", " ").strip() or "whole"
                columns[column if heading == "ours" else heading][dataset, backbone, change] = value
    table = pd.DataFrame({name: pd.Series(cells) for name, cells in columns.items() if cells})
    ran = {
        key[:2]
        for name in ("PFRP", "as released")
        for key in columns[name]
        if key[2] not in ("whole", "by pattern", "by learned")
    }
    order = dict.fromkeys(key for cells in columns.values() for key in cells if key[:2] in ran)
    if not order:
        return pd.DataFrame()
    table = table.loc[sorted(order, key=lambda key: key[:2])].dropna(axis=1, how="all")
    return _labelled(table.set_axis(table.index.droplevel(1)))


def common_ground(metrics: pd.DataFrame, comparisons: pd.DataFrame, scheme: str) -> pd.DataFrame:
    """Each forecaster's MSE, least first, and its gain over the no-change forecast."""
    tests = _gain(comparisons, scheme, baseline="zero").droplevel("baseline")
    if tests.empty:
        return tests
    table = pd.DataFrame(
        {"MSE": _overall(metrics, "mse"), "validation MSE": _overall(metrics, "validation_mse")}
    )
    rows = [*tests.index, *((dataset, "zero") for dataset in tests.index.unique(0))]
    table = table.loc[rows].assign(**{part: tests[part].reindex(rows).to_numpy() for part in tests})
    return _labelled(
        table.iloc[np.lexsort([table["MSE"], pd.factorize(table.index.get_level_values(0))[0]])]
    )


def our_best(metrics: pd.DataFrame) -> pd.DataFrame:
    """Ours with the least validation error, beside the least published MSE with PFRP."""
    validation, paper = _overall(metrics, "validation_mse"), _paper()
    mse = _by_name(metrics, "mse").reindex(columns=["mean"])["mean"].dropna()
    theirs = paper[paper.index.get_level_values(1).str.endswith("/pfrp_as_released")]
    rows = {}
    for dataset in mse.index.unique(0).intersection(theirs.index.unique(0), sort=False):
        if len(errors := validation[dataset].reindex(OURS).dropna()):
            ours, best = mse[dataset, errors.idxmin()], theirs[dataset].min()
            rows[dataset] = {
                "chosen on validation": label(errors.idxmin()),
                "MSE": ours,
                "best published": label(theirs[dataset].idxmin().removesuffix("_as_released")),
                "its MSE": best,
                "gain %": 100 * (1 - ours / best),
            }
    return pd.DataFrame.from_dict(rows, "index").rename_axis("dataset")


def periodicity_against_weight(metrics: pd.DataFrame) -> pd.DataFrame:
    """The mean weight of the retrieved forecast, for each backbone and variant."""
    score, weight = _overall(metrics, "periodicity"), _overall(metrics, "fusion_weight")
    if score.empty:
        return pd.DataFrame()
    columns = {
        ("Periodicity", "ours"): score.droplevel(1),
        ("Periodicity", "paper"): _paper("periodicity").droplevel(1),
        ("Weight", "paper"): _paper("fusion_weight").droplevel(1),
    }
    for name in (
        f"{b}/{variant}" for b in BACKBONES[:2] for variant in ("pfrp_as_released", "pfrp")
    ):
        if name in weight.index.get_level_values(1):
            columns["Weight", label(name)] = weight.xs(name, level=1)
    table = pd.DataFrame(columns).loc[score.sort_values().index.get_level_values(0)]
    return table.dropna(axis=1, how="all")


def costs(metrics: pd.DataFrame) -> pd.DataFrame:
    columns = {"parameters (MiB)": "parameters_mib", "ms a step": "step_ms"}
    table = pd.DataFrame(
        {heading: _overall(metrics, metric) for heading, metric in columns.items()}
    )
    return table if table.empty else _labelled(table)


def as_retriever(metrics: pd.DataFrame, comparisons: pd.DataFrame, scheme: str) -> pd.DataFrame:
    """Each retriever on the first paper's metric, and its gain over PFRP's encoder."""
    names, measures = (ENCODER, *RETRIEVERS), ["analog_mse"]
    return leaderboard(
        metrics, comparisons, scheme=scheme, baseline=ENCODER, measures=measures, names=names
    )
