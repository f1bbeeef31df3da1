"""All the series end to end in flat arrays, each with its horizon, on scales free of units."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from whm_core.errors import WhmError
from whm_tools.forecasting.calendar import Calendar
from whm_tools.reading.calendars import UserSeries
from whm_tools.reading.clock import DAY, MONDAY, SECOND, WEEK, YEAR, Clock, ticks_of
from whm_tools.reading.read import Panel

SHORTEST_PAST = 8
_ROWS_AT_ONCE = 400_000  # so that memory does not grow with the file


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What is settled when a series is first seen, so that later rows change no earlier feature.

    Arrays have a row a series. Those that were fitted come first.
    """

    names: list[str]
    fitted: int
    lookback: int  # the past that is matched and shown; features read further back
    has: list[str]  # which parts of the calendar the file is fine and long enough for
    origin: np.ndarray  # values are (reading − origin) / scale
    scale: np.ndarray
    grain: np.ndarray  # 1 for whole units that are often none, as slow sales are; else 0
    length: np.ndarray
    cycles: np.ndarray  # (series, 2), found in the values; 0 where the calendar's serve
    covariate_mean: np.ndarray  # (series, covariates); words keep their codes
    covariate_scale: np.ndarray
    pooled: np.ndarray  # whether each covariate has one mean and scale in all series

    @classmethod
    def of(cls, panel: Panel, horizon: int, lookback: int | None) -> Self:
        own = _own_traits(panel.series)
        mean, scale = own["covariate_mean"], own["covariate_scale"]
        with warnings.catch_warnings(action="ignore"):  # a covariate may be blank throughout
            within, between = np.nanmean(scale**2, axis=0), np.nanvar(mean, axis=0)
            middle = np.nan_to_num(np.nanmean(mean, axis=0))
        # Temperatures can be compared across shops, and the prices of different goods cannot.
        words = np.array([name in panel.categories for name in panel.covariates], bool)
        pooled = words | ~((within > 0) & (between > 3 * within))
        spread = np.sqrt(np.nan_to_num(within + between))
        scale = np.where(words, 1, np.where(pooled | ~(scale > 0), spread + (spread == 0), scale))
        mean = np.where(words, 0, np.where(pooled | np.isnan(mean), middle, mean))
        steps = np.array([_step(one.clock) for one in panel.series])
        cycles = _cycles(panel, own["cycles"])
        years = np.where(steps < np.inf, own["length"] * steps / YEAR, 0)
        has = {
            "short cycle": cycles[:, 0] > 1,
            "long cycle": (cycles[:, 1] > 1) & (own["length"] > 1.5 * cycles[:, 1]),
            "hours": steps < DAY,
            "weekdays": steps < WEEK,
            "months": (steps <= DAY) & (years > 0.45),
            "seasons": (steps < YEAR / 2) & (years > 1.5),
            "earlier years": (steps <= WEEK) & (years > 1.1),
        }
        typical = np.argsort(own["length"], kind="stable")[len(steps) // 2]
        return cls(
            names=[one.name for one in panel.series],
            fitted=len(steps),
            lookback=lookback or _lookback(own["length"][typical], horizon, cycles[typical, 0]),
            has=[part for part, where in has.items() if where.any()],
            pooled=pooled,
            **own | {"covariate_mean": mean, "covariate_scale": scale},
        )

    def extended(self, panel: Panel) -> Self:
        """With any series that is new."""
        if not (new := [one for one in panel.series if one.name not in self.numbers]):
            return self
        own = _own_traits(new)
        for name in ("covariate_mean", "covariate_scale"):
            unknown = ~(own["covariate_scale"] > 0)
            own[name] = np.where(self.pooled | unknown, getattr(self, name)[0], own[name])
        joined: Any = {name: np.concatenate([getattr(self, name), own[name]]) for name in own}
        return replace(self, names=[*self.names, *(one.name for one in new)], **joined)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}


