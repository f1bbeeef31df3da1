"""Finding the clock that a set of times keeps."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from whm_core.errors import WhmError
from whm_tools.reading.clock import DAY, HOUR, MONDAY, MONTH, SECOND, WEEK, Clock, months, wall
from whm_tools.reading.markets import market_of

_SAMPLED_SERIES = 100
_ROUND_STEPS = np.outer([SECOND, 60 * SECOND, HOUR, DAY], [1, 2, 3, 4, 5, 6, 7, 10, 12, 15, 20, 30])
_MONTHS = {"m": 1, "month": 1, "q": 3, "quarter": 3, "y": 12, "a": 12, "year": 12, "annual": 12}
_FIXED = {"ms": 1000, "s": SECOND, "sec": SECOND, "second": SECOND, "h": HOUR, "hour": HOUR}
_FIXED |= {"d": DAY, "b": DAY, "day": DAY, "dai": DAY, "w": WEEK, "week": WEEK}
_FIXED |= dict.fromkeys(("t", "min", "minute"), 60 * SECOND)


def infer_clock(runs: list[pd.Index], freq: str | None = None) -> Clock:
    """The clock that most rows keep. A stated `freq` must agree with it."""
    dated = isinstance(runs[0], pd.DatetimeIndex)
    runs = [times for times in runs if len(times) > 1]
    runs = runs[:: len(runs) // _SAMPLED_SERIES + 1]
    if not runs:
        if dated and freq is None:
            raise WhmError("No series has more than one row. Check id_col and time_col.")
        return Clock() if freq is None else _stated(str(freq))
    seen = (
        _dated_clock(runs)
        if dated
        else Clock(step=int(np.quantile(_gaps(runs), 0.25, method="lower")))
    )
    if freq is None:
        return seen
    stated = _stated(str(freq))
    if stated.kind == "trading" and seen.kind != "trading":
        agrees = seen.step == DAY and all((times.day_of_week < 5).all() for times in runs)
    elif (stated.seconds, stated.step) == (seen.seconds, seen.step):
        every_day = stated.kind == "local" and seen.kind == "trading"
        return stated if every_day else seen
    else:  # sparse rows may hide a finer step
        fixed = dated and stated.kind in ("local", "elapsed") and stated.step < seen.step
        agrees = fixed and stated.step == _gaps([wall(times) for times in runs]).min()
    if not agrees:
        hint = " Minutes are written min." if re.fullmatch(r"\d*m", str(freq)) else ""
        raise WhmError(
            f"freq={freq!r} means rows {stated.description}, but they run {seen.description}. "
            f"Correct freq, or leave it out.{hint}"
        )
    return stated


def _stated(freq: str) -> Clock:
    """pandas' spellings, old and new, and plain words."""
    if parts := re.fullmatch(r"([1-9]\d*)? ?([A-Za-z]*?)(?:ly)?(?:-[A-Za-z]{3})?", freq):
        count, unit = int(parts[1] or 1), parts[2].lower()
        if not unit:
            return Clock(step=count)
        monthly = re.fullmatch(r"b?([mqya])([se]?)|(month|quarter|year|annual)s?", unit)
        if monthly and parts[2] != "ms":
            step = count * _MONTHS[monthly[1] or monthly[3]]
            return Clock("month", step, 1 if monthly[2] == "s" else 31)
        if unit == "b" and count == 1:
            return Clock("trading", DAY, sessions=((0, 4 * DAY),))
        if size := _FIXED.get(unit) or _FIXED.get(unit.removesuffix("s")):
            return Clock("elapsed" if size < DAY else "local", count * size)
    raise WhmError(f"freq={freq!r} is no spacing. Write it as 15min, h, D, B, W, MS, QS or YS.")


def _gaps(runs: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.diff(ticks) for ticks in runs])


def _commonest(values: np.ndarray) -> int:
    found, counts = np.unique(values, return_counts=True)
    return int(found[counts.argmax()])


def _dated_clock(runs: list[pd.Index]) -> Clock:
    walls = [wall(times) for times in runs]
    local, elapsed = _gaps(walls), _gaps([times.as_unit("us").asi8 for times in runs])
    short = np.quantile(elapsed, 0.25, method="lower")
    near = elapsed[(elapsed > 0.6 * short) & (elapsed < 1.6 * short)]
    step = int(np.quantile(near, 0.5, method="lower"))
    if step > 0.85 * MONTH:
        days = np.concatenate([times.day for times in runs])
        if np.ptp(days) == 0 or np.ptp(near) > HOUR or runs[0].is_month_end.all():
            return _monthly(runs, days)
    if (near == step).mean() < 0.7:  # stamps that waver
        nearest = _ROUND_STEPS.flat[np.abs(_ROUND_STEPS - near.mean()).argmin()]
        step = int(nearest if abs(nearest / near.mean() - 1) < 0.05 else near.mean())
    if DAY % step == 0 and step >= SECOND and (sessions := _sessions(walls, step)):
        open_days = np.unique(np.concatenate(walls) // DAY).astype("M8[D]")
        weekdays_only = sessions[-1][-1] < 5 * DAY
        market = market_of(open_days) if weekdays_only else None
        return Clock("trading", step, sessions=sessions, market=market)
    lead = (local == step).sum() - (elapsed == step).sum()
    return Clock("local" if lead > 0 or (lead == 0 and step > HOUR) else "elapsed", step)


def _monthly(runs: list[pd.Index], days: np.ndarray) -> Clock:
    step = max(int(np.quantile(_gaps([months(times) for times in runs]), 0.25, method="lower")), 1)
    left = np.concatenate([times.days_in_month for times in runs]) - days
    weekdays = all((times.day_of_week < 5).all() for times in runs)
    if np.ptp(days) == 0 and left.any():
        return Clock("month", step, int(days[0]))
    clock = Clock("month", step, 31 if (left <= 4).all() and not left.all() else _commonest(days))
    return replace(clock, on_weekdays=bool(weekdays and left.any()))


def _sessions(walls: list[np.ndarray], step: int) -> tuple[tuple[int, int], ...]:
    """The stretches of the week that have rows, if the rest is closed week after week."""
    ticks = np.concatenate(walls) - MONDAY
    phase, span, per_day = _commonest(ticks % step), np.ptp(ticks), DAY // step
    slots = (ticks - phase + step // 2) // step % (7 * per_day)
    counts = np.bincount(slots, minlength=7 * per_day).reshape(7, per_day)
    days, hours = (total > 0.2 * total.max() for total in (counts.sum(axis=1), counts.sum(axis=0)))
    if span < 2 * WEEK:  # too short to tell a closed day from an outage, but for a market's weekend
        days = np.arange(7) < (5 if not days[5:].any() and (step == DAY or not hours.all()) else 7)
        if span < (WEEK if step == DAY else 2 * DAY):
            return ()
    is_open = np.outer(days, hours)
    if span >= 8 * WEEK and step < DAY:  # long enough to show a short Friday
        is_open = counts > 0.2 * counts.max()
    edges = np.flatnonzero(np.diff(is_open.ravel(), prepend=False, append=False)).reshape(-1, 2)
    if is_open.mean() > 0.9 or len(edges) > 21:
        return ()
    return tuple((int(a * step + phase), int((b - 1) * step + phase)) for a, b in edges)
