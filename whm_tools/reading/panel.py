"""Series laid out on one clock, a row for each step."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whm_core.errors import WhmError
from whm_tools.reading.clock import DAY, Clock, days_of
from whm_tools.reading.findings import Findings, listed
from whm_tools.reading.markets import closures_within, market_of
from whm_tools.reading.options import ReadOptions
from whm_tools.reading.read import gather
from whm_tools.reading.roles import Roles
from whm_tools.reading.spacing import infer_clock
from whm_tools.reading.split import Readings
from whm_tools.reading.zones import at_clock_change


@dataclass(frozen=True)
class UserSeries:
    name: str
    times: pd.Index  # one a step: dates and times, or whole numbers
    values: np.ndarray  # float64, NaN at gaps
    covariates: np.ndarray  # (rows, covariates), NaN at gaps

    def __getitem__(self, rows: slice | np.ndarray) -> "UserSeries":
        return UserSeries(self.name, self.times[rows], self.values[rows], self.covariates[rows])

    @property
    def observed(self) -> "UserSeries":
        """Up to its last reading."""
        return self[: np.flatnonzero(~np.isnan(self.values)).max(initial=-1) + 1]


@dataclass(frozen=True)
class Panel:
    series: tuple[UserSeries, ...]
    clock: Clock
    skipped: dict[str, str]  # the reason, by the series' name
    notes: tuple[str, ...]
    roles: Roles
    counted: bool  # the rows had no times, and were numbered from 0


def as_panel(
    data: Any, *, clock: Clock | None = None, roles: Roles | None = None, **options: Any
) -> Panel:
    """Lay out whatever `read_series` takes or gives, under the same options.

    With a `clock`, none is inferred, nothing is trimmed, and there need be no readings: this is
    for further rows, and for covariates known ahead. `roles` are those of an earlier panel.
    """
    earlier = data.attrs if isinstance(data, pd.DataFrame) else {}
    chosen = ReadOptions.of(**{"real_values": earlier.get("real_values")} | options)
    found = Findings()
    readings, roles = gather(data, chosen, roles or Roles(), found, needs_readings=clock is None)
    if unused := [name for name in readings[0].others if name not in chosen.covariates]:
        found.notes.append(f"Not used, unless named in covariates: {listed(unused)}.")
    series = [  # with values of their own, which later edits to the caller's data do not reach
        UserSeries(one.name, one.times, one.values.copy(), _stacked(one, chosen.covariates))
        for one in readings
    ]
    if clock is None:
        series = _trimmed(series)
        freq = chosen.freq or _if_it_still_holds(earlier.get("freq"), series)
        series, clock = _with_clock(series, freq, found)
    else:
        series = [one[~(np.isnan(one.values) & clock.is_closed(one.times))] for one in series]
    laid, moved = [], []
    for one in series:
        try:
            laid.append(on_grid(one, clock))
        except WhmError as error:
            found.skipped[one.name] = str(error)
            continue
        if laid[-1] is not one and not one.times.isin(laid[-1].times).all():
            moved.append(one.name)
    if not laid:
        raise found.nothing_left()
    if moved:
        found.notes.append(f"Moved times that waver to the nearest step in {listed(moved)}.")
    if skipped_hours := [one.name for one in laid if _lacks_only_spring_hours(one.observed)]:
        found.notes.append(
            f"The gaps in {listed(skipped_hours)} are where the clocks went forward: set timezone "
            "to close them."
        )
    if closed := sorted({day for one in laid for day in clock.unexplained_closures(one.times)}):
        found.notes.append(f"Took days with no rows as closed, not as gaps: {listed(closed, 4)}.")
    notes = dict.fromkeys([*earlier.get("notes", ()), *found.notes])
    skipped = {**earlier.get("skipped", {}), **found.skipped}
    counted = not roles.times or earlier.get("counted", False)
    return Panel(tuple(laid), clock, skipped, tuple(notes), roles, counted)


def _stacked(one: Readings, covariates: tuple[str, ...]) -> np.ndarray:
    columns = [one.others[name] for name in covariates]
    return np.column_stack(columns) if columns else np.empty((len(one.times), 0))


def _if_it_still_holds(freq: str | None, series: list[UserSeries]) -> str | None:
    """A frame keeps the spacing that it was read with, though it may since have been thinned."""
    with suppress(WhmError):
        if freq:
            infer_clock([one.times for one in series], freq)
        return freq
    return None


def _trimmed(series: list[UserSeries]) -> list[UserSeries]:
    """Blanks before a series starts are no gap, nor are those after it ends while others go on."""
    spans = [np.flatnonzero(~np.isnan(one.values))[[0, -1]] for one in series]
    latest = max(one.times[last] for one, (_, last) in zip(series, spans, strict=True))
    return [
        one[first : last + 1 if one.times[last] < latest else None]
        for one, (first, last) in zip(series, spans, strict=True)
    ]


def _with_clock(
    series: list[UserSeries], freq: str | None, found: Findings
) -> tuple[list[UserSeries], Clock]:
    """Rows that are blank by rule, as at weekends and on holidays, are the same as no rows."""
    clock = infer_clock([one.times for one in series], freq)
    if not any(np.isnan(one.values).any() for one in series):
        return series, clock
    filled = [one[~np.isnan(one.values)] for one in series]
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
            one = one[~closed]
        kept.append(one)
    found.set_aside("blank rows on market holidays, in", closed_in)
    return kept


def on_grid(series: UserSeries, clock: Clock) -> UserSeries:
    if not len(series.times):
        raise WhmError("it has only blank rows, at times when its calendar is closed")
    grid, rows = clock.lay_out(series.times)
    if grid is series.times:
        return series
    values = np.full(len(grid), np.nan)
    known = np.full((len(grid), series.covariates.shape[1]), np.nan)
    values[rows], known[rows] = series.values, series.covariates
    return UserSeries(series.name, grid, values, known)


def _lacks_only_spring_hours(series: UserSeries) -> bool:
    absent = series.times[np.flatnonzero(np.isnan(series.values))[:100]]
    return len(absent) > 0 and bool(at_clock_change(absent, "nonexistent").all())
