"""The studies' tables, rebuilt from a run's results, beside the published figures."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from whm_core.evaluation.bootstrap import holm
from whm_core.evaluation.comparisons import (
    CANDIDATE_PAIR,
    DRAW,
    QUERY_PAIR,
    diagnose_regimes,
    select,
)
from whm_core.evaluation.summary import full_names
from whm_tools.studies.display import with_decimals
from whm_tools.studies.names import (
    METRIC_DECIMALS,
    figure_label,
    gain_label,
    label,
    metric_label,
    pair_label,
)

TASK = ["dataset", "horizon"]
GAINS = {"gain_percent": "gain %", "gain_low": "low %", "gain_high": "high %"}
Pair = tuple[str, str]  # a baseline, and the method that is set against it


def read_table(path: Path) -> pd.DataFrame:
    """A result table. An empty variant is a name, and a horizon may be "mean"."""
    names = ["dataset", "horizon", "baseline", "method", "variant", "metric"]
    text = dict.fromkeys(names, str)
    table = pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])  # "NA" is a name
    return table.fillna({"variant": ""})


_PUBLISHED = read_table(Path(__file__).with_name("published.csv"))


def published() -> pd.DataFrame:
    """The papers' own figures. They are joined to results for display, and never feed a run."""
    return _PUBLISHED.copy()


def without_draws(table: pd.DataFrame) -> pd.DataFrame:
    """The rows that are not of the fresh synthetic series on which the diagnosis is tested."""
    return table[~table["dataset"].str.contains(DRAW)]


