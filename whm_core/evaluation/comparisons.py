"""Paired comparisons between methods (`comparisons.csv`), and the regimes that they show."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields

import numpy as np
import pandas as pd

from whm_core.errors import WhmError, suggest
from whm_core.evaluation.bootstrap import Difference, Paired, paired_bootstrap
from whm_core.evaluation.summary import check_one_run, full_names

# Whether each scheme takes long blocks, and whether it resamples the seeds.
SCHEMES = {
    "paper": (False, False),
    "long_blocks": (True, False),
    "seeds": (False, True),
    "robust": (True, True),
}
_COLUMNS = ["dataset", "horizon", "baseline", "method", "metric", "scheme", "block", "n"]
_COLUMNS += [*(field.name for field in fields(Difference)), "seeds_resampled"]

CANDIDATE_PAIR = ("pattern", "prior")
QUERY_PAIR = ("shuffled", "learned")
DRAW = " draw "  # fresh series are named by their generator, this, and a number
_REGIMES = {
    (False, False): "unresolved",
    (True, False): "candidate-global",
    (False, True): "query-specific",
    (True, True): "mixed",
}


def compare(
    scores: pd.DataFrame,
    pairs: Iterable[tuple[str, str]],
    *,
    metric: str = "analog_mse",
    block: int = 10,
) -> pd.DataFrame:
    """Test each (baseline, method) under every scheme: at each horizon, and as their "mean".

    `block` is the paper's block length, in anchors.
    """
    rows, pairs = [], list(pairs)
    for dataset, table in scores.groupby("dataset", sort=False):
        by_name = dict(iter(table.groupby(full_names(table), sort=False)))
        summed = {}
        for name in dict.fromkeys(name for pair in pairs for name in pair):
            if name not in by_name or by_name[name][metric].isna().any():
                hint = "" if name in by_name else suggest(name, by_name)
                raise WhmError(f"{dataset} has no {metric} for {name!r}. {hint}")
            summed[name] = _by_horizon(by_name[name], metric)
        for pair in pairs:
            baseline, method = (summed[name] for name in pair)
            if {h: part[0] for h, part in baseline.items()} != {
                h: part[0] for h, part in method.items()
            }:
                raise WhmError(
                    f"{pair[0]} and {pair[1]} were scored on different queries of {dataset}, so "
                    "they cannot be paired. Check the data, horizons, anchors, target and caps."
                )
            labels = {"dataset": dataset, "baseline": pair[0], "method": pair[1], "metric": metric}
            groups = {str(horizon): [horizon] for horizon in baseline} | {"mean": list(baseline)}
            for name, horizons in groups.items():
                sides = [(baseline[horizon][1], method[horizon][1]) for horizon in horizons]
                rows += [
                    labels | {"horizon": name} | row for row in _test(sides, max(horizons), block)
                ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _by_horizon(scores: pd.DataFrame, metric: str) -> dict[int, tuple[str, pd.DataFrame]]:
    """For each horizon, the queries' fingerprint, and sums and counts by time and seed."""
    found = {}
    for horizon, part in scores.groupby("horizon"):
        check_one_run(part)
        by_time = part[metric].astype(float).groupby([part["time"], part["seed"]])
        found[horizon] = part["queries"].iloc[0], by_time.agg(["sum", "count"]).unstack()
    return found


