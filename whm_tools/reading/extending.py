"""Adding later rows to a series."""

import warnings

import numpy as np
import pandas as pd

from whm_core.errors import WhmError
from whm_tools.reading.clock import Clock
from whm_tools.reading.panel import UserSeries, on_grid
from whm_tools.reading.zones import in_zone


def extend(
    series: UserSeries, more: UserSeries, clock: Clock, *, counted: bool = False
) -> UserSeries:
    """The series with further rows, and a gap for each step between the two.

    Rows that it already has must agree with it, or fill its gaps. Rows that were only `counted`, as
    those of an array are, follow on, unless they begin with all or nearly all of the series.
    """
    times = more.times
    if clock.kind == "position":
        given = more.values[series.times[0] :][: len(series.values)]
        whole = len(given) == len(series.values)
        repeated = whole and np.isclose(given, series.values, 1e-9, 0, equal_nan=True).mean() > 0.9
        if counted and times[0] == 0 and not repeated:
            times = clock.after(series.times[-1], len(times))
    elif series.times.tz is not None:
        times = in_zone(times, np.zeros(len(times)), series.times.tz)
    else:
        times = times.tz_localize(None)
    old, new = (
        pd.DataFrame(np.column_stack([one.values, one.covariates]), index)
        for one, index in ((series, series.times), (more, times))
    )
    if early := new[0][new.index < old.index[0]].count():
        message = f"Series {series.name!r} begins after {early:,} of these rows."
        warnings.warn(f"{message} To use them, fit again.", stacklevel=2)
    new = new[(new.index >= old.index[0]) & ~new.index.duplicated()]
    again = new.dropna(subset=0).reindex(old.index)  # a row with no reading holds only plans
    changed = ((old - again).abs() > 1e-9 * old.abs()).any(axis=1) & old[0].notna()
    if changed.any():
        raise WhmError(
            f"Series {series.name!r} already has another value at {changed.idxmax()}. To revise "
            "its history, fit again."
        )
    both = old.combine_first(new).sort_index()
    rows = both.to_numpy(float)
    try:
        return on_grid(UserSeries(series.name, both.index, rows[:, 0], rows[:, 1:]), clock)
    except WhmError as error:
        raise WhmError(f"The new rows do not continue series {series.name!r}: {error}.") from None
