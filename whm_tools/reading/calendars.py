"""Finding one series' calendar from its own rows: its step, its closures, and its absent rows."""

import re
from contextlib import suppress
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from whm_core.errors import WhmError, option
from whm_tools.reading.clock import (
    DAY,
    HOUR,
    JITTER,
    MARKETS,
    MONDAY,
    MONTH,
    SECOND,
    WEEK,
    Clock,
    as_times,
    at_clock_change,
    is_holiday,
    month_and_day,
    sessions_zone,
    ticks_of,
    wall,
    weekday,
)
from whm_tools.reading.options import Findings, any_of

LONGEST_CLOSURE = 12 * DAY  # a longer silence in a trading calendar is a gap
_ROUND_STEPS = np.outer([SECOND, 60 * SECOND, HOUR, DAY], [1, 2, 3, 4, 5, 6, 7, 10, 12, 15, 20, 30])
_ALIASES = {  # plain words, and the spellings that pandas has retired
    "s": "S sec second",
    "min": "T t minute",
    "h": "H hour hourly",
    "D": "d day daily",
    "B": "b",
    "W": "w week weekly",
    "SME": "SM",
    "ME": "M m BM month monthly",
    "QE": "Q q BQ quarter quarterly",
    "YE": "Y y A a BY BA year yearly annual annually",
    "YS": "AS BAS",
}
_MONTHS_IN = {"Month": 1, "Quarter": 3, "Year": 12}


class FreqError(WhmError):
    """A stated spacing that the rows contradict."""


@dataclass(frozen=True)
class Grid:
    """Every open step from a series' first reading to its last. Equal times share one."""

    clock: Clock
    times: pd.Index
    rows: np.ndarray | None = None  # each step's row, or -1; None if the steps are the rows
    shut: np.ndarray | None = None  # the steps with no row that look like closures
    moved: bool = False  # whether stamps that waver were moved

    def without(self, steps: np.ndarray | None) -> "Grid":
        if steps is None or self.rows is None or not steps.any():
            return self
        return Grid(self.clock, self.times[~steps], self.rows[~steps], None, self.moved)

    @cached_property
    def usual(self) -> "Grid":
        return self.without(self.shut)

    @cached_property
    def lacks_only_spring_hours(self) -> bool:
        absent = np.flatnonzero(self.rows < 0) if self.rows is not None else []
        if not 0 < len(absent) <= 100 or self.clock.step > HOUR:
            return False
        early = (wall(self.times[absent]) % DAY < 4 * HOUR).all()  # spares most the slower test
        return bool(early and at_clock_change(self.times[absent], "nonexistent").all())


def offset_of(freq: str) -> pd.DateOffset:
    """pandas' spellings, old and new, and plain words."""

    def current(unit: re.Match[str]) -> str:
        spellings = {unit[0], unit[0].lower().removesuffix("s") if len(unit[0]) > 3 else ""}
        return next((new for new, old in _ALIASES.items() if spellings & {*old.split()}), unit[0])

    with suppress(ValueError):
        if (offset := to_offset(re.sub("[A-Za-z]+", current, freq, count=1))).n > 0:
            return offset
    raise FreqError(f"{option('freq', freq)} is no spacing. Write it as 15min, h, D, B, W or MS.")


def stated_clock(freq: str) -> Clock:
    if freq.isdecimal() and int(freq):
        return Clock(step=int(freq))
    offset = offset_of(freq)
    name = type(offset).__name__
    if name.startswith("SemiMonth"):
        return Clock("half-month", day=31 if name.endswith("End") else 15)
    for unit, months in _MONTHS_IN.items():
        if unit in name:
            return Clock("month", offset.n * months, 31 if name.endswith("End") else 1)
    if name == "BusinessDay":
        return Clock("trading", offset.n * DAY, sessions=((0, 4 * DAY),))
    if name not in ("Week", "Day", "Hour", "Minute", "Second", "Milli", "Micro"):
        raise FreqError(f"{option('freq', freq)} is not supported. Leave it out.")
    step = offset.n * WEEK if name == "Week" else offset.nanos // 1000
    return Clock("elapsed" if step < DAY else "local", step)


