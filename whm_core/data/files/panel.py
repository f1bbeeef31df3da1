"""Series laid out on one clock, a row for each step."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whm_core.data.files.clock import DAY, Clock, days_of
from whm_core.data.files.findings import Findings, listed
from whm_core.data.files.markets import closures_within, market_of
from whm_core.data.files.options import ReadOptions
from whm_core.data.files.read import gather
from whm_core.data.files.spacing import infer_clock
from whm_core.data.files.split import Readings
from whm_core.data.files.zones import at_clock_change, in_zone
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
    """Lay out whatever `read_series` takes or gives, under the same options.

    With a `clock`, none is inferred, nothing is trimmed, and there need be no readings: this is
    for further rows, and for covariates known ahead.
    """
    earlier = data.attrs if isinstance(data, pd.DataFrame) else {}
    chosen = ReadOptions.of(**{"real_values": earlier.get("real_values")} | options)
    found = Findings()
    readings = gather(data, chosen, found, needs_readings=clock is None)
    if unused := [name for name in readings[0].others if name not in chosen.covariates]:
        found.notes.append(f"Not used, unless named in covariates: {listed(unused)}.")
    series = [  # with values of their own, which later edits to the caller's data do not reach
        UserSeries(one.name, one.times, one.values.copy(), _stacked(one, chosen.covariates))
        for one in readings
    ]
    if clock is None:
        series, clock = _with_clock(_trimmed(series), chosen.freq or earlier.get("freq"), found)
    else:
        series = [
            _rows(one, ~(np.isnan(one.values) & clock.is_closed(one.times))) for one in series
        ]
    laid, moved = [], []
    for one in series:
        try:
            laid.append(_on_grid(one, clock))
        except WhmError as error:
            found.skipped[one.name] = str(error)
            continue
        if laid[-1] is not one and not one.times.isin(laid[-1].times).all():
            moved.append(one.name)
    if not laid:
        raise found.nothing_left()
    if moved:
        found.notes.append(f"Moved times that waver to the nearest step in {listed(moved)}.")
    if any(not np.isnan(one.values).all() for one in laid):
        found.notes += _gap_notes([_without_plans(one) for one in laid])
    if closed := sorted({day for one in laid for day in clock.unexplained_closures(one.times)}):
        found.notes.append(f"Took days with no rows as closed, not as gaps: {listed(closed, 4)}.")
    notes = dict.fromkeys([*earlier.get("notes", ()), *found.notes])
    return Panel(tuple(laid), clock, {**earlier.get("skipped", {}), **found.skipped}, tuple(notes))


def extend(series: UserSeries, more: UserSeries, clock: Clock) -> UserSeries:
    """The series with further rows, and a gap for each step between the two.

    Rows that it already has must agree with it, or fill its gaps. Rows counted from 0, as those
    of an array are, follow on, unless they begin with the whole series.
    """
    times = more.times
    if clock.kind == "position":
        known = more.values[series.times[0] :][: len(series.values)]
        if times[0] == 0 and not np.array_equal(known, series.values, equal_nan=True):
            times = clock.after(series.times[-1], len(times))
    elif series.times.tz is not None:
        times = in_zone(times, np.zeros(len(times)), series.times.tz)
    else:
        times = times.tz_localize(None)
    old, new = (
        pd.DataFrame(np.column_stack([one.values, one.covariates]), index)
        for one, index in ((series, series.times), (more, times))
    )
    new = new[(new.index >= old.index[0]) & ~new.index.duplicated()]
    changed = (old[0] - new[0].reindex(old.index)).abs() > 1e-9 * old[0].abs()
    if changed.any():
        raise WhmError(
            f"Series {series.name!r} already has another value at {changed.idxmax()}. To revise "
            "its history, fit again."
        )
    both = old.combine_first(new).sort_index()
    rows = both.to_numpy(float)
    try:
        return _on_grid(UserSeries(series.name, both.index, rows[:, 0], rows[:, 1:]), clock)
    except WhmError as error:
        raise WhmError(f"The new rows do not continue series {series.name!r}: {error}.") from None


def _stacked(one: Readings, covariates: tuple[str, ...]) -> np.ndarray:
    columns = [one.others[name] for name in covariates]
    return np.column_stack(columns) if columns else np.empty((len(one.times), 0))


def _rows(series: UserSeries, rows: slice | np.ndarray) -> UserSeries:
    return UserSeries(series.name, series.times[rows], series.values[rows], series.covariates[rows])


def _trimmed(series: list[UserSeries]) -> list[UserSeries]:
    """Blanks before a series starts are no gap, nor are those after it ends while others go on."""
    spans = [np.flatnonzero(~np.isnan(one.values))[[0, -1]] for one in series]
    latest = max(one.times[last] for one, (_, last) in zip(series, spans, strict=True))
    return [
        _rows(one, slice(first, last + 1 if one.times[last] < latest else None))
        for one, (first, last) in zip(series, spans, strict=True)
    ]


def _with_clock(
    series: list[UserSeries], freq: str | None, found: Findings
) -> tuple[list[UserSeries], Clock]:
    """Rows that are blank by rule, as at weekends and on holidays, are the same as no rows."""
    clock = infer_clock([one.times for one in series], freq)
    if not any(np.isnan(one.values).any() for one in series):
        return series, clock
    filled = [_rows(one, ~np.isnan(one.values)) for one in series]
    if freq is None and clock.kind != "position" and max(len(one.times) for one in filled) > 10:
        rule = infer_clock([one.times for one in filled])
        if (rule.kind, rule.step) != (clock.kind, clock.step):
            found.notes.append(f"Set aside the blank rows, as readings come {rule.description}.")
            return filled, rule
    if (clock.kind, clock.step) == ("trading", DAY):
        series = _without_holidays(series, found)
        clock = infer_clock([one.times for one in series], freq)
    return series, clock


def _without_holidays(series: list[UserSeries], found: Findings) -> list[UserSeries]:
    kept, closed_in = [], []
    for one in series:
        blank, days = np.isnan(one.values), days_of(one.times)
        if blank.any() and (market := market_of(days[~blank])):
            closed = blank & np.isin(days, closures_within(market, days))
            closed_in += [one.name] * bool(closed.any())
            one = _rows(one, ~closed)
        kept.append(one)
    found.set_aside("blank rows on market holidays, in", closed_in)
    return kept


def _on_grid(series: UserSeries, clock: Clock) -> UserSeries:
    if not len(series.times):
        raise WhmError("it has only blank rows, at times when its calendar is closed")
    grid, rows = clock.lay_out(series.times)
    if grid is series.times:
        return series
    values = np.full(len(grid), np.nan)
    known = np.full((len(grid), series.covariates.shape[1]), np.nan)
    values[rows], known[rows] = series.values, series.covariates
    return UserSeries(series.name, grid, values, known)


def _without_plans(series: UserSeries) -> UserSeries:
    """Rows after the last reading that give the coming covariates are no gap."""
    end = np.flatnonzero(~np.isnan(series.values)).max(initial=-1) + 1
    return series if np.isnan(series.covariates[end:]).all() else _rows(series, slice(end))


def _gap_notes(series: list[UserSeries], most: int = 5) -> list[str]:
    gappy = [one for one in series if np.isnan(one.values).any()]
    notes = []
    for one in gappy[:most]:
        absent = one.times[np.isnan(one.values)]
        spring = at_clock_change(absent[:100], "nonexistent").all()
        notes.append(
            f"Series {one.name!r} has no reading at {len(absent):,} of its {len(one.times):,} "
            f"steps, first at {absent[0]}."
            + " The clocks went forward then: set timezone to close the gap."
            * bool(spring)
        )
    if len(gappy) > most:
        notes.append(f"There are gaps too in {listed(one.name for one in gappy[most:])}.")
    return notes