def on_the_papers_data(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of the papers' data sets, or all the rows if there are none of those."""
    theirs = table["dataset"].isin(published()["dataset"])
    return table[theirs] if theirs.any() else table


def values(metrics: pd.DataFrame, name: str, metric: str = "analog_mse") -> pd.Series:
    """One method's metric, for each data set and horizon."""
    method, _, variant = name.partition("/")
    rows = metrics[metrics["method"] == method]
    rows = rows[(rows["variant"] == variant) & (rows["metric"] == metric)]
    return rows["value"].set_axis(pd.MultiIndex.from_frame(rows[TASK].astype(str)))


def gain(metrics: pd.DataFrame, pair: Pair, metric: str = "analog_mse") -> pd.Series:
    """The share of the baseline's error that the method removes, in percent, for each task."""
    baseline, method = (values(metrics, name, metric) for name in pair)
    return (100 * (1 - method / baseline.reindex(method.index))).dropna()


def names_with(metrics: pd.DataFrame, metric: str) -> list[str]:
    return list(full_names(metrics[metrics["metric"] == metric]).unique())


def pair_rows(
    comparisons: pd.DataFrame, pair: Pair, scheme: str, metric: str = "analog_mse"
) -> pd.DataFrame:
    rows = select(comparisons, baseline=pair[0], method=pair[1], scheme=scheme, metric=metric)
    return rows[rows["horizon"] != "mean"].set_index(TASK)


def gains_of_means(metrics: pd.DataFrame, comparisons: pd.DataFrame) -> pd.DataFrame:
    """The comparisons, with each "mean" as the gain in the mean error, which PFRP's paper reports.

    `compare` gives the mean of the horizons' gains. Here the interval is that of the mean
    difference, as a share of the baseline's error. A "mean" that `metrics` lacks is dropped.
    """
    means = metrics[metrics["horizon"] == "mean"]
    errors = means.assign(name=full_names(means)).set_index(["dataset", "name", "metric"])["value"]
    is_mean = comparisons["horizon"] == "mean"
    rows = comparisons[is_mean]
    baseline, method = (
        errors.reindex(pd.MultiIndex.from_frame(rows[["dataset", side, "metric"]])).to_numpy()
        for side in ("baseline", "method")
    )
    rows = rows.assign(
        gain_percent=100 * (1 - method / baseline),
        gain_low=100 * rows["low"] / baseline,
        gain_high=np.minimum(100 * rows["high"] / baseline, 100),  # no error is below zero
    )
    return pd.concat([comparisons[~is_mean], rows.dropna(subset="gain_percent")])


def paired_gains(
    comparisons: pd.DataFrame, pairs: Iterable[Pair], scheme: str, metric: str = "analog_mse"
) -> pd.DataFrame:
    """A row for each pair and task: the gain, its 95% interval, and any published gain."""
    paper, parts = published(), {}
    for pair in pairs:
        rows = select(comparisons, baseline=pair[0], method=pair[1], scheme=scheme, metric=metric)
        rows = rows.set_index(TASK)[list(GAINS)].rename(columns=GAINS)
        rows["paper's gain %"] = gain(paper, pair, metric).reindex(rows.index)
        parts[pair_label(pair)] = rows
    table = pd.concat(parts, names=["comparison"]) if parts else pd.DataFrame()
    return with_decimals(table.dropna(axis=1, how="all"), others=1)


def best_first(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Tasks keep their order, and within one the least comes first."""
    return table.iloc[np.lexsort([table[column], table.groupby(TASK, sort=False).ngroup()])]


def leaderboard(
    metrics: pd.DataFrame,
    comparisons: pd.DataFrame | None = None,
    method: str | None = None,
    scheme: str = "robust",
    *,
    baseline: str | None = None,
    measures: Sequence[str] = ("analog_mse", "forecast_mse", "crps", "range_coverage"),
    names: Iterable[str] | None = None,
    decimals: int = 4,
) -> pd.DataFrame:
    """A row for each task and method. Within a task, the least of the first measure comes first.

    With `comparisons`, a row also has a gain in that measure, and its 95% interval: the gain of
    `method` over the row, or else of the row over `baseline`.
    """
    rows = metrics.assign(method=full_names(metrics)).astype({"horizon": str})
    if names is not None:
        rows = rows[rows["method"].isin(list(names))]
    rows = rows.set_index([*TASK, "method"])
    columns = {metric_label(m): rows.loc[rows["metric"] == m, "value"] for m in measures}
    first = columns[metric_label(measures[0])]
    table = pd.DataFrame({name: column.reindex(first.index) for name, column in columns.items()})
    if comparisons is not None and (fixed := method or baseline):
        side, row = ("method", "baseline") if method else ("baseline", "method")
        tests = select(comparisons, scheme=scheme, metric=measures[0], **{side: fixed})
        tests = tests.set_index([*TASK, row]).reindex(table.index)
        table = table.assign(**{heading: tests[part] for part, heading in GAINS.items()})
    table = best_first(table, metric_label(measures[0]))
    places: dict[Hashable, int] = dict.fromkeys(GAINS.values(), 1)
    places |= {metric_label(m): METRIC_DECIMALS.get(m, decimals) for m in measures}
    return with_decimals(
        table.rename(index=label, level="method").dropna(axis=1, how="all"), places
    )


def ranked(board: pd.DataFrame, metric: str) -> pd.DataFrame:
    """One metric's rows of a `leaderboard.csv`, with the best method of each task first."""
    gains = GAINS | {f"null_{part}": f"{name} over the null" for part, name in GAINS.items()}
    rows = board[board["metric"] == metric].drop(columns="metric").set_index([*TASK, "method"])
    order = sorted(rows, key=lambda name: (name != "value", name not in gains))
    table = best_first(rows[order], "value").dropna(axis=1, how="all")
    table = table.rename(columns={"value": metric_label(metric)} | gains)
    return with_decimals(
        table.rename(index=label, level="method"), dict.fromkeys(gains.values(), 1)
    )


def side_by_side(
    build: Callable[[pd.DataFrame], pd.DataFrame], metrics: pd.DataFrame
) -> pd.DataFrame:
    """The table that `build` makes of our metrics, with the paper's column after each of ours."""
    ours, paper = build(metrics), build(published())
    paper = paper.reindex(index=ours.index, columns=ours.columns)
    places = ours.attrs.get("decimals", {})
    if paper.isna().all(axis=None):
        return with_decimals(ours.dropna(axis=1, how="all"), places)
    sources = {"ours": ours, "paper": paper}
    table = pd.DataFrame({(name, s): sources[s][name] for name in ours for s in sources})
    return with_decimals(
        table.dropna(axis=1, how="all"),
        {(name, s): places[name] for name in places for s in sources},
    )


def beside_paper(
    metrics: pd.DataFrame,
    columns: Sequence[str | tuple[str, str]],
    *,
    gains: Sequence[Pair] = (),
    only_with: str | None = None,
) -> pd.DataFrame:
    """A row a task. A column is a method's AnalogFutureMSE, a (method, metric), or a pair's gain.

    Rows are those that have the method `only_with`, or else the first column.
    """

    def build(source: pd.DataFrame) -> pd.DataFrame:
        table, places = {}, dict[Hashable, int]()
        for column in columns:
            name, metric = (column, "analog_mse") if isinstance(column, str) else column
            heading = label(name) if isinstance(column, str) else figure_label(name, metric)
            table[heading] = values(source, name, metric)
            places[heading] = METRIC_DECIMALS.get(metric, 4)
        for pair in gains:
            table[gain_label(pair)], places[gain_label(pair)] = gain(source, pair), 1
        return with_decimals(pd.DataFrame(table, rows), places)

    first = (columns[0], "analog_mse") if isinstance(columns[0], str) else columns[0]
    rows = (values(metrics, only_with) if only_with else values(metrics, *first)).index
    return side_by_side(build, metrics)


def horizon_means(table: pd.DataFrame) -> pd.DataFrame:
    return with_decimals(table.groupby("dataset", sort=False).mean(), table.attrs.get("decimals"))


def published_regime_points() -> pd.DataFrame:
    """Figure 2's coordinates, recomputed from Table 1, for each data set."""
    paper = published()
    gains = {"candidate": gain(paper, CANDIDATE_PAIR), "query": gain(paper, QUERY_PAIR)}
    return pd.DataFrame(gains).groupby("dataset").mean().reset_index()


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
TARGETS = (
    *("pattern/cross_local", "pattern/cross_floored", "pattern"),
    *("learned/cross_floored", "shuffled/cross_floored"),
)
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
MECHANISM_PAIRS = (
    *CROSS_PAIRS,
    *((f"{rival}/cross_floored", "learned/cross_floored") for rival in ("pattern", "shuffled")),
    *((rival, "learned/deconfounded") for rival in ("shuffled/deconfounded", "pattern", "learned")),
    *((r, "prior_residual") for r in ("pattern", "prior_residual/shuffled", "learned", "prior")),
)
GRID = ("cross_local", "cross_fixed", "same_local", "")


def full_results(metrics: pd.DataFrame) -> pd.DataFrame:
    """Table 5, less the columns that Table 1 has."""
    learned = [("learned", metric) for metric in ("forecast_mse", "ndcg", "oracle_recall")]
    return beside_paper(metrics, [("pattern", "forecast_mse"), *learned])


def seed_stability(metrics: pd.DataFrame) -> pd.DataFrame:
    """Tables 7 and 14."""
    spread = [(name, "analog_mse_seed_cv_percent") for name in ("learned", "shuffled")]
    return beside_paper(
        metrics, [("learned", "analog_mse"), ("learned", "analog_mse_seed_std"), *spread]
    )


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


def saraf_intervals(comparisons: pd.DataFrame) -> pd.DataFrame:
    """Table 6. In `published.csv`, the interval's ends are metrics of SARAF-Matched."""
    rows = pair_rows(comparisons, ("saraf", "learned"), "paper").reset_index()
    ends = rows.rename(columns={"low": "excess_low", "high": "excess_high"})
    ends = ends.melt(TASK, ["excess_low", "excess_high"], "metric")
    columns = [("saraf", "excess_low"), ("saraf", "excess_high")]
    return beside_paper(ends.assign(method="saraf", variant=""), columns)


def pool_diagnostic(metrics: pd.DataFrame) -> pd.DataFrame:
    """Table 13."""
    return beside_paper(
        metrics,
        [("anchored_l2", "pool_coverage"), "anchored_l2", "anchored_l2_in_pool"],
        gains=[("anchored_l2", "anchored_l2_in_pool"), ("anchored_l2_in_pool", "learned")],
        only_with="anchored_l2",
    )


def drivers(metrics: pd.DataFrame) -> pd.DataFrame:
    """Table 2, averaged over the horizons."""
    pairs = [("pattern", "pattern_context"), QUERY_PAIR, ("anchored_l2", "learned")]
    coverage = [("anchored_l2", "pool_coverage")]
    return horizon_means(beside_paper(metrics, coverage, gains=pairs, only_with="anchored_l2"))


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
        ("Regime", "rests on one seed"): robust["one_seed"],
    }
    return with_decimals(pd.DataFrame(columns | rules), others=1)


def robustness(comparisons: pd.DataFrame, pairs: Sequence[Pair]) -> pd.DataFrame:
    """Which stricter tests each result survives that the paper's bootstrap calls significant.

    Holm's family is every task of every pair, significant or not. If Learned had one seed, the
    tests that resample seeds are blank.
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
    table = pd.DataFrame(survives).astype("boolean")
    no_seeds = ~robust["seeds_resampled"].astype(bool)
    table.loc[no_seeds, "seeds resampled"] = pd.NA
    table.loc[no_seeds & (robust["method"] == "learned"), "all three"] = pd.NA
    table.insert(0, "gain %", paper["gain_percent"])
    return with_decimals(table[paper["low"] > 0], others=1)


PAPER_METHODS = (
    *("pattern", "prior", "learned", "shuffled", "raw_cosine", "anchored_l2"),
    *("anchored_l2_in_pool", "spectral", "saraf", "pattern_context"),
)
NULL = "guided/no_change"  # it picks the quietest futures, and never reads the query
ABLATIONS = (
    *("guided", "guided_in_pool", NULL, "guided/paper_windows"),
    "learned/sees_futures",
)
WIDE = "wide"  # the variant of a retriever that is asked for many neighbours, to make intervals
SCENARIOS, RANDOM = f"scenarios/{WIDE}", f"scenarios/{WIDE}_random"
RELEVANCE = f"relevance/{WIDE}"
CHRONOS_BOLT, CHRONOS_2 = ("chronos/96_steps", "chronos/2048_steps"), "chronos_2/2048_steps"


def _errors(metrics: pd.DataFrame, rows: pd.Index) -> pd.DataFrame:
    return pd.DataFrame({name: values(metrics, name).reindex(rows) for name in PAPER_METHODS})


def ratios(metrics: pd.DataFrame) -> pd.DataFrame:
    """How many times Guided's error goes into the null's, the paper's best method's and Learned's.

    "Ours" are the paper's ten methods as run here, and "published" the figures that it prints.
    """
    guided = values(metrics, "guided")
    if guided.empty:
        return pd.DataFrame(index=guided.index)
    ours, paper = _errors(metrics, guided.index), _errors(published(), guided.index)
    columns = {
        ("Guided", "AnalogFutureMSE"): guided,
        ("Guided", "range coverage"): values(metrics, "guided", "range_coverage"),
        ("Against no change ×", "ours"): values(metrics, NULL).reindex(guided.index) / guided,
        ("Against the best ×", "ours"): ours.min(axis=1) / guided,
        ("Against the best ×", "published"): paper.min(axis=1) / guided,
        ("Against Learned ×", "ours"): ours["learned"] / guided,
        ("Against Learned ×", "published"): paper["learned"] / guided,
        ("The best", "ours"): ours.idxmin(axis=1).map(label),
    }
    table = pd.DataFrame(columns).dropna(axis=1, how="all")
    return with_decimals(table, {("Guided", "AnalogFutureMSE"): 4}, others=3)


def mean_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Geometric means of `ratios`: for each data set, and over those that the paper reports."""
    if table.empty:
        return table
    logs = np.log(table.drop(columns=["Guided", "The best"], level=0))
    means = logs.groupby("dataset", sort=False).mean()
    if len(in_paper := logs.dropna()) and "published" in logs.columns.get_level_values(1):
        means.loc[f"the paper's {len(in_paper)} tasks"] = in_paper.mean()
    return with_decimals(np.exp(means), others=3)


def ablations(metrics: pd.DataFrame) -> pd.DataFrame:
    columns = {label(name): values(metrics, name) for name in (*ABLATIONS, "learned")}
    return pd.DataFrame(columns).reindex(values(metrics, "guided").index)


def forecast_errors(metrics: pd.DataFrame) -> pd.DataFrame:
    names = "guide", "zero", "guided", "scenarios", "learned"
    columns = {label(name): values(metrics, name, "forecast_mse") for name in names}
    return pd.DataFrame(columns).reindex(values(metrics, "guide", "forecast_mse").index)


def interval_scores(metrics: pd.DataFrame, comparisons: pd.DataFrame, scheme: str) -> pd.DataFrame:
    """Each rival's intervals and cost, and what Scenarios gains over it in pinball loss."""
    wide = metrics[metrics["variant"].isin([WIDE, f"{WIDE}_random"])]
    measures = "pinball", "crps", "coverage_80", "query_ms", "fit_seconds"
    names = *full_names(wide), *CHRONOS_BOLT, CHRONOS_2
    return leaderboard(metrics, comparisons, SCENARIOS, scheme, measures=measures, names=names)
