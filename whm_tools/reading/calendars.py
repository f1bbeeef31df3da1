"""Each series on the calendar that its own rows show: its step, closures and absent rows."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from whm_core.errors import WhmError, option
from whm_tools.reading import clock as clocks
from whm_tools.reading.clock import DAY, HOUR, SECOND, WEEK, Clock, as_times, ticks_of, weekday
from whm_tools.reading.options import Findings, ReadOptions, any_of, listed

LONGEST_CLOSURE = 12 * DAY  # a longer silence in a trading calendar is a gap
_ROUND_STEPS = np.outer([SECOND, 60 * SECOND, HOUR, DAY], [1, 2, 3, 4, 5, 6, 7, 10, 12, 15, 20, 30])
_ALIASES = {"S": "s", "T": "min", "H": "h", "d": "D", "w": "W", "m": "ME", "M": "ME", "SM": "SME"}
_ALIASES |= {"BM": "BME", "Q": "QE", "Y": "YE", "A": "YE", "AS": "YS", "hourly": "h", "daily": "D"}
_ALIASES |= {"weekly": "W", "monthly": "MS", "quarterly": "QS", "yearly": "YS"}
_OFFSETS = r".*(Month|Quarter|Year)(Begin|End)|Week|(Business)?Day|Hour|Minute|Second|Milli"


class Rows(NamedTuple):
    """One series as it was given, in order of time, with each time once."""

    ticks: np.ndarray
    values: np.ndarray
    covariates: np.ndarray  # (rows, columns)

    def take(self, rows: slice | np.ndarray) -> "Rows":
        return Rows(self.ticks[rows], self.values[rows], self.covariates[rows])

    def then(self, later: "Rows") -> "Rows":
        return Rows(*map(np.concatenate, zip(self, later, strict=True)))

    @property
    def read(self) -> "Rows":
        """From the first reading to the last."""
        filled = ~np.isnan(self.values)
        return self.take(slice(filled.argmax(), len(filled) - filled[::-1].argmax()))

    @property
    def constants(self) -> np.ndarray:
        """The value of each covariate that never varies, and NaN for the others."""
        low, high = np.fmin.reduce(self.covariates), np.fmax.reduce(self.covariates)
        return np.where(low == high, low, np.nan)


@dataclass(frozen=True)
class UserSeries:
    name: str
    times: pd.Index  # one a step, from its first reading to its last: dates, or whole numbers
    values: np.ndarray  # float64, NaN at gaps
    covariates: np.ndarray  # (rows, covariates), NaN where missing; words are codes 0, 1, ...
    clock: Clock

    def __getitem__(self, rows: slice | np.ndarray) -> "UserSeries":
        parts = self.times[rows], self.values[rows], self.covariates[rows]
        return UserSeries(self.name, *parts, self.clock)


@dataclass(frozen=True)
class Grid:
    """Every open step from a series' first reading to its last. Equal times share one."""

    clock: Clock
    times: pd.Index
    rows: np.ndarray  # each step's row, or -1
    shut: np.ndarray | bool = False  # the steps that look like closures, if they have no row
    moved: bool = False  # whether stamps that waver were moved

    @cached_property
    def lacks_rows(self) -> bool:
        return bool(self.rows.min() < 0)

    def until(self, end: int) -> "Grid":
        """With further steps that have no rows."""
        ticks, step = ticks_of(self.times), SECOND * (self.clock.seconds or 0) or self.clock.step
        more = ticks_of(self.clock.after(self.times[-1:], int((end - ticks[-1]) // step) + 2))
        ticks = np.append(ticks, more[more <= end])
        rows = np.append(self.rows, np.full(len(ticks) - len(self.rows), -1))
        return Grid(self.clock, as_times(ticks, self.times), rows)

    def fill(self, given: Rows, absent: float) -> Rows:
        """A row for each step, with this value where there was none."""
        if len(self.rows) == len(given.ticks) and not self.lacks_rows:
            return given
        laid, lacking = given.take(self.rows), self.rows < 0
        laid.values[lacking], laid.covariates[lacking] = absent, given.constants
        return laid


def offset_of(freq: str) -> pd.DateOffset:
    """pandas' spellings, those that it has retired, and plain words."""
    current = re.sub("[A-Za-z]+", lambda unit: _ALIASES.get(unit[0], unit[0]), freq, count=1)
    with suppress(ValueError):
        if (offset := to_offset(current)).n > 0 and re.fullmatch(_OFFSETS, type(offset).__name__):
            return offset
    raise WhmError(f"{option('freq', freq)} is no spacing. Write it as 15min, h, D, B, W or MS.")


def stated_clock(freq: str) -> Clock:
    if freq.isdecimal() and int(freq):
        return Clock(step=int(freq))
    name = type(offset := offset_of(freq)).__name__
    if name.startswith("SemiMonth"):
        return Clock("half-month", day=31 if name.endswith("End") else 15)
    for unit, months in {"Month": 1, "Quarter": 3, "Year": 12}.items():
        if unit in name:
            return Clock("month", offset.n * months, 31 if name.endswith("End") else 1)
    if name == "BusinessDay":
        return Clock("trading", offset.n * DAY, sessions=((0, 4 * DAY),))
    step = offset.n * WEEK if name == "Week" else offset.nanos // 1000
    return Clock("elapsed" if step < DAY else "local", step)


def lay_out(
    given: dict[str, Rows], like: pd.Index, options: ReadOptions, found: Findings, lenient: bool
) -> list[UserSeries]:
    """If `lenient`, a series whose absent rows are in doubt is skipped, and stops no other."""
    absent = options.absent or found.conventions.absent or ""
    label = options.week_label or found.conventions.week_label

    @cache
    def grid_of(ticks: bytes, blank: bytes) -> Grid | WhmError:
        times = as_times(np.frombuffer(ticks, np.int64), like)
        try:
            return _grid(times, ~np.frombuffer(blank, bool), options.freq, label)
        except WhmError as error:
            return error

    read = {name: rows.read for name, rows in given.items()}
    found.skipped |= {name: "it has no readings" for name in read if np.isnan(read[name].values[0])}
    read = {name: rows for name, rows in read.items() if name not in found.skipped}
    tried = {n: grid_of(r.ticks.tobytes(), np.isnan(r.values).tobytes()) for n, r in read.items()}
    grids = {name: grid for name, grid in tried.items() if isinstance(grid, Grid)}
    zeros: dict[str, bool | None] = dict.fromkeys(read if absent == "zero" else (), True)
    for name, grid in grids.items():
        if grid.lacks_rows and not absent:
            zeros[name] = absent_are_zeros(grid.fill(read[name], np.nan).values, grid.rows < 0)
    # Whether an export leaves its zeros out is the same for all of its series.
    sparse, doubtful = any(zeros.values()), [name for name in zeros if zeros[name] is None]
    whole = {name for name, grid in grids.items() if len(grid.rows) > 3 and not grid.lacks_rows}
    few = {n: r for n, r in read.items() if len(r.ticks) < (10 if sparse else 2) and n not in whole}
    grids |= _as_the_others(few, grids, like, found) if few and not options.freq else {}
    zeros |= dict.fromkeys(few, sparse)
    if doubtful and sparse != any((rows.values == 0).any() for rows in read.values()):
        zeros |= dict.fromkeys(doubtful, sparse)
    elif doubtful:
        doubt = (
            "many steps have no row, and the values do not show why. Set "
            f"{option('absent', 'zero')} if nothing was sold or counted, "
            f"{option('absent', 'gap')} if readings were lost, or {option('absent', 'closed')}"
        )
        if not lenient:
            raise WhmError(f"In {listed(doubtful, 5)}, {doubt}.")
        found.skipped |= dict.fromkeys(doubtful, doubt)
    found.skipped |= {name: str(error) for name, error in tried.items() if name not in grids}
    if not (grids := {name: grids[name] for name in read if name not in found.skipped}):
        raise found.nothing_left()

    ends = dict(sorted({(grid.clock.seconds or 0, read[n].ticks[-1]) for n, grid in grids.items()}))
    zones = {grid.clock.zone for grid in grids.values()}
    series, closed, outside, closes = [], set(), [], {"closed": True, "gap": False}
    for name, grid in grids.items():
        if zeros.get(name):  # it sold nothing since, until the export ends or its blank rows begin
            blanks = given[name].ticks[given[name].ticks > read[name].ticks[-1]]
            end = found.conventions.cutoff or ends[grid.clock.seconds or 0]
            grid = grid.until((blanks - 1).min(initial=end))
        elif grid.lacks_rows and (shut := (grid.rows < 0) & closes.get(absent, grid.shut)).any():
            days = (grid.clock.wall(grid.times) // DAY).astype("M8[D]")
            closed |= set(days[shut][~np.isin(days[shut], days[~shut])].tolist())
            grid = replace(grid, times=grid.times[~shut], rows=grid.rows[~shut])
        outside += [name] if len(read[name].ticks) > np.count_nonzero(grid.rows >= 0) else []
        _, values, covariates = grid.fill(read[name], 0 if zeros.get(name) else np.nan)
        times = grid.times.tz_convert(*zones) if grid.clock.zone and len(zones) == 1 else grid.times
        series.append(UserSeries(name, times, values, covariates, grid.clock))
    guessed = [name for name in grids if zeros.get(name) and not options.absent]
    found.tell(f"Took absent rows as zeros in {{}}. If wrong, set {option('absent')}.", guessed)
    found.tell("Took days with no rows as closed, not as gaps: {}.", sorted(closed))
    found.tell("Moved times that waver to their steps in {}.", [n for n in grids if grids[n].moved])
    found.set_aside("blank rows that lie outside the calendars of", outside)
    found.tell(f"Sessions keep the hours of {{}}. See {option('timezone')}.", zones - {None})
    return series


def _as_the_others(few: dict[str, Rows], grids: Any, like: Any, found: Findings) -> dict[str, Grid]:
    """Rows that are too few to show a calendar take the commonest one, if they fit it."""
    usual = Counter(grid.clock for name, grid in grids.items() if name not in few)
    if not usual and like.dtype.kind == "M" and all(len(one.ticks) == 1 for one in few.values()):
        raise WhmError(f"No series has two readings. Set {any_of('id_col', 'time_col', 'freq')}.")
    taken = {}
    for (clock, _), (name, rows) in product(usual.most_common(1), few.items()):
        times = as_times(rows.ticks, like)
        if np.ptp(clock.numbers(times)) < 20_000 * clock.step:
            steps = Grid(clock, times[:1], np.zeros(1, int)).until(rows.ticks[-1]).times
            if np.count_nonzero((at := clock.match(steps, times)) >= 0) == len(times):
                taken[name] = Grid(clock, steps, at)
    found.tell("With too few rows to show a calendar, {} took that of the other series.", taken)
    return taken


def _grid(times: pd.Index, filled: np.ndarray, freq: str | None, label: str | None) -> Grid:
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
        clock = _monthly(clock.wall(times), clock.step) if clock.kind == "month" else clock
    clock = _agreed(clock, stated, freq, times) if stated and freq else clock
    if clock.kind != "position" and clock.step % WEEK == 0:
        day = int(weekday(clock.wall(read[-1:])[0] // DAY)) + 1
        usual = {1: "first", 5: "last", 6: "last"}.get(day)  # Sunday is as often either
        clock = replace(clock, day=day, week_label=None if label == "either" else label or usual)

    gaps = np.diff(numbers := clock.numbers(read))
    if read is times and (gaps == clock.step).all():
        return Grid(clock, times, np.arange(len(times)))
    _check_spread(clock, read, gaps, 200)
    every_day = stated is not None and (stated.kind, stated.step) == ("local", DAY)
    may_close = clock.step >= SECOND and DAY % clock.step == 0 and clock.kind != "position"
    grid = _in_sessions(clock, read, read is not times) if may_close and not every_day else None
    grid = grid or _evenly(clock, read, numbers)
    if read is times:
        return grid
    blank = np.flatnonzero(~filled)
    blank = np.append(blank, -1)[grid.clock.match(grid.times, times[blank])]
    return replace(grid, rows=np.where(grid.rows < 0, blank, np.flatnonzero(filled)[grid.rows]))


def _whole_step(gaps: np.ndarray) -> int:
    short = int(np.sort(gaps)[(len(gaps) - 1) // 4])
    return max(short if (gaps == short).mean() > 0.5 else int(np.gcd.reduce(gaps)), 1)


def _usual_gap(gaps: np.ndarray) -> tuple[int, float]:
    """The typical gap between neighbouring rows, and the share of gaps that are near it."""
    short = (gaps := np.sort(gaps))[(len(gaps) - 1) // 4]
    near = gaps[(gaps > 0.6 * short) & (gaps < 1.6 * short)]
    step = int(near[(len(near) - 1) // 2])
    if (near == step).mean() < 0.7:  # stamps that waver
        nearest = _ROUND_STEPS.flat[np.abs(_ROUND_STEPS - near.mean()).argmin()]
        step = int(nearest if abs(nearest / near.mean() - 1) < 0.05 else near.mean())
    return step, len(near) / len(gaps)


def _spacing(times: pd.Index, stated: Clock | None) -> Clock:
    elapsed = np.diff(ticks_of(times))
    step, share = _usual_gap(elapsed)
    zone = None if (elapsed == step).all() else clocks.sessions_zone(times)
    walls = Clock(zone=zone).wall(times)
    local = elapsed if times.tz is None else np.diff(walls)
    if step > 12 * DAY and (clock := _by_the_month(walls, local, share)):
        return replace(clock, zone=zone)
    if (local % step).any() and (elapsed % step).any():
        # Rows that are few, or on some days of the week, may still keep whole days or hours.
        common = int(np.gcd.reduce(local))
        uneven = share < 0.5 or (share < 0.8 and (local % step == 0).mean() < 0.5)
        if stated and uneven and common % stated.step == 0:
            step = stated.step
        elif (common % DAY == 0 and step < 6 * DAY) or (common % HOUR == 0 and uneven):
            step = common
        elif share < 0.5 and (local % step == 0).mean() < 0.5:
            raise WhmError(f"its rows are unevenly spaced. {how_to_sum()}")
    lead = (local == step).sum() - (elapsed == step).sum()
    return Clock("local" if lead > 0 or (lead == 0 and step > HOUR) else "elapsed", step, zone=zone)


def how_to_sum() -> str:
    both = f"{option('duplicates', 'sum')} and a spacing, such as {option('freq', 'D')}"
    return f"To add up a log with a row for each sale, set {both}"


def _by_the_month(walls: np.ndarray, gaps: np.ndarray, share: float) -> Clock | None:
    months, days, left = clocks.month_and_day(walls)
    apart, fixed = np.diff(months), np.ptp(days) == 0 or not left.any()
    loose = (share > 0.7 or np.ptp(days) < 5 or left.max() < 5) and np.median(gaps) > 26 * DAY
    if apart.all() and (fixed or (loose and (gaps % gaps.min()).any())):  # and not in weeks
        return _monthly(walls[-12:], _whole_step(apart))
    if np.ptp(days) == 15 and len(np.unique(days)) == 2 and 16 < days.max() < 29:
        return Clock("half-month", day=int(days.max()))
    middle = (days > 12) & (days < 19)
    at_ends = (middle | (left < 4)).all()
    if not (middle.any() and (gaps % WEEK).any() and (at_ends or (middle | (days < 5)).all())):
        return None
    rolled = bool((weekday(walls // DAY) < 5).all() and np.ptp(days[middle]))
    day = 31 if at_ends else mode(days[middle].clip(15, 16).tolist())
    return Clock("half-month", day=day, on_weekdays=rolled)


def _monthly(walls: np.ndarray, step: int) -> Clock:
    _, days, left = clocks.month_and_day(walls)
    if (days == np.minimum(days.max(), days + left)).all():
        return Clock("month", step, int(days.max()) if left.any() else 31)
    day = 31 if left.max() <= 4 and not left.all() else mode(days.tolist())
    return Clock("month", step, day, on_weekdays=bool((weekday(walls // DAY) < 5).all()))


def _agreed(seen: Clock, stated: Clock, freq: str, times: pd.Index) -> Clock:
    """A stated spacing must be the one seen, or a finer one that few rows hide."""
    if len(times) == 1 and (seen.kind == "position") == (stated.kind == "position"):
        return seen if seen.in_months else stated
    agrees = stated.seconds == seen.seconds and stated.step == seen.step
    if not agrees and (seen.kind == "position") == (stated.kind == "position"):
        stated = replace(seen, step=stated.step) if stated.kind == seen.kind == "month" else stated
        gaps = np.diff(stated.numbers(times))
        hidden = gaps.min() == stated.step or len(gaps) < 4 or np.ptp(gaps) > gaps.min() / 2
        if hidden and gaps.all() and not (gaps % stated.step).any():
            seen, agrees = stated, True
    if agrees and stated.kind == "trading":
        agrees = bool((weekday(seen.wall(times) // DAY) < 5).mean() > 0.95)
        seen = replace(stated, zone=seen.zone) if agrees else seen
    if not agrees:
        hint = " Minutes are written min." if re.fullmatch(r"\d*m", freq) else ""
        raise WhmError(
            f"{option('freq', freq)} means rows {stated.description}, but they run "
            f"{seen.description}. Correct it, or leave it out.{hint} {how_to_sum()}."
        )
    return seen


def _check_spread(clock: Clock, times: pd.Index, gaps: np.ndarray, most: int) -> None:
    """A mistyped year must not become a gap of centuries."""
    at, steps, longest = gaps.argmax(), gaps.sum() // clock.step + 1, gaps.max() // clock.step
    stray = min(at + 1, len(gaps) - at) <= 2 and longest > 400 + 3 * (steps - longest)
    if (stray and len(gaps) > 8) or steps > 10_000 + most * len(times):
        raise WhmError(
            f"its {len(times):,} rows are spread over {steps:,} steps, with nothing between "
            f"{times[at]} and {times[at + 1]}. Check those times"
        )


def _evenly(clock: Clock, times: pd.Index, numbers: np.ndarray) -> Grid:
    """With no closures. Stamps that waver belong at their median, or a round time close to it."""
    step = clock.step
    _check_spread(clock, times, np.diff(numbers), 20)
    places = (numbers - numbers[0] + step // 2) // step
    wander, usual = numbers - numbers[0] - places * step, 0
    if moved := bool(wander.any()):
        usual = int(np.quantile(wander[-9:] if step >= WEEK else wander, 0.5, method="lower"))
        past_round = (numbers[0] + usual + step // 2) % step - step // 2
        if abs(past_round) <= max(2 * np.median(np.abs(wander - usual)), step // 1000):
            usual -= past_round
    exact = clock.kind == "position" or clock.in_months
    astray = np.abs(wander - usual) > (0 if exact else clocks.JITTER * step)
    astray[1:] |= places[1:] == places[:-1]
    for at in np.flatnonzero(astray).clip(1):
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


def _in_sessions(clock: Clock, times: pd.Index, blanks: bool) -> Grid | None:
    """The grid of a series that has been closed at some times of the week, week after week."""
    walls, step, per_week = clock.wall(times), clock.step, WEEK // clock.step
    span, weekdays = walls[-1] - walls[0], clock.kind == "trading"  # which was stated
    if span < 2 * DAY and not weekdays:
        return None
    phase = mode((walls[-500:] % step).tolist())
    origin = walls[0] + step // 2 - (walls[0] + step // 2 - clocks.MONDAY - phase) % WEEK
    slots = (walls - origin + step // 2) // step
    present = np.zeros((slots.max() // per_week + 1, per_week), bool)
    present.ravel()[slots] = True
    # The steps between each row and the next, with the row that they follow.
    strides = np.maximum(np.diff(slots), 1)
    follows = np.repeat(np.arange(len(strides)), strides - 1)
    between = slots[follows] + 1 + np.arange(len(follows)) - np.searchsorted(follows, follows)
    absent = np.zeros_like(present)
    absent.ravel()[between[strides[follows] <= per_week]] = True  # an outage shows nothing

    young = span < 4 * WEEK
    closed = _closed_so_far(present, absent, span) if young else _closed(present, absent, blanks)
    closed = np.broadcast_to(np.arange(7) >= 5 if weekdays else closed, present.shape)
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
    off = closed.flat[between] | clocks.is_holiday(clock.market, (origin + between * step) // DAY)
    between, follows = between[~off], follows[~off]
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


def _closed(present: np.ndarray, absent: np.ndarray, blanks: bool) -> np.ndarray:
    """A time of the week is closed while it is absent for more weeks running than chance allows.

    That is three weeks for a series that seldom lacks a row, or eight if it has `blanks`, which
    more often mark lost readings. Two running open it again.
    """
    unseen = np.vstack([~present[:-1], absent[-1:]])
    falls, stays = ((present[:-1] & then[1:]).sum(axis=0) for then in (unseen, present))
    overall = falls.sum() / max(falls.sum() + stays.sum(), 1)
    own = falls / np.maximum(falls + stays, 1)
    chance = np.where((falls > 5) & (own < 0.7), np.maximum(own, overall), overall)
    padded = np.pad(present, ((1, 1), (0, 0)))
    regular = present & (padded[:-2] | padded[2:] | (chance > 0.1))
    count = np.cumsum(absent, axis=0)
    before = np.maximum.accumulate(np.where(regular, count, 0))
    until = np.minimum.accumulate(np.where(regular, count, np.inf)[::-1])[::-1]
    # A run that has ended had every week in which to come about, and sparse rows prove little.
    unlikely = np.where(until < np.inf, 0.01 / present.size, np.where(present.any(0), 3e-4, 1e-2))
    needed = np.log(unlikely * (1.01 - overall) ** 2) / np.log(chance.clip(1e-9, 0.999))
    least = np.where(blanks & present.any(0), 8, 3)
    return np.minimum(until, count[-1]) - before >= np.maximum(needed, least)


def _market_of(days: np.ndarray) -> str | None:
    """The exchange whose holidays best explain the weekdays absent in the last three years."""
    span = np.arange(max(days[0], days[-1] - 3 * 365), days[-1])
    span = span[weekday(span) < 5]
    absent = ~np.isin(span, days)
    best, most = None, max(1, absent.sum() // 5)
    for market in clocks.MARKETS if absent.sum() > 1 else ():
        closed = clocks.is_holiday(market, span)
        if (explained := (closed & absent).sum()) > most and explained >= 0.95 * closed.sum():
            best, most = market, explained
    return best


def absent_are_zeros(values: np.ndarray, absent: np.ndarray) -> bool | None:
    """Whether the steps with no row had nothing to report, or None if the values cannot show it.

    `values` has one for each step. An export that writes zeros, or whose values stay far from
    zero, did not leave them out. Small counts with no zero among them did.
    """
    spells = np.count_nonzero(absent[1:] & ~absent[:-1])
    read = values[~np.isnan(values)]
    if (read == 0).any() or len(sold := read[read > 0]) <= 0.95 * len(read):  # a few are returns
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
