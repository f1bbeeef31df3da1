"""PFRP's tables, rebuilt from a run's results, beside the published figures."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from whm_core.evaluation.summary import full_names
from whm_tools.studies.display import with_decimals
from whm_tools.studies.names import label, pair_label
from whm_tools.studies.tables import (
    TASK,
    Pair,
    gain,
    gains_of_means,
    leaderboard,
    paired_gains,
    published,
    side_by_side,
    values,
)

BACKBONES = ("sparsetsf", "dlinear", "patchtst", "timesnet", "chronos")
VARIANTS = {"alone": "", "+ PFRP as released": "pfrp_as_released", "+ PFRP": "pfrp"}
OURS = ("scenarios", "guide", "guide/level_free", "guide/averaged")
ENCODER = "pfrp_encoder/common"
RETRIEVERS = ("pattern/common", "learned/common", "guided/common", "pfrp_encoder/common_anchored")


def named(backbone: str, variant: str) -> str:
    return f"{backbone}/{variant}" if variant else backbone


_WHOLE = [named(backbone, variant) for backbone in BACKBONES for variant in VARIANTS.values()]
_LIGHT = [named(b, variant) for b in BACKBONES[:2] for variant in VARIANTS.values() if variant]


def _headline(metrics: pd.DataFrame) -> pd.DataFrame:
    """Each figure's mean of the paper's four horizons, or its own horizons where there is none."""
    is_mean = metrics["horizon"] == "mean"
    figure = [metrics[key] for key in ("dataset", "method", "variant", "metric")]
    return metrics[is_mean | ~is_mean.groupby(figure).transform("any")].astype({"horizon": str})


def _means(metrics: pd.DataFrame, name: str, metric: str = "mse") -> pd.Series:
    """For each data set that has one, the mean of the paper's four horizons."""
    return values(metrics[metrics["horizon"] == "mean"], name, metric).droplevel("horizon")


def _beside_paper(metrics: pd.DataFrame, names: Sequence[str], *measures: str) -> pd.DataFrame:
    return side_by_side(
        lambda source: leaderboard(_headline(source), measures=measures, names=names), metrics
    )


def _seed_noise(metrics: pd.DataFrame, baseline: str, method: str) -> pd.Series:
    """Twice the std of a difference between two single runs, in percent of the baseline's MSE."""
    first, second = (values(metrics, name, "mse_seed_std") for name in (baseline, method))
    return 200 * (first**2 + second**2) ** 0.5 / values(metrics, baseline, "mse")


def table_2(metrics: pd.DataFrame) -> pd.DataFrame:
    return _beside_paper(metrics, _WHOLE, "mse", "mae")


def by_horizon(metrics: pd.DataFrame) -> pd.DataFrame:
    """Each backbone, alone and with both variants."""
    measures = "mse", "fusion_weight", "leaking_share"
    return side_by_side(
        lambda source: leaderboard(source, measures=measures, names=_WHOLE), metrics
    )


def _gains(
    metrics: pd.DataFrame, comparisons: pd.DataFrame, pairs: Iterable[Pair], scheme: str
) -> pd.DataFrame:
    headline = _headline(metrics).query("metric == 'mse'")
    tasks = headline[TASK].assign(method=full_names(headline))
    return paired_gains(gains_of_means(metrics, comparisons).merge(tasks), pairs, scheme, "mse")


def against_noise(metrics: pd.DataFrame, comparisons: pd.DataFrame, scheme: str) -> pd.DataFrame:
    """PFRP's gains in MSE over each backbone, beside the published gain and the seeds' noise."""
    pairs = [(b, named(b, variant)) for b in BACKBONES for variant in VARIANTS.values() if variant]
    table = _gains(metrics, comparisons, pairs, scheme)
    noise = pd.concat({pair_label(pair): _seed_noise(metrics, *pair) for pair in pairs})
    table["seed noise %"] = noise.reindex(table.index)
    return with_decimals(table.dropna(axis=1, how="all"), others=1)


def mean_gains(metrics: pd.DataFrame) -> pd.DataFrame:
    """The paper's headline: each backbone's gains in MSE and MAE, averaged over the data sets."""
    rows = {}
    for backbone in BACKBONES:
        pair = backbone, named(backbone, "pfrp_as_released")
        ours, paper = (
            pd.concat({metric: gain(source, pair, metric) for metric in ("mse", "mae")})
            for source in (metrics, published())
        )
        if len(both := ours.index.intersection(paper.index)):
            rows[pair_label(pair)] = {
                "data sets": len(both.unique("dataset")),
                "gain %": ours[both].mean(),
                "paper's on those %": paper[both].mean(),
                "paper's on all seven %": paper.mean(),
            }
    return with_decimals(pd.DataFrame.from_dict(rows, "index").rename_axis("comparison"), others=1)


def _changed(metrics: pd.DataFrame) -> pd.DataFrame:
    return metrics[metrics["method"].isin(BACKBONES) & ~full_names(metrics).isin(_WHOLE)]


def ablations(metrics: pd.DataFrame) -> pd.DataFrame:
    """The MSE of each change to each variant, beside that of the whole."""
    rows = metrics.merge(_changed(metrics)[["dataset", "method"]].drop_duplicates())
    return _beside_paper(rows, list(full_names(rows).unique()), "mse")


