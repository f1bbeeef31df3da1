"""The paper's diagnosis of why Pattern can be improved on (section 5.3)."""

import pandas as pd

from whm_core.evaluation.comparisons import SCHEMES, select, with_seeds_resampled

CANDIDATE_PAIR = ("pattern", "prior")
QUERY_PAIR = ("shuffled", "learned")
DRAW = " draw "  # fresh series are named by their generator, this, and a number
_REGIMES = {
    (False, False): "unresolved",
    (True, False): "candidate-global",
    (False, True): "query-specific",
    (True, True): "mixed",
}


def diagnose_regimes(comparisons: pd.DataFrame, scheme: str = "robust") -> pd.DataFrame:
    """Both kinds of evidence, in percent with intervals, and the regime that they spell.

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