def _test(
    sides: Sequence[tuple[pd.DataFrame, pd.DataFrame]], horizon: int, paper_block: int
) -> list[dict]:
    times = np.unique(np.concatenate([baseline.index for baseline, _ in sides]))
    if len(times) < 8:
        raise WhmError(f"An interval needs at least 8 anchors, and there are {len(times)}.")
    paired = []
    for side in sides:
        baseline, method = (table.reindex(times, fill_value=0) for table in side)
        sums = baseline["sum"].to_numpy().T, method["sum"].to_numpy().T
        paired.append(Paired(*sums, baseline["count"].to_numpy()[:, 0]))
    overlap = math.ceil(horizon / np.median(np.diff(times)))  # anchors that share a future's steps
    several_seeds = any(max(len(one.baseline), len(one.method)) > 1 for one in paired)
    rows = []
    for scheme, (long, seeds) in SCHEMES.items():
        block = 2 * max(paper_block, overlap) if long else paper_block
        block = min(block, len(times) // 4)  # fewer blocks would make every replicate alike
        difference = paired_bootstrap(paired, block=block, resample_seeds=seeds)
        row = {"scheme": scheme, "block": block, "n": len(times)} | asdict(difference)
        rows.append(row | {"seeds_resampled": seeds and several_seeds})
    return rows


def select(comparisons: pd.DataFrame, **equal_to: str) -> pd.DataFrame:
    """The rows whose columns have the given values."""
    return comparisons[(comparisons[list(equal_to)] == pd.Series(equal_to)).all(axis=1)]


def with_seeds_resampled(comparisons: pd.DataFrame) -> pd.DataFrame:
    """Fill in `seeds_resampled` for rows that were stored without it.

    Schemes that differ only in resampling the seeds share their blocks, so with one seed they give
    the same interval.
    """
    table = comparisons.reset_index(drop=True)
    long, resamples = (table["scheme"].map({s: SCHEMES[s][n] for s in SCHEMES}) for n in (0, 1))
    test = [
        table[key].astype(str) for key in ("dataset", "horizon", "baseline", "method", "metric")
    ]
    bounds = table[["low", "high"]].groupby([*test, long]).transform("nunique")
    inferred = resamples.astype(bool) & (bounds > 1).any(axis=1)
    stored = table.get("seeds_resampled", inferred)
    known = stored.where(stored.notna(), inferred)
    return comparisons.assign(seeds_resampled=known.to_numpy(bool))


def diagnose_regimes(comparisons: pd.DataFrame, scheme: str = "robust") -> pd.DataFrame:
    """Both kinds of evidence, in percent, and the regime that they spell (section 5.3).

    There is a row for each data set and horizon, and for the "mean" over horizons. `one_seed`
    marks query-specific evidence that is in doubt, since the scheme had no seeds to resample.
    """
    comparisons = with_seeds_resampled(comparisons)

    def evidence(pair: tuple[str, str], kind: str) -> pd.DataFrame:
        rows = select(
            comparisons, baseline=pair[0], method=pair[1], metric="analog_mse", scheme=scheme
        )
        rows = rows.set_index(["dataset", "horizon"])
        columns = {
            kind: rows["gain_percent"],
            f"{kind}_low": rows["gain_low"],
            f"{kind}_high": rows["gain_high"],
            f"{kind}_found": rows["low"] > 0,
            f"{kind}_seeds": rows["seeds_resampled"],
        }
        return pd.DataFrame(columns)

    table = evidence(CANDIDATE_PAIR, "candidate").join(evidence(QUERY_PAIR, "query"), how="inner")
    found = zip(table["candidate_found"], table["query_found"], strict=True)
    table = table.assign(regime=pd.Series([_REGIMES[pair] for pair in found], table.index, object))
    table["one_seed"] = table["query_found"] & ~table.pop("query_seeds") & SCHEMES[scheme][1]
    del table["candidate_seeds"]
    return table.reset_index()


def truth_check(comparisons: pd.DataFrame) -> pd.DataFrame:
    """How often each rule finds each kind of evidence, over each generator's draws."""
    columns = {}
    for scheme in ("paper", "robust"):
        rows = diagnose_regimes(comparisons, scheme)
        rows = rows[(rows["horizon"] == "mean") & rows["dataset"].str.contains(DRAW)]
        draws = rows.groupby(rows["dataset"].str.replace(rf"{DRAW}\d+", "", regex=True))
        for kind, heading in (("query", "Query-specific"), ("candidate", "Candidate-level")):
            found = draws[f"{kind}_found"]
            tally = found.sum().astype(str) + " of " + found.size().astype(str)
            columns[f"{heading} evidence", f"{scheme} rule"] = tally
    return pd.DataFrame(columns).sort_index(axis=1, ascending=[False, True])