def ablation_gains(metrics: pd.DataFrame, comparisons: pd.DataFrame, scheme: str) -> pd.DataFrame:
    """What the whole gains over each change to it."""
    tests = comparisons[comparisons["baseline"].isin(full_names(_changed(metrics)))]
    pairs = dict.fromkeys(zip(tests["baseline"], tests["method"], strict=True))
    return _gains(metrics, tests, pairs, scheme)


def common_ground(metrics: pd.DataFrame, comparisons: pd.DataFrame, scheme: str) -> pd.DataFrame:
    """Each forecaster's MSE, least first, and its gain over the no-change forecast."""
    table = leaderboard(
        _headline(metrics),
        gains_of_means(metrics, comparisons),
        scheme=scheme,
        baseline="zero",
        measures=("mse", "validation_mse"),
    )
    if "gain %" not in table:
        return table.iloc[:0]
    return table[table["gain %"].notna() | table.index.isin([label("zero")], level="method")]


def our_best(metrics: pd.DataFrame) -> pd.DataFrame:
    """Ours with the least validation error, beside the least published MSE with PFRP, and RAFT."""

    def figures(source: pd.DataFrame, names: Iterable[str], metric: str = "mse") -> pd.DataFrame:
        return pd.DataFrame({name: _means(source, name, metric) for name in names})

    theirs = figures(published(), (named(b, "pfrp_as_released") for b in BACKBONES))
    mse, validation = figures(metrics, OURS), figures(metrics, OURS, "validation_mse")
    rows = {}
    for dataset in validation.index.intersection(theirs.index):
        ours, best = validation.loc[dataset].idxmin(), theirs.loc[dataset].idxmin()
        rows[dataset] = {
            "chosen on validation": label(ours),
            "MSE": mse.loc[dataset, ours],
            "best published": label(best),
            "its MSE": theirs.loc[dataset, best],
            "gain %": 100 * (1 - mse.loc[dataset, ours] / theirs.loc[dataset, best]),
            "seed noise %": _seed_noise(metrics, best, best).get((dataset, "mean"), np.nan),
            "RAFT's MSE": _means(metrics, "raft").get(dataset, np.nan),
        }
    noise = pd.Series([row["seed noise %"] for row in rows.values()]).max()
    for row in rows.values() if noise > 0 else ():
        gap = row["gain %"]
        row["outcome"] = "tie" if abs(gap) <= noise else "win" if gap > 0 else "loss"
    if len(rows) > 1:
        ratio = np.exp(np.mean([np.log(row["MSE"] / row["its MSE"]) for row in rows.values()]))
        rows["geometric mean"] = {"gain %": 100 * (1 - ratio)}
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="dataset"))
    return with_decimals(table.dropna(axis=1, how="all"), {"gain %": 1, "seed noise %": 1})


def periodicity_against_weight(metrics: pd.DataFrame) -> pd.DataFrame:
    """The mean weight of the retrieved forecast, with the least periodic data set first."""

    def overall(source: pd.DataFrame, name: str, metric: str) -> pd.Series:
        return values(_headline(source), name, metric).groupby("dataset").mean()

    paper, score = published(), overall(metrics, "series", "periodicity").sort_values()
    columns = {
        ("periodicity", "ours"): score,
        ("periodicity", "paper"): overall(paper, "series", "periodicity"),
        ("fusion weight", "paper"): overall(paper, "series", "fusion_weight"),
        **{("fusion weight", label(n)): overall(metrics, n, "fusion_weight") for n in _LIGHT},
    }
    return with_decimals(pd.DataFrame(columns, score.index).dropna(axis=1, how="all"), others=3)


def figure_6(metrics: pd.DataFrame, name: str) -> pd.DataFrame:
    """Each of its data sets' published periodicity and fusion weight, and any weight of ours."""
    score, paper = (values(published(), "series", m) for m in ("periodicity", "fusion_weight"))
    points = pd.DataFrame({"score": score, "paper": paper})
    return points.assign(ours=values(metrics, name, "fusion_weight"))


def rank_correlations(points: pd.DataFrame) -> pd.Series:
    """Of our weight and of the paper's with the score, on the same three or more points."""
    return points.dropna().corr("spearman", min_periods=3).loc["score", ["ours", "paper"]]


def periodicity_ranks(metrics: pd.DataFrame) -> pd.DataFrame:
    rows = {label(name): rank_correlations(figure_6(metrics, name)) for name in _LIGHT}
    return with_decimals(pd.DataFrame(rows).T.dropna().rename_axis("method"), others=2)


def costs(metrics: pd.DataFrame) -> pd.DataFrame:
    return _beside_paper(metrics, _WHOLE, "parameters_mib", "step_ms")


def as_retriever(metrics: pd.DataFrame, comparisons: pd.DataFrame, scheme: str) -> pd.DataFrame:
    """Each retriever on the first paper's metric, and its gain over PFRP's encoder."""
    return leaderboard(
        metrics,
        comparisons,
        scheme=scheme,
        baseline=ENCODER,
        measures=["analog_mse"],
        names=(ENCODER, *RETRIEVERS),
    )