def grids_of(
    like: pd.Index, series: dict[str, Any], freq: str | None, label: str | None, found: Findings
) -> dict[str, tuple[slice, Grid]]:
    """Each series' rows from its first reading to its last, and their calendar."""

    @cache
    def grid_of(ticks: bytes, filled: bytes) -> Grid | WhmError:
        times = as_times(np.frombuffer(ticks, np.int64), like)
        try:
            return _lay_out(times, np.frombuffer(filled, bool), freq, label)
        except WhmError as error:
            return error

    grids, error = {}, None
    for name, rows in series.items():
        filled = ~np.isnan(rows.values)
        span = slice(filled.argmax(), len(filled) - filled[::-1].argmax())
        if not filled[span.start]:
            found.skipped[name] = "it has no readings"
        elif isinstance(grid := grid_of(rows.ticks[span].tobytes(), filled[span].tobytes()), Grid):
            grids[name] = span, grid
        else:
            found.skipped[name], error = str(grid), grid
    if not grids:
        raise error if isinstance(error, FreqError) else found.nothing_left()
    lone = [name for name, (span, _) in grids.items() if span.stop - span.start == 1]
    if lone and isinstance(like, pd.DatetimeIndex) and not freq:
        clocks = Counter(grid.clock for _, grid in grids.values() if len(grid.times) > 1)
        if not clocks:
            raise WhmError(
                f"No series has two readings. Set {any_of('id_col', 'time_col', 'freq')}."
            )
        found.tell("One row shows no spacing, so {} took that of the other series.", lone)
        usual = clocks.most_common(1)[0][0]
        grids |= {name: (grids[name][0], replace(grids[name][1], clock=usual)) for name in lone}
    return grids


