"""Series laid out on one clock, a row for each step."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whm_core.data.files.clock import Clock
from whm_core.data.files.findings import listed
from whm_core.data.files.options import ReadOptions
from whm_core.data.files.read import long_table
from whm_core.data.files.spacing import infer_clock
from whm_core.errors import WhmError


@dataclass(frozen=True)
class UserSeries:
    name: str
    times: pd.Index  # one a step: dates and times, or whole numbers
    values: np.ndarray  # float64, NaN at gaps
    covariates: np.ndarray  # (rows, covariates), NaN at gaps


@dataclass(frozen=True)
class Panel:
    series: tuple[UserSeries, ...]
    clock: Clock
    skipped: dict[str, str]  # the reason, by the series' name
    notes: tuple[str, ...]


def as_panel(data: Any, *, clock: Clock | None = None, **options: Any) -> Panel:
    """Lay out whatever `read_series` takes or gives. With a `clock`, none is inferred."""
    chosen = ReadOptions.of(**options)
    frame, found = long_table(data, chosen)
    ids, times, values = frame["unique_id"].array, pd.Index(frame["ds"]), frame["y"].to_numpy(float)
    known = frame[list(chosen.covariates)].to_numpy(float)
    edges = np.searchsorted(ids.codes, np.arange(len(ids.categories) + 1))
    series = [
        UserSeries(name, times[a:b], values[a:b], known[a:b])
        for name, a, b in zip(ids.categories, edges[:-1], edges[1:], strict=True)
    ]
    clock = clock or infer_clock([one.times for one in series], chosen.freq)
    laid = []
    for one in series:
        try:
            laid.append(_on_grid(one, clock))
        except WhmError as error:
            found.skipped[one.name] = str(error)
    if not laid:
        raise WhmError(f"No series can be used: {listed(found.skipped)}.")
    return Panel(tuple(laid), clock, found.skipped, tuple(found.notes))


def extend(series: UserSeries, more: UserSeries, clock: Clock) -> UserSeries:
    """The series with further rows after it, and a gap for each step between the two."""
    times = more.times
    if clock.kind == "position" and times[0] == 0:
        times = clock.after(series.times[-1], len(times))
    if times[0] <= series.times[-1]:
        raise WhmError(f"{series.name!r} already runs to {series.times[-1]}.")
    values = np.concatenate([series.values, more.values])
    known = np.concatenate([series.covariates, more.covariates])
    return _on_grid(UserSeries(series.name, series.times.append(times), values, known), clock)


def _on_grid(series: UserSeries, clock: Clock) -> UserSeries:
    grid, rows = clock.lay_out(series.times)
    if len(grid) == len(rows):
        return series
    values = np.full(len(grid), np.nan)
    known = np.full((len(grid), series.covariates.shape[1]), np.nan)
    values[rows], known[rows] = series.values, series.covariates
    return UserSeries(series.name, grid, values, known)
