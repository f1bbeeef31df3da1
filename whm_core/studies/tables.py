"""The paper's tables, rebuilt from a run's results, beside the published figures."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from whm_core.evaluation.bootstrap import holm
from whm_core.evaluation.names import METRIC_LABELS, full_names, label
from whm_core.evaluation.regimes import CANDIDATE_PAIR, QUERY_PAIR, diagnose_regimes
from whm_core.studies.columns import TASK, gains, pair_label, pair_rows, ranked, values
from whm_core.studies.published import HORIZONS, claims, published

CONTROLS = ("pattern", "prior", "learned", "shuffled")
CONTROL_PAIRS = (("pattern", "learned"), QUERY_PAIR, CANDIDATE_PAIR)
SIMILARITIES = ("raw_cosine", "pattern", "anchored_l2", "spectral", "saraf", "learned")
SIMILARITY_PAIRS = (
    *((rival, "learned") for rival in ("raw_cosine", "anchored_l2", "spectral", "saraf")),
    ("anchored_l2_in_pool", "learned"),
    ("pattern_context", "learned"),
    ("pattern", "pattern_context"),
)
ABLATION = ("pattern", "pattern_context", "shuffled", "learned")
TARGETS = ("pattern/cross_local", "pattern/cross_floored", "pattern")
FIRST_STUDY = tuple(
    f"{name}/cross_local" for name in ("pattern", "handcrafted", "learned", "shuffled")
)
DECONFOUNDING = (
    *("learned/deconfounded", "shuffled/deconfounded"),
    *("prior_residual", "prior_residual/shuffled", "learned"),
)
CROSS_PAIRS = (
    ("pattern/cross_local", "learned/cross_local"),
    ("pattern/cross_fixed", "learned/cross_fixed"),
    ("learned/cross_fixed", "learned"),
)
GRID = ("cross_local", "cross_fixed", "same_local", "")


def beside_paper(
    metrics: pd.DataFrame, columns: Sequence[str | tuple[str, str]], *, only_with: str | None = None
) -> pd.DataFrame:
    """A row a task. A column is a method's AnalogFutureMSE, or a (method, metric).

    Rows are those that have the method `only_with`, or else the first column.
    """
    paper, table = published(), {}
    for column in columns:
        name, metric = (column, "analog_mse") if isinstance(column, str) else column
        heading = (
            label(name) if isinstance(column, str) else f"{label(name)} {METRIC_LABELS[metric]}"
        )
        table[heading, "ours"] = values(metrics, name, metric)
        table[heading, "paper"] = values(paper, name, metric)
    rows = values(metrics, only_with).index if only_with else next(iter(table.values())).index
    joined = pd.DataFrame({heading: column.reindex(rows) for heading, column in table.items()})
    joined = joined.dropna(axis=1, how="all")
    return joined if "paper" in joined.columns.get_level_values(1) else joined.droplevel(1, axis=1)


def horizon_means(table: pd.DataFrame) -> pd.DataFrame:
    return table.groupby("dataset", sort=False).mean()


def full_results(metrics: pd.DataFrame) -> pd.DataFrame:
    """Table 5, less the columns that Table 1 has."""
    learned = [("learned", metric) for metric in ("forecast_mse", "ndcg", "oracle_recall")]
    return beside_paper(metrics, [("pattern", "forecast_mse"), *learned])


def seed_stability(metrics: pd.DataFrame) -> pd.DataFrame:
    """Tables 7 and 14."""
    spread = [(name, "analog_mse_seed_cv_percent") for name in ("learned", "shuffled")]
    return beside_paper(metrics, ["learned", ("learned", "analog_mse_seed_std"), *spread])


def verdicts(rows: pd.DataFrame) -> pd.Series:
    """Each comparison in the words of Table 15, with significant losses told apart too."""
    cases = {
        "sig.": rows["low"] > 0,
        "yes, n.s.": rows["gain_percent"] > 0,
        "no, sig.": rows["high"] < 0,
    }
    return pd.Series(np.select(list(cases.values()), list(cases), "no"), rows.index)


def evidence(comparisons: pd.DataFrame, scheme: str) -> pd.DataFrame:
    """Table 15."""
    columns = {pair_label(p): verdicts(pair_rows(comparisons, p, scheme)) for p in CONTROL_PAIRS}
    regimes = diagnose_regimes(comparisons, scheme).set_index(TASK)["regime"]
    return pd.DataFrame(columns).dropna().join(regimes)


def intervals(
    comparisons: pd.DataFrame, pairs: Sequence[tuple[str, str]], scheme: str
) -> pd.DataFrame:
    """Each method's gain over its baseline, and the 95% interval for baseline minus method."""
    columns = {"gain_percent": "gain %", "low": "low", "high": "high"}
    parts = {
        pair_label(pair): pair_rows(comparisons, pair, scheme)[list(columns)] for pair in pairs
    }
    return pd.concat(parts, axis=1, sort=False).rename(columns=columns, level=1)