def _lay_out(times: pd.Index, filled: np.ndarray, freq: str | None, label: str | None) -> Grid:
    """The calendar of rows at these rising times, of which the first and last are `filled`.

    Rows that are blank by rule, as at weekends or between monthly readings, are as no rows.
    """
    stated = stated_clock(freq) if freq else None
    read = times if filled.all() else times[filled]
    if not isinstance(times, pd.DatetimeIndex):
        clock = Clock(step=_whole_step(np.diff(ticks_of(times)))) if len(times) > 1 else Clock()
    elif len(times) > 1:
        by_rule = len(read) > 3 and not freq and _usual_gap(np.diff(ticks_of(read)))[1] > 0.7
        clock = _spacing(read if by_rule else times, stated)
    else:
        clock = stated or Clock("local", DAY)
        clock = _monthly(wall(times), clock.step) if clock.kind == "month" else clock
    if stated and freq:
        clock = _agreed(clock, stated, freq, times)
    if clock.kind != "position" and clock.step % WEEK == 0:
        day = int(weekday(clock.wall(read[-1:])[0] // DAY)) + 1
        usual = {1: "first", 5: "last", 6: "last"}.get(day)  # Sunday is as often either
        clock = replace(clock, day=day, week_label=None if label == "either" else label or usual)

    gaps = np.diff(numbers := clock.numbers(read))
    if read is times and (gaps == clock.step).all():
        grid = Grid(clock, times)
    else:
        _check_spread(clock, read, gaps, 200)
        may_close = clock.kind != "position" and not clock.in_months and DAY % clock.step == 0
        every_day = stated is not None and (stated.kind, stated.step) == ("local", DAY)
        found = None
        if may_close and clock.step >= SECOND and not every_day:
            found = _in_sessions(clock, read, weekdays=clock.kind == "trading")
        grid = found or _evenly(clock, read, numbers)
        if read is not times and grid.rows is not None:
            blank = np.flatnonzero(~filled)
            blank = np.append(blank, -1)[grid.clock.match(grid.times, times[blank])]
            rows = np.where(grid.rows < 0, blank, np.flatnonzero(filled)[grid.rows])
            shut = None if grid.shut is None else grid.shut & (rows < 0)
            grid = replace(grid, rows=rows, shut=shut)
    return grid


def _whole_step(gaps: np.ndarray) -> int:
    short = int(np.partition(gaps, (len(gaps) - 1) // 4)[(len(gaps) - 1) // 4])
    return max(short if (gaps == short).mean() > 0.5 else int(np.gcd.reduce(gaps)), 1)


def _usual_gap(gaps: np.ndarray) -> tuple[int, float]:
    """The typical gap between neighbouring rows, and the share of gaps that are near it."""
    if gaps.min() == gaps.max():
        return int(gaps[0]), 1.0
    short = np.partition(gaps, (len(gaps) - 1) // 4)[(len(gaps) - 1) // 4]
    near = gaps[(gaps > 0.6 * short) & (gaps < 1.6 * short)]
    step = int(np.partition(near, (len(near) - 1) // 2)[(len(near) - 1) // 2])
    if (near == step).mean() < 0.7:  # stamps that waver
        nearest = _ROUND_STEPS.flat[np.abs(_ROUND_STEPS - near.mean()).argmin()]
        step = int(nearest if abs(nearest / near.mean() - 1) < 0.05 else near.mean())
    return step, len(near) / len(gaps)


def _spacing(times: pd.Index, stated: Clock | None) -> Clock:
    elapsed = np.diff(ticks_of(times))
    step, share = _usual_gap(elapsed)
    zone = None if (elapsed == step).all() else sessions_zone(times)
    walls = Clock(zone=zone).wall(times)
    local = elapsed if times.tz is None else np.diff(walls)
    if step > 12 * DAY and (clock := _by_the_month(walls, local, share)):
        return replace(clock, zone=zone)
    if (local % step).any() and (elapsed % step).any():
        # Rows that are few, or on some days of the week, may still keep whole days or hours.
        common = int(np.gcd.reduce(local))
        if stated and share < 0.5 and common % stated.step == 0:
            step = stated.step
        elif (common % DAY == 0 and step < 6 * DAY) or (common % HOUR == 0 and share < 0.5):
            step = common
        elif share < 0.5 and (local % step == 0).mean() < 0.5:
            raise WhmError(f"its rows are unevenly spaced. {how_to_sum()}")
    lead = (local == step).sum() - (elapsed == step).sum()
    return Clock("local" if lead > 0 or (lead == 0 and step > HOUR) else "elapsed", step, zone=zone)


def how_to_sum() -> str:
    return (
        f"To add up a log with a row for each sale, set {option('duplicates', 'sum')} and the "
        f"spacing that you want, as {option('freq', 'D')}"
    )


def _by_the_month(walls: np.ndarray, gaps: np.ndarray, share: float) -> Clock | None:
    months, days, left = month_and_day(walls)
    apart = np.diff(months)
    fixed = np.ptp(days) == 0 or not left.any()
    loose = share > 0.7 or np.ptp(days) < 5 or left.max() < 5
    in_weeks = not (gaps % gaps.min()).any()
    if apart.all() and (fixed or (loose and not in_weeks and np.median(gaps) > 0.85 * MONTH)):
        return _monthly(walls, _whole_step(apart))
    middle = (days > 12) & (days < 19)
    if middle.any() and (gaps % WEEK).any():
        rolled = bool((weekday(walls // DAY) < 5).all() and np.ptp(days[middle]))
        if (middle | (left < 4)).all():
            return Clock("half-month", day=31, on_weekdays=rolled)
        if (middle | (days < 5)).all():
            return Clock(
                "half-month", day=_commonest(days[middle].clip(15, 16)), on_weekdays=rolled
            )
    return None


def _monthly(walls: np.ndarray, step: int) -> Clock:
    _, days, left = month_and_day(walls)
    if (days == np.minimum(days.max(), days + left)).all():
        return Clock("month", step, int(days.max()) if left.any() else 31)
    day = 31 if left.max() <= 4 and not left.all() else _commonest(days)
    return Clock("month", step, day, on_weekdays=bool((weekday(walls // DAY) < 5).all()))


def _commonest(values: np.ndarray) -> int:
    found, counts = np.unique(values, return_counts=True)
    return int(found[counts.argmax()])


def _agreed(seen: Clock, stated: Clock, freq: str, times: pd.Index) -> Clock:
    """A stated spacing must be the one seen, or a finer one that few rows hide."""
    if len(times) == 1 and (seen.kind == "position") == (stated.kind == "position"):
        return seen if seen.in_months else stated
    agrees = stated.seconds == seen.seconds and stated.step == seen.step
    if not agrees and (seen.kind == "position") == (stated.kind == "position"):
        if stated.kind == "month" and seen.kind == "month":
            stated = replace(seen, step=stated.step)
        gaps = np.diff(stated.numbers(times))
        hidden = gaps.min() == stated.step or len(gaps) < 4 or np.ptp(gaps) > gaps.min() / 2
        if hidden and gaps.all() and not (gaps % stated.step).any():
            seen, agrees = stated, True
    if agrees and stated.kind == "trading":
        agrees = bool((weekday(seen.wall(times) // DAY) < 5).mean() > 0.95)
        seen = replace(stated, zone=seen.zone) if agrees else seen
    if not agrees:
        hint = " Minutes are written min." if re.fullmatch(r"\d*m", freq) else ""
        raise FreqError(
            f"{option('freq', freq)} means rows {stated.description}, but they run "
            f"{seen.description}. Correct it, or leave it out.{hint} {how_to_sum()}."
        )
    return seen


def _check_spread(clock: Clock, times: pd.Index, gaps: np.ndarray, most: int) -> None:
    """A mistyped year must not become a gap of centuries."""
    if not len(gaps):
        return
    at, steps = gaps.argmax(), gaps.sum() // clock.step + 1
    longest = gaps[at] // clock.step
    stray = min(at + 1, len(gaps) - at) <= 2 < len(gaps) and longest > 400 + 10 * (steps - longest)
    if stray or steps > 10_000 + most * len(times):
        raise WhmError(
            f"its {len(times):,} rows are spread over {steps:,} steps, with nothing between "
            f"{times[at]} and {times[at + 1]}. Check those times"
        )


def _evenly(clock: Clock, times: pd.Index, numbers: np.ndarray) -> Grid:
    """With no closures. Stamps that waver belong at their median, or a round time close to it."""
    step = clock.step
    _check_spread(clock, times, np.diff(numbers), 20)
    places, wander = np.divmod(numbers - numbers[0] + step // 2, step)
    wander -= step // 2
    usual, moved = 0, bool(wander.any())
    if moved:
        usual = int(np.quantile(wander, 0.5, method="lower"))
        past_round = (numbers[0] + usual + step // 2) % step - step // 2
        if abs(past_round) <= max(2 * np.median(np.abs(wander - usual)), step // 1000):
            usual -= past_round
    exact = clock.kind == "position" or clock.in_months
    astray = np.abs(wander - usual) > (0 if exact else JITTER * step)
    astray[1:] |= places[1:] == places[:-1]
    if astray.any():
        at = max(astray.argmax(), 1)
        raise WhmError(
            f"rows run {clock.description}, but {times[at]} follows {times[at - 1]}. Resample it "
            f"to one spacing. {how_to_sum()}"
        )
    rows = np.full(places[-1] + 1, -1)
    rows[places] = np.arange(len(places))
    steps = clock.shifted(times[:1], np.arange(len(rows)), usual)
    if clock.in_months:  # the user's own day of the month stays
        steps = as_times(np.where(rows < 0, ticks_of(steps), ticks_of(times)[rows]), times)
    return Grid(clock, steps, rows, moved=moved)


def _in_sessions(clock: Clock, times: pd.Index, *, weekdays: bool) -> Grid | None:
    """The grid of a series that has been closed at some times of the week, week after week."""
    walls, step, per_week = clock.wall(times), clock.step, WEEK // clock.step
    span = walls[-1] - walls[0]
    if span < 2 * DAY and not weekdays:
        return None
    phase = _commonest(walls[-2000:] % step)
    origin = (walls[0] - MONDAY - phase + step // 2) // WEEK * WEEK + MONDAY + phase
    slots = (walls - origin + step // 2) // step
    present = np.zeros((slots.max() // per_week + 1, per_week), bool)
    present.ravel()[slots] = True
    # The steps between each row and the next, with the row that they follow.
    strides = np.maximum(np.diff(slots), 1)
    follows = np.repeat(np.arange(len(strides)), strides - 1)
    between = slots[follows] + 1 + np.arange(len(follows)) - np.searchsorted(follows, follows)
    absent = np.zeros_like(present)
    absent.ravel()[between[strides[follows] <= per_week]] = True  # an outage shows nothing

    if weekdays:
        closed = np.broadcast_to(np.arange(7) >= 5, present.shape)
    elif span < 4 * WEEK:
        closed = np.broadcast_to(_closed_so_far(present, absent, span), present.shape)
    else:
        closed = _closed_by_week(present, absent)
    closed = closed & (closed.mean(axis=1, keepdims=True) > 0.1)  # less is a recurring gap
    if not closed.any() or closed[-1].all():
        return None
    if len(strides) > 10 and (np.diff(slots) == 0).mean() > 0.2:
        raise WhmError(f"its rows are unevenly spaced. {how_to_sum()}")

    if closed[-1].any():
        edges = np.flatnonzero(np.diff(~closed[-1], prepend=False, append=False)).reshape(-1, 2)
        sessions = tuple((int(a * step + phase), int((b - 1) * step + phase)) for a, b in edges)
        market = _market_of(walls // DAY) if sessions[-1][-1] < 5 * DAY else None
        clock = replace(clock, kind="trading", sessions=sessions, market=market)
    is_open = ~closed.ravel()[between]
    is_open[is_open] = ~is_holiday(clock.market, (origin + between[is_open] * step) // DAY)
    between, follows = between[is_open], follows[is_open]
    # A holiday or an early close ends with an opening, which daylight saving may move an hour.
    opening = (walls % DAY).min() + max(HOUR, step // 2)
    reopens = (np.diff(walls // DAY) > 0) & (walls[1:] % DAY <= opening)
    brief = reopens & (np.diff(walls) <= LONGEST_CLOSURE)
    shut = brief[follows] & closed.any(axis=1)[between // per_week]

    added = ticks_of(clock.from_wall(origin + between * step, times))
    ticks, rows = np.unique(np.concatenate([ticks_of(times), added]), return_index=True)
    shut = np.append(np.zeros(len(times), bool), shut)[rows]
    return Grid(clock, as_times(ticks, times), np.where(rows < len(times), rows, -1), shut)


def _closed_so_far(present: np.ndarray, absent: np.ndarray, span: int) -> np.ndarray:
    """In a few weeks, which show only the days and the hours of opening."""
    counts = present.sum(axis=0).reshape(7, -1)
    days, hours = (total > 0.2 * total.max() for total in (counts.sum(axis=1), counts.sum(axis=0)))
    if span < 2 * WEEK:  # too short to tell a closed day from an outage, but for a market's weekend
        market = not hours.all() or (len(hours) == 1 and absent[:, 5:].any())
        days = np.arange(7) < (5 if market and not days[5:].any() else 7)
    is_open = np.outer(days, hours).ravel()
    return ~is_open & (absent[:, is_open].sum() < present.sum() / 4)


def _closed_by_week(present: np.ndarray, absent: np.ndarray) -> np.ndarray:
    """A time of the week is closed while it is absent for more weeks running than chance allows.

    That is three weeks for a series that seldom lacks a row. Two running open it again.
    """
    falls, stays = ((present[:-1] & then[1:]).sum(axis=0) for then in (absent, present))
    overall = falls.sum() / max(falls.sum() + stays.sum(), 1)
    own = falls / np.maximum(falls + stays, 1)
    chance = np.where((falls > 5) & (own < 0.7), np.maximum(own, overall), overall)
    padded = np.pad(present, ((1, 1), (0, 0)))
    regular = present & (padded[:-2] | padded[2:] | (chance > 0.2))
    count = np.cumsum(absent, axis=0)
    before = np.maximum.accumulate(np.where(regular, count, 0))
    run = np.minimum.accumulate(np.where(regular, count, count[-1])[::-1])[::-1] - before
    unlikely = np.where(present.any(axis=0), 3e-4, 1e-2)
    with np.errstate(divide="ignore"):
        return run >= np.maximum(np.log(unlikely) / np.log(np.minimum(chance, 0.999)), 3)


def _market_of(days: np.ndarray) -> str | None:
    """The exchange whose holidays best explain the weekdays absent in the last three years."""
    span = np.arange(max(days[0], days[-1] - 3 * 365), days[-1])
    span = span[weekday(span) < 5]
    absent = ~np.isin(span, days)
    best, most = None, max(1, absent.sum() // 5)
    for market in MARKETS if absent.sum() > 1 else ():
        closed = is_holiday(market, span)
        explained = (closed & absent).sum()
        if explained > most and explained >= 0.95 * closed.sum():
            best, most = market, explained
    return best


def absent_are_zeros(values: np.ndarray, absent: np.ndarray) -> bool | None:
    """Whether the steps with no row had nothing to report, or None if the values cannot show it.

    `values` has one for each step. An export that writes zeros, or whose values stay far from
    zero, did not leave them out. Small counts with no zero among them did.
    """
    spells = np.count_nonzero(absent[1:] & ~absent[:-1])
    read = values[~np.isnan(values)]
    if (read == 0).any() or (read < 0).sum() > len(read) / 20:  # a few are returns
        return False
    if not len(sold := read[read > 0]):
        return False
    counts = sold / sold.min()
    if (sold.min() == 1 or counts.max() > 2) and np.allclose(counts, counts.round()):
        ones, twos = ((counts.round() == n).sum() for n in (1, 2))
        unseen = min(ones**2 / (2 * twos + 1), len(sold))  # Chao's estimate of the zeros
        if unseen >= 1.5 and spells >= max(unseen / 5, 2):
            return True
    if spells < 5 or absent.mean() < 0.05:
        return False
    logs = np.log(np.maximum(read, sold.min()))
    smooth = np.mean(np.diff(logs) ** 2) <= 1.4 * logs.var()  # a correlation of 0.3 with the last
    beside = values[1:][absent[:-1] & ~np.isnan(values[1:])]
    if smooth:  # a meter, unless it falls silent just when it nears zero
        return bool(len(beside) and np.median(beside) < np.median(sold) / 4)
    far_from_zero = np.quantile(sold, 0.05) > np.median(sold) / 2
    return False if far_from_zero and absent.mean() < 0.5 else None
