"""What is known of each row before its value is: its place in the cycle, its day, its events."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from whm_tools.forecasting.choices import Choices
from whm_tools.forecasting.known import Known
from whm_tools.forecasting.spans import instants, ticks
from whm_tools.reading.clock import DAY, MONDAY, WEEK, YEAR, Clock, months


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """A series' rows, and the horizon's rows after them."""

    times: pd.Index
    instant: np.ndarray  # the clock that all series share
    phase: np.ndarray  # the point of the shortest cycle: the hour, the weekday or the month
    phases: int
    slots: tuple[np.ndarray, ...]  # ever finer groups of rows that are expected to be alike
    day_off: np.ndarray  # 1 on a Saturday, 1.5 on a Sunday or holiday; 0 unless days have many rows
    season: np.ndarray | None  # the share of the year that has passed, where phase does not say
    last_year: np.ndarray | None  # the row 52 weeks earlier, or −1
    rows_a_day: int  # 0 where a row is longer than a day, or has no date
    holiday: np.ndarray
    events: dict[str, np.ndarray]  # the rows of each, holidays too
    has_events: bool  # whether any were asked for, though none may fall on these rows

    @property
    def eventful(self) -> np.ndarray:
        flags = np.zeros(len(self.times), bool)
        for rows in self.events.values():
            flags[rows] = True
        return flags


def make_timeline(times: pd.Index, clock: Clock, choices: Choices, known: Known) -> Timeline:
    times = times.append(clock.after(times[-1], choices.horizon))
    holiday, events = known.on(times, clock)
    rows, tick = np.arange(len(times)), ticks(times)
    phases, phase, rows_a_day = choices.cycle, rows % choices.cycle, 0
    slots = [rows % cycle for cycle in choices.cycles]
    day_off, season, last_year = np.zeros(len(times), np.float32), None, None
    if choices.by_calendar and clock.kind == "month":
        phase = months(times) % 12 // clock.step
        slots = [phase]
    elif choices.by_calendar and clock.step >= WEEK:
        phase = (tick % YEAR / YEAR * phases).astype(int)
    elif choices.by_calendar:
        weekday = (tick - MONDAY) % WEEK // DAY
        as_if = np.where(holiday, 6, weekday)  # a holiday is expected to be like a Sunday
        if clock.step >= DAY:
            phases, phase, slots, rows_a_day = 7, weekday, [as_if], 1
        else:
            phases = round(DAY / clock.step)
            past_step = (tick[0] + clock.step // 2) % clock.step - clock.step // 2
            phase = np.rint((tick - past_step) % DAY / clock.step).astype(int) % phases
            kind = np.maximum(as_if - 4, 0)
            slots = [phase, phase + phases * kind, phase + phases * as_if]
            day_off = np.array([0, 1, 1.5], np.float32)[kind]
            rows_a_day = min(phases, choices.cycle)
        season = tick % YEAR / YEAR
        last_year = np.searchsorted(np.maximum.accumulate(tick), tick - 52 * WEEK, "right") - 1
    return Timeline(
        times=times,
        instant=instants(times),
        phase=phase,
        phases=phases,
        slots=tuple(slots),
        day_off=day_off,
        season=season,
        last_year=last_year,
        rows_a_day=rows_a_day,
        holiday=holiday,
        events=events,
        has_events=bool(known.country or known.events),
    )
