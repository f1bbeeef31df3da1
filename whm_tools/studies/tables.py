"""The studies' tables, rebuilt from a run's results, beside the published figures."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from whm_core.evaluation.bootstrap import holm
from whm_core.evaluation.comparisons import select
from whm_core.evaluation.regimes import CANDIDATE_PAIR, QUERY_PAIR, diagnose_regimes
from whm_core.evaluation.summary import full_names
from whm_tools.studies.names import METRIC_LABELS, label
from whm_tools.studies.published import HORIZONS, claims, published

TASK = ["dataset", "horizon"]


def values(metrics: pd.DataFrame, name: str, metric: str = "analog_mse") -> pd.Series:
    """One method's metric, for each data set and horizon."""
    rows = metrics[(full_names(metrics) == name) & (metrics["metric"] == metric)]
    return rows.astype({"horizon": str}).set_index(TASK)["value"]


def pair_rows(
    comparisons: pd.DataFrame, pair: tuple[str, str], scheme: str, metric: str = "analog_mse"
) -> pd.DataFrame:
    rows = select(comparisons, baseline=pair[0], method=pair[1], scheme=scheme, metric=metric)
    return rows[rows["horizon"] != "mean"].set_index(TASK)


def pair_label(pair: tuple[str, str]) -> str:
    return f"{label(pair[1])} < {label(pair[0])}"


def gains(
    comparisons: pd.DataFrame, pair: tuple[str, str], scheme: str, metric: str = "analog_mse"
) -> pd.DataFrame:
    return gain_columns(pair_rows(comparisons, pair, scheme, metric))


def gain_columns(rows: pd.DataFrame) -> pd.DataFrame:
    columns = {"gain_percent": "gain %", "gain_low": "low %", "gain_high": "high %"}
    return rows[list(columns)].rename(columns=columns)


def ranked(by_method: dict[str, pd.DataFrame], column: Hashable) -> pd.DataFrame:
    """Stack each method's rows. Tasks keep their order, and within one the least comes first."""
    table = pd.concat(by_method, names=["method"]).reorder_levels([*TASK, "method"])
    task = table.groupby(TASK, sort=False).ngroup()
    return table.iloc[np.lexsort([table[column], task])]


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