def saraf_intervals(comparisons: pd.DataFrame) -> pd.DataFrame:
    """Table 6."""
    ours = pair_rows(comparisons, ("saraf", "learned"), "paper")
    (bounds,) = (claim["intervals"]["expected"] for claim in claims() if "intervals" in claim)
    paper = {
        (dataset, horizon): pair
        for dataset, pairs in bounds.items()
        for horizon, pair in zip(HORIZONS, pairs, strict=True)
    }
    theirs = pd.DataFrame(paper, ["low", "high"]).T.rename_axis(TASK).reindex(ours.index)
    ours = ours[["gain_percent", "low", "high"]].rename(columns={"gain_percent": "gain %"})
    return pd.concat({"ours": ours, "paper": theirs}, axis=1).dropna(axis=1, how="all")


def pool_diagnostic(metrics: pd.DataFrame) -> pd.DataFrame:
    """Table 13."""
    table = beside_paper(
        metrics,
        [("anchored_l2", "pool_coverage"), "anchored_l2", "anchored_l2_in_pool"],
        only_with="anchored_l2",
    )
    ratios = {
        "Pool penalty %": (100, "anchored_l2_in_pool", "anchored_l2"),
        "Learned's gain in pool %": (-100, "learned", "anchored_l2_in_pool"),
    }
    return _with_ratios(table, metrics, ratios)


def drivers(metrics: pd.DataFrame) -> pd.DataFrame:
    """Table 2, averaged over the horizons."""
    ratios = {
        "Context %": (-100, "pattern_context", "pattern"),
        "Future supervision %": (-100, "learned", "shuffled"),
        "Learned against L2 %": (-100, "learned", "anchored_l2"),
    }
    table = beside_paper(metrics, [("anchored_l2", "pool_coverage")], only_with="anchored_l2")
    return horizon_means(_with_ratios(table, metrics, ratios))


def _with_ratios(
    table: pd.DataFrame, metrics: pd.DataFrame, ratios: dict[str, tuple[int, str, str]]
) -> pd.DataFrame:
    """Add columns of factor × (first / second − 1), from our figures and from the paper's."""
    sources = {"ours": metrics, "paper": published()}
    for heading, (factor, first, second) in ratios.items():
        for source in list(sources)[: table.columns.nlevels]:
            ratio = values(sources[source], first) / values(sources[source], second)
            table[(heading, source) if table.columns.nlevels == 2 else heading] = factor * (
                ratio - 1
            )
    return table


def grid(metrics: pd.DataFrame) -> pd.DataFrame:
    """Appendix E.2: pool × target."""
    columns = {
        ((cell or "same_fixed").replace("_", ", "), label(method)): values(
            metrics, f"{method}/{cell}" if cell else method
        )
        for cell in GRID
        for method in ("pattern", "learned", "oracle")
    }
    rows = values(metrics, "oracle").index
    return pd.DataFrame({heading: column.reindex(rows) for heading, column in columns.items()})


def regime_table(comparisons: pd.DataFrame) -> pd.DataFrame:
    """Figure 2 in numbers, with the regime under the paper's bootstrap and under the robust one."""
    paper, robust = (
        diagnose_regimes(comparisons, scheme).query("horizon == 'mean'").set_index("dataset")
        for scheme in ("paper", "robust")
    )
    columns = {
        (heading, part): robust[kind + suffix]
        for kind, heading in (
            ("candidate", "Prior over Pattern %"),
            ("query", "Learned over Shuffled %"),
        )
        for part, suffix in (("gain", ""), ("low", "_low"), ("high", "_high"))
    }
    rules = {
        ("Regime", "paper's rule"): paper["regime"],
        ("Regime", "robust rule"): robust["regime"],
    }
    return pd.DataFrame(columns | rules)


def robustness(comparisons: pd.DataFrame, pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """Which stricter tests each result survives that the paper's bootstrap calls significant.

    Holm's family is every task of every pair, significant or not.
    """

    def rows(scheme: str) -> pd.DataFrame:
        parts = {pair_label(pair): pair_rows(comparisons, pair, scheme) for pair in pairs}
        return pd.concat(parts, names=["comparison"])

    paper, robust = rows("paper"), rows("robust")
    survives = {
        "long blocks": rows("long_blocks")["low"] > 0,
        "seeds resampled": rows("seeds")["low"] > 0,
        "Holm": pd.Series(holm(paper["p_value"].to_numpy()), paper.index),
        "all three": pd.Series(holm(robust["p_value"].to_numpy()), robust.index),
    }
    return pd.DataFrame({"gain %": paper["gain_percent"]} | survives)[paper["low"] > 0]


def leaderboard(
    metrics: pd.DataFrame, comparisons: pd.DataFrame, name: str, scheme: str
) -> pd.DataFrame:
    """Every method on every task, best first, with the named method's gain over it."""
    measures = "analog_mse", "forecast_mse", "crps", "range_coverage"
    rows = {
        label(rival): pd.DataFrame(
            {METRIC_LABELS[m]: values(metrics, rival, m) for m in measures}
        ).join(gains(comparisons, (rival, name), scheme))
        for rival in full_names(metrics).unique()
    }
    return ranked(rows, METRIC_LABELS["analog_mse"])
