"""How rows follow one another in time."""

import json
from dataclasses import asdict, dataclass
from datetime import date

import numpy as np
import pandas as pd

from whm_core.errors import WhmError
from whm_tools.reading.markets import closures_within

SECOND = 10**6  # steps of time are counted in microseconds
HOUR, DAY, WEEK = 3600 * SECOND, 86400 * SECOND, 7 * 86400 * SECOND
MONTH = 2629746 * SECOND  # on average
YEAR = 365.25 * DAY
MONDAY = 4 * DAY  # the first of 1970
LONGEST_CLOSURE = 12 * DAY  # a longer silence in a trading calendar is a gap
JITTER = 0.4  # how far from its step, in steps, a reading may be stamped


def wall(times: pd.Index) -> np.ndarray:
    """What the clock on the wall showed, in microseconds."""
    return times.tz_localize(None).as_unit("us").asi8


def from_wall(ticks: np.ndarray, zone: object) -> pd.Index:
    times = pd.DatetimeIndex(ticks.astype("datetime64[us]"))
    return times.tz_localize(zone, ambiguous=np.ones(len(times), bool), nonexistent="shift_forward")


def days_of(times: pd.Index) -> np.ndarray:
    return (wall(times) // DAY).astype("datetime64[D]")


def months(times: pd.Index) -> np.ndarray:
    return days_of(times).astype("datetime64[M]").astype(np.int64)


def in_words(step: float) -> str:
    units = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": 60 * SECOND}
    unit = next((name for name, size in units.items() if step % size == 0), "second")
    return _counted(step / units.get(unit, SECOND), unit)


def _counted(count: float, unit: str) -> str:
    return unit if count == 1 else f"{count:g} {unit}s"


@dataclass(frozen=True)
class Clock:
    """One of five kinds, each with its own unit of `step`.

    position  whole numbers
    elapsed   microseconds that pass, whatever daylight saving does
    local     microseconds on the wall clock, so that midnight stays midnight
    month     months, on `day`; 31 is the month's end
    trading   microseconds within `sessions`; closures take no steps
    """

    kind: str = "position"
    step: int = 1
    day: int = 1
    on_weekdays: bool = False  # whether that day moves off a weekend, within its month
    sessions: tuple[tuple[int, int], ...] = ()  # first and last step of each, from Monday 00:00
    market: str | None = None  # whose holidays are closures, by its code in `holidays`

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Clock":
        stored = json.loads(text)
        return cls(**stored | {"sessions": tuple(map(tuple, stored["sessions"]))})

    @property
    def seconds(self) -> float | None:
        """The typical step."""
        if self.kind == "position":
            return None
        return self.step * (MONTH if self.kind == "month" else 1) / SECOND

    @property
    def cycles(self) -> tuple[int, ...]:
        """Natural periods in rows, shortest first."""
        if self.kind == "position":
            return ()
        if self.kind == "month":
            periods = [12 / self.step]
        elif self.kind == "trading":
            in_a_day = np.bincount(self._slots() // DAY)
            periods = [in_a_day.max(), in_a_day.sum()]
        else:
            periods = [span / self.step for span in ((DAY, WEEK), (52 * WEEK,))[self.step >= WEEK]]
        return tuple(sorted({int(rows) for rows in periods if rows > 1 and rows % 1 == 0}))

    @property
    def description(self) -> str:
        if self.kind == "position":
            return "by position" if self.step == 1 else f"in steps of {self.step}"
        if self.kind == "month":
            span = {3: "quarter", 12: "year"}.get(self.step, _counted(self.step, "month"))
            return f"every {span}"
        if self.kind == "trading":
            if self.step == DAY:
                return "every trading day"
            return f"every {in_words(self.step)} in trading hours"
        return f"every {in_words(self.step)}"

    def after(self, last_time: object, steps: int) -> pd.Index:
        """The times of the next `steps` rows."""
        last = pd.Index([last_time])
        if self.kind != "trading":
            return self._shifted(last, np.arange(1, steps + 1))
        number = self._slot_numbers(wall(last))[0]
        spare = 2 * steps + 3 * len(self._slots())  # enough to step over any holidays
        times = from_wall(self._slot_times(number + np.arange(1, spare)), last.tz)
        return times[~self.is_closed(times)][:steps]

    def lay_out(self, times: pd.Index) -> tuple[pd.Index, np.ndarray]:
        """Every step from the first of these rising times to the last, and the row of each."""
        if isinstance(times, pd.DatetimeIndex) == (self.kind == "position"):
            wanted = "step numbers" if self.kind == "position" else "dates"
            raise WhmError(f"its rows run {self.description}, so their times must be {wanted}")
        if self.kind == "trading":
            return self._lay_out_sessions(times)
        ticks = self._ticks(times)
        rows, wander = np.divmod(ticks - ticks[0] + self.step // 2, self.step)
        wander -= self.step // 2
        usual = self._usual(wander, ticks[0]) if wander.any() else 0
        allowed = 0 if self.kind in ("position", "month") else JITTER * self.step
        astray = np.abs(wander - usual) > allowed
        astray[1:] |= rows[1:] == rows[:-1]
        if astray.any():
            at = max(astray.argmax(), 1)
            raise WhmError(
                f"rows run {self.description}, but {times[at]} follows {times[at - 1]}. "
                "Resample it to one spacing"
            )
        self._check_spread(times, rows, np.diff(rows))
        if rows[-1] + 1 == len(times) and not wander.any():
            return times, rows
        grid = self._shifted(times[:1], np.arange(rows[-1] + 1), usual)
        return _keeping(grid, times, rows) if self.kind == "month" else grid, rows

    def is_closed(self, times: pd.Index) -> np.ndarray:
        """Which times lie outside a trading calendar's sessions, or on its market's holidays."""
        if self.kind != "trading" or not isinstance(times, pd.DatetimeIndex):
            return np.zeros(len(times), bool)
        ticks, days = wall(times), days_of(times)
        closed = ticks - self._slot_times(self._slot_numbers(ticks)) > self.step // 2
        return closed | np.isin(days, closures_within(self.market, days))

    def unexplained_closures(self, times: pd.Index) -> list[date]:
        """The days with no rows on which a trading calendar expects some."""
        if self.kind != "trading":
            return []
        days = days_of(times)
        absent = np.setdiff1d(np.arange(days[0], days[-1]), days)
        weekmask = np.isin(np.arange(7), self._slots() // DAY)
        holidays = closures_within(self.market, days)
        return absent[np.is_busday(absent, weekmask.tolist(), holidays)].tolist()

    def _usual(self, wander: np.ndarray, origin: int) -> int:
        """Where stamps that waver belong: at their median, or at a round time close to it."""
        median = int(np.quantile(wander, 0.5, method="lower"))
        past_round = (origin + median + self.step // 2) % self.step - self.step // 2
        is_close = abs(past_round) <= 2 * np.median(np.abs(wander - median))
        return median - past_round if is_close else median

    def _check_spread(self, times: pd.Index, rows: np.ndarray, strides: np.ndarray) -> None:
        if len(strides) > 10 and (strides == 1).mean() < 0.05:
            raise WhmError(
                f"its rows are further apart than the others', which run {self.description}"
            )
        if rows[-1] >= 10_000 + 20 * len(rows):
            at = strides.argmax()
            raise WhmError(
                f"its {len(rows):,} rows are spread over {rows[-1] + 1:,} steps, with nothing "
                f"between {times[at]} and {times[at + 1]}. Check those times"
            )

    def _ticks(self, times: pd.Index) -> np.ndarray:
        if self.kind == "position":
            return times.to_numpy()
        if self.kind == "elapsed":
            return times.as_unit("us").asi8
        return months(times) if self.kind == "month" else wall(times)

    def _shifted(self, origin: pd.Index, steps: np.ndarray, nudge: int = 0) -> pd.Index:
        ticks = self._ticks(origin)[0] + nudge + steps * self.step
        if self.kind == "position":
            return pd.Index(ticks)
        if self.kind == "elapsed":
            times = from_wall(ticks, None)
            return times if origin.tz is None else times.tz_localize("UTC").tz_convert(origin.tz)
        if self.kind == "month":
            first, following = ((ticks + ahead).astype("M8[M]").astype("M8[D]") for ahead in (0, 1))
            one_day = np.timedelta64(1, "D")
            days = np.minimum(first + self.day * one_day, following) - one_day
            if self.on_weekdays:
                days = np.busday_offset(days, 0, "modifiedfollowing")
            ticks = days.astype(np.int64) * DAY + wall(origin)[0] % DAY
        return from_wall(ticks, origin.tz)

    def _slots(self) -> np.ndarray:
        return np.concatenate([np.arange(a, b + 1, self.step) for a, b in self.sessions])

    def _slot_numbers(self, ticks: np.ndarray) -> np.ndarray:
        slots, (weeks, within) = self._slots(), np.divmod(ticks - MONDAY + self.step // 2, WEEK)
        return weeks * len(slots) + np.searchsorted(slots, within, side="right") - 1

    def _slot_times(self, numbers: np.ndarray) -> np.ndarray:
        slots = self._slots()
        return MONDAY + numbers // len(slots) * WEEK + slots[numbers % len(slots)]

    def _lay_out_sessions(self, times: pd.Index) -> tuple[pd.Index, np.ndarray]:
        ticks = wall(times)
        numbers = self._slot_numbers(ticks)
        advance = np.diff(numbers)
        if len(advance) > 10 and (advance == 0).mean() > 0.2:
            raise WhmError(f"it has rows between the others', which run {self.description}")
        # A holiday or an early close ends with an opening, which daylight saving may move an hour.
        opening = np.min(self._slots() % DAY) + max(HOUR, self.step // 2)
        reopens = (np.diff(ticks // DAY) > 0) & (ticks[1:] % DAY <= opening)
        closure = reopens & (np.diff(ticks) <= LONGEST_CLOSURE)
        strides = np.where(closure, 1, np.maximum(advance, 1))
        rows = np.concatenate([[0], np.cumsum(strides)])
        self._check_spread(times, rows, advance)
        if rows[-1] + 1 == len(times):
            return times, rows
        every = np.repeat(numbers - rows, np.append(strides, 1)) + np.arange(rows[-1] + 1)
        return _keeping(from_wall(self._slot_times(every), times.tz), times, rows), rows


def _keeping(grid: pd.Index, times: pd.Index, rows: np.ndarray) -> pd.Index:
    """The grid, with the user's own stamp on each row that has one."""
    order = np.arange(len(grid))
    order[rows] = len(grid) + np.arange(len(rows))
    return grid.append(times)[order]