def _own_traits(series: Sequence[UserSeries]) -> dict[str, np.ndarray]:
    def traits(one: UserSeries) -> dict[str, object]:
        values = one.values[~np.isnan(one.values)]
        low, high = values.min(), values.max()
        if not (size := max(-low, high)) < 1e100 or 0 < size < 1e-100:
            raise WhmError(f"Series {one.name!r} reaches {size:.3g}, too extreme to compute with.")
        # Zero matters to a series that is anywhere near it. From further off it would cost digits.
        reach = 100 * (high - low) or np.inf
        origin = min(max(0, low - reach), high + reach)
        moves = np.abs(np.diff(values))
        moves = np.sort(moves[moves > 0])
        if len(moves):  # one wild reading must not shrink all the others to nothing
            moves = moves.clip(0, 100 * moves[len(moves) * 9 // 10])
        scale = moves.sum() / len(values) or size or 1
        step = values[values > 0].min() if low == 0 < high and len(values) > 7 else 0
        known = ~np.isnan(one.covariates)
        count = np.where(known.any(axis=0), known.sum(axis=0), np.nan)
        mean = np.sum(one.covariates, axis=0, where=known) / count
        spread = np.sqrt(np.sum((one.covariates - mean) ** 2, axis=0, where=known) / count)
        return {
            "origin": origin,
            "scale": scale,
            "grain": step if step and is_whole(values / step).all() else 0,
            "length": len(one.values),
            "cycles": _cycles_in(values / scale, one.clock),
            "covariate_mean": mean,
            "covariate_scale": np.where(spread > 1e-9 * np.abs(mean), spread, 0 * spread),
        }

    each = [traits(one) for one in series]
    return {name: np.array([one[name] for one in each]) for name in each[0]}


def is_whole(values: np.ndarray) -> np.ndarray:
    return np.abs(values - np.rint(values)) < 1e-6


def _lookback(rows: int, horizon: int, cycle: int) -> int:
    """Twice the horizon, in whole cycles, or less where that would leave few separate episodes."""
    unit = cycle if cycle <= 4 * max(horizon, 12) else 1
    for wanted, times in ((max(2 * horizon, 12), 10), (max(horizon, SHORTEST_PAST), 2)):
        lookback = int(-(-wanted // unit) * unit)
        if rows >= times * (lookback + horizon):
            return lookback
    return SHORTEST_PAST


def _step(clock: Clock) -> float:
    return clock.seconds * SECOND if clock.seconds else np.inf


def cycles_of(clock: Clock, found: Sequence[int]) -> tuple[int, ...]:
    """The short and the long cycle, or 1 for none. A year of weeks is too long to be the short."""
    if found[0]:
        return tuple(found)
    cycles = (1,) * (not clock.in_months and _step(clock) >= WEEK) + clock.cycles
    return (*cycles, 1, 1)[:2]


def _cycles(panel: Panel, found: np.ndarray) -> np.ndarray:
    return np.array([*map(cycles_of, (one.clock for one in panel.series), found)])


def _cycles_in(values: np.ndarray, clock: Clock) -> tuple[int, int]:
    """The cycles that the values plainly follow, if those are not the calendar's."""
    if len(values) < 36 or not np.ptp(values := values[-20_000:]):
        return 0, 0
    dip, natural = _dips(values), clock.cycles
    plain = min(0.6, 1 - 4 / np.sqrt(len(values)))
    if dip.min() > plain or any(dip[cycle] < 0.9 for cycle in natural if cycle < len(dip)):
        return 0, 0
    first = np.argmax(dip <= min(plain, dip.min() + 0.25))
    found = int(first + dip[first : first + first // 2 + 1].argmin())
    if found == len(dip) - 1:  # still falling: the history is too short to show where it turns
        return 0, 0
    if natural and (abs(found * _step(clock) / YEAR - 1) < 0.1 or found % natural[0] == 0):
        return 0, 0
    longer = np.arange(2 * found, min(8 * found, len(dip)), found)
    if len(longer) and dip[longer].min() < 0.8 * dip[found]:
        return found, int(longer[dip[longer].argmin()])
    return found, 1


def _dips(values: np.ndarray) -> np.ndarray:
    """For each lag, the mean squared change over it, as a share of the most over any shorter lag.

    It dips at a cycle's length, and stays near 1 for noise, a trend or a random walk.
    """
    rows, ordered = len(values), np.sort(values)
    low, high = ordered[rows // 50], ordered[-1 - rows // 50]
    values = values.clip(2 * low - high, 2 * high - low) if low < high else values
    line, variance = np.arange(rows) - (rows - 1) / 2, values.var()
    values = values - values.mean() - line * (line @ values) / (line @ line)
    lags = np.arange(rows // (4 if rows < 200 else 8) + 1)
    size = 1 << (rows + len(lags)).bit_length()
    products = np.fft.irfft(np.abs(np.fft.rfft(values, size)) ** 2)[lags]
    squares = np.concatenate([[0], np.square(values).cumsum()])
    change = (squares[rows - lags] + squares[-1] - squares[lags] - 2 * products) / (rows - lags)
    change = change.clip(0) + 1e-9 * variance
    return change / np.maximum.accumulate(change)


def _slots(clock: Clock, found: Sequence[int], wall: np.ndarray) -> np.ndarray:
    """(2, rows): where each row falls in each cycle, which its date tells, and not its number."""
    cycles = np.array(cycles_of(clock, found))[:, None]
    if found[0]:
        return np.arange(len(wall)) % cycles
    if clock.in_months:
        months = wall.astype("M8[us]").astype("M8[M]")
        if clock.kind == "month":
            return months.astype(np.int64) // clock.step % cycles
        late = (wall - months.astype("M8[us]").astype(np.int64)) // DAY >= 8 + 14 * (clock.day > 30)
        return (2 * months.astype(np.int64) + late) % cycles
    if clock.kind == "trading":
        spans = np.array([[WEEK if clock.step >= DAY else DAY], [WEEK]])
        return wall % spans // clock.step * (cycles > 1)
    if _step(clock) >= WEEK:
        return (wall % YEAR / YEAR * cycles).astype(np.int64)
    return wall // clock.step % cycles


@dataclass(frozen=True, kw_only=True, eq=False)
class Timeline:
    """A window is named by its anchor: the row, in these arrays, where its future begins."""

    traits: Traits
    horizon: int
    # An entry a series:
    number: np.ndarray  # in `traits`
    first: np.ndarray
    now: np.ndarray  # the anchor of the forecast that is wanted
    step: np.ndarray  # in ticks; infinite where there are no dates
    cycles: np.ndarray  # (series, 2), in rows
    # An entry a row:
    series: np.ndarray
    time: np.ndarray  # in ticks that always rise
    wall: np.ndarray  # the same, on the wall clock
    slots: np.ndarray  # (rows, 2)
    values: np.ndarray  # NaN at gaps and over the horizon
    covariates: np.ndarray  # where one is missing, its latest value
    events: dict[tuple[str, str], np.ndarray]  # the rows of each, by its kind and name

    @classmethod
    def of(
        cls,
        panel: Panel,
        ahead: Sequence[tuple[pd.Index, np.ndarray]],
        traits: Traits,
        calendar: Calendar,
    ) -> Self:
        number = np.array([traits.numbers[one.name] for one in panel.series])
        horizon = len(ahead[0][0])
        lengths = np.array([len(one.values) + horizon for one in panel.series])
        first, rows = lengths.cumsum() - lengths, lengths.sum()
        time, wall = np.empty((2, rows), np.int64)
        slots, values = np.empty((rows, 2), np.int32), np.full(rows, np.nan)
        covariates = np.empty((rows, len(panel.covariates)), np.float32)
        events: dict[tuple[str, str], list[np.ndarray]] = {}
        laid_out: dict[tuple, tuple] = {}  # most series share their times with others
        for one, (coming, plans), at, start in zip(panel.series, ahead, number, first, strict=True):
            own, found = slice(start, start + len(one.values) + horizon), traits.cycles[at]
            time[own] = np.concatenate([ticks_of(one.times), ticks_of(coming)])
            if (key := (one.clock, *found, hash(time[own].tobytes()))) not in laid_out:
                times = one.times.append(coming)
                wall[own] = one.clock.wall(times)
                slots[own] = _slots(one.clock, found, wall[own]).T
                # A few readings may look weekly by chance, and must not stop the other series.
                dated = calendar.on(times, one.clock, strict=len(one.values) >= SHORTEST_PAST)
                laid_out[key] = wall[own], slots[own], dated
            wall[own], slots[own], dated = laid_out[key]
            for name, when in dated.items():
                events.setdefault(name, []).append(start + when)
            values[start : own.stop - horizon] = (one.values - traits.origin[at]) / traits.scale[at]
            if panel.covariates:
                known = np.vstack([one.covariates, plans])
                known = (known - traits.covariate_mean[at]) / traits.covariate_scale[at]
                covariates[own] = _carried_forward(known, panel).clip(-1e6, 1e6)
        return cls(
            traits=traits,
            horizon=horizon,
            number=number,
            first=first,
            now=first + lengths - horizon,
            step=np.array([_step(one.clock) for one in panel.series]),
            cycles=_cycles(panel, traits.cycles[number]),
            series=np.repeat(np.arange(len(number), dtype=np.int32), lengths),
            time=time,
            wall=wall,
            slots=slots,
            values=values,
            covariates=covariates,
            events={name: np.concatenate(events[name]) for name in sorted(events)},
        )

    def parts(self) -> Iterator[tuple[slice, Self]]:
        """Timelines of a few whole series, and their rows in this one."""
        starts = np.flatnonzero(np.diff(self.first // _ROWS_AT_ONCE, prepend=-1))
        for some in map(slice, starts, [*starts[1:], None]):
            rows = slice(self.first[some][0], self.now[some][-1] + self.horizon)
            by_row = "time", "wall", "slots", "values", "covariates"
            part = replace(
                self,
                first=self.first[some] - rows.start,
                now=self.now[some] - rows.start,
                series=self.series[rows] - some.start,
                events={},
                **{name: getattr(self, name)[some] for name in ("number", "step", "cycles")},
                **{name: getattr(self, name)[rows] for name in by_row},
            )
            yield rows, part

    def continues(self, earlier: Self, plans: bool = True) -> bool:
        """Whether this is that timeline with further readings. `plans` compares its horizon too."""
        alike = np.array_equal(self.number, earlier.number)
        if not (alike and np.array_equal(self.cycles, earlier.cycles)):
            return False
        lengths = earlier.now - earlier.first
        if (self.now - self.first < lengths).any():
            return False
        for name in ("values", "time", "slots", "covariates"):
            own, theirs = getattr(self, name), getattr(earlier, name)
            compared = lengths + self.horizon * (plans and name != "values")
            for start, first, rows in zip(self.first, earlier.first, compared, strict=True):
                if own[start:][:rows].tobytes() != theirs[first:][:rows].tobytes():
                    return False
        return True

    def age(self, anchor: np.ndarray) -> np.ndarray:
        """How many rows of its series lie before each anchor."""
        return anchor - self.first[self.series[anchor]]

    def future(self, anchor: np.ndarray) -> np.ndarray:
        """(windows, horizon) rows."""
        return anchor[:, None] + np.arange(self.horizon)

    def past(self, anchor: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(windows, lookback) of an array with an entry a row. It is NaN before a series began."""
        back = np.arange(self.traits.lookback, 0, -1)
        earlier = values[(anchor[:, None] - back).clip(0)]
        return np.where(back <= self.age(anchor)[:, None], earlier, np.nan)

    def meets(self, anchor: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Whether each window's future holds any of these rising rows."""
        return rows.searchsorted(anchor + self.horizon) > rows.searchsorted(anchor)

    def by_series(self, anchor: np.ndarray) -> Iterator[tuple[int, slice]]:
        """Each series among these rising anchors, and where they are its own."""
        series, starts = np.unique(self.series[anchor], return_index=True)
        return zip(series.tolist(), map(slice, starts, [*starts[1:], None]), strict=True)

    def covariate_units(self, anchor: np.ndarray, column: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean and scale that turn a covariate back into the user's units, for each anchor."""
        at = self.number[self.series[anchor]], column
        return self.traits.covariate_mean[at], self.traits.covariate_scale[at]

    def query_time(self, anchor: np.ndarray) -> np.ndarray:
        """Just after the last reading, for the admissibility rule."""
        return self.time[anchor - 1] + 1

    def end_time(self, anchor: np.ndarray) -> np.ndarray:
        return self.time[anchor + self.horizon - 1]

    def in_units(self, values: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        """The user's units, for an array that has a row for each anchor."""
        number = self.number[self.series[anchor]].reshape(-1, *[1] * (values.ndim - 1))
        return values * self.traits.scale[number] + self.traits.origin[number]

    def row_before(self, row: np.ndarray, ticks: int) -> np.ndarray:
        """The row of the same series that is so much earlier, or else its first."""
        wanted = self._seconds[row] - ticks // SECOND
        return np.maximum(self._seconds.searchsorted(wanted), self.first[self.series[row]])

    @cached_property
    def _seconds(self) -> np.ndarray:
        since = (self.wall - self.wall[self.first][self.series]) // SECOND
        return np.maximum.accumulate((self.series.astype(np.int64) << 37) + since)

    def waves(self, row: np.ndarray, span: float, harmonics: int = 1) -> list[np.ndarray]:
        """Where the rows fall in a day or a year, smoothly. It is 0 for steps too long to tell."""
        angle = (2 * np.pi / span * (self.wall[row] % span)).astype(np.float32)
        fine = self.step[self.series[row]] < span / 1.9
        return [fine * f(n * angle) for n in range(1, harmonics + 1) for f in (np.sin, np.cos)]

    def weekday(self, row: np.ndarray) -> np.ndarray:
        """Monday is 0, and a step of a week or more has −1."""
        fine = self.step[self.series[row]] < WEEK
        return np.where(fine, (self.wall[row] - MONDAY) // DAY % 7, -1)


def _carried_forward(known: np.ndarray, panel: Panel) -> np.ndarray:
    """A missing number is its latest value, or else its mean. A missing word is no level."""
    if not (missing := np.isnan(known)).any():
        return known
    words = np.array([name in panel.categories for name in panel.covariates])
    latest = np.maximum.accumulate(np.where(missing & ~words, 0, np.arange(len(known))[:, None]))
    known = np.take_along_axis(known, latest, axis=0)
    return np.where(np.isnan(known), -1.0 * words, known)
