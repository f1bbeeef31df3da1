"""Numbers, dates and days as a reader would write them."""

import math

import pandas as pd

from whm_tools.reading.clock import DAY, WEEK, Clock


def number(value: float, scale: float, *, signed: bool = False) -> str:
    """With as many decimals as matter in a series that varies by `scale`."""
    decimals = max(0, 2 - math.floor(math.log10(scale)))
    return f"{round(value, decimals) + 0:{'+' * signed},.{decimals}f}".replace("-", "−")


def when(time: pd.Timestamp | int, clock: Clock) -> str:
    if not isinstance(time, pd.Timestamp):
        return f"step {time}"
    if clock.kind == "month":
        return f"{time:%b %Y}"
    seconds = f":{time:%S}" if time.second else ""
    hour = f" {time:%H:%M}{seconds}" if clock.step < DAY else ""
    return f"{time:%a} {time.day} {time:%b %Y}{hour}"


def day_type(times: pd.Index, clock: Clock, events: list[str]) -> str:
    """The kind of time that these rows are: "Saturday", "weekday to Saturday" or "from March"."""
    if not isinstance(times, pd.DatetimeIndex):
        return ", ".join(events)
    if clock.kind == "month" or clock.step >= WEEK:
        kind = f"from {times[0].month_name()}"
    elif times[-1] - times[0] >= pd.Timedelta(days=6):
        kind = f"from a {times[0].day_name()}"
    else:
        ends = [times[0], times[-1]]
        like = clock.step < DAY  # where a day has many rows, Monday to Friday count as one kind
        days = ("weekday" if like and end.day_of_week < 5 else end.day_name() for end in ends)
        kind = " to ".join(dict.fromkeys(days))
    return f"{kind}, with {' and '.join(events)}" if events else kind


def rows_in_words(rows: int, clock: Clock) -> str:
    """A number of rows as a length of time: "24 hours", "5 trading days" or "12 months"."""
    count, unit = rows, "step"
    if clock.kind == "month":
        count, unit = rows * clock.step, "month"
    elif clock.kind == "trading" and clock.step == DAY:
        unit = "trading day"
    elif clock.kind in ("elapsed", "local"):
        length = rows * clock.step
        for name, size, least in (
            ("week", WEEK, 1 if clock.step >= WEEK else math.inf),
            ("day", DAY, 1 if clock.step >= DAY else 3),
            ("hour", DAY // 24, 1),
            ("minute", DAY // 1440, 1),
        ):
            if length % size == 0 and length >= least * size:
                count, unit = length // size, name
                break
    return f"{count:,} {unit}{'s' * (count != 1)}"
