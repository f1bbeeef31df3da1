"""Rows that repeat a series and a time."""

import numpy as np
import pandas as pd

from whm_core.errors import WhmError
from whm_tools.reading.findings import Findings
from whm_tools.reading.options import ReadOptions
from whm_tools.reading.zones import at_clock_change


def without_repeats(
    readings: pd.DataFrame,
    repeats: np.ndarray,
    times: pd.Index,
    names: pd.Categorical | None,
    targets: list[str],
    options: ReadOptions,
    found: Findings,
) -> pd.DataFrame:
    """One row for each run of rows that repeat the series and time of the row before."""
    needed, rule = [*targets, *options.covariates], options.duplicates
    group = np.cumsum(~repeats) - 1
    shared = repeats | np.append(repeats[1:], False)
    groups = readings[shared].groupby(group[shared])
    firsts = np.flatnonzero(shared & ~repeats)
    if rule is None:
        differ = groups[needed].max() > groups[needed].min()
        clash = differ.any(axis=1).to_numpy()
        twice = groups.size().to_numpy() == 2
        autumn = clash & twice & at_clock_change(times[firsts], "ambiguous")
        if (stuck := clash & ~autumn).any():
            at = stuck.argmax()
            name = differ.iloc[at].idxmax() if names is None else names[firsts[at]]
            raise WhmError(
                f"Series {name!r} has different values at {times[firsts[at]]}, one of "
                f"{stuck.sum():,} such times. Set duplicates to first, last, mean or sum; or, if "
                "the rows belong to different series, set id_col."
            )
        merged = groups.first()
        if autumn.any():
            merged[autumn] = groups.mean()[autumn]
            found.notes.append(
                f"Took the mean of the two readings where the clocks went back, as at "
                f"{times[firsts[autumn][0]]}. Set timezone to keep both."
            )
        if not clash.all():
            found.notes.append(f"Counted equal rows once, as at {times[firsts[~clash][0]]}.")
    else:
        merged = groups.agg("mean" if rule == "sum" else rule)
        if rule == "sum":  # sales add up, and their prices do not
            merged[targets] = groups[targets].sum(min_count=1)
        found.notes.append(f"Took the {rule} of the readings at {len(firsts):,} repeated times.")
    kept = readings[~repeats].copy()
    kept.iloc[group[firsts]] = merged.to_numpy()
    return kept
