"""Finding a table's times, in one column or spread over several."""

import numpy as np
import pandas as pd
import pyarrow as pa

from whm_core.errors import WhmError
from whm_tools.reading.cells import (
    ID_NAME,
    STEP_NAMES,
    TIME_NAMES,
    key,
    row_in_words,
    text,
    texts,
)
from whm_tools.reading.dates import read_dates, times_of_day
from whm_tools.reading.options import Findings, listed
from whm_tools.reading.load import UNNAMED
from whm_tools.reading.numbers import numbers_in
from whm_tools.reading.options import ReadOptions
from whm_tools.reading.serials import as_steps, from_numbers

_PARTS = {
    "year": ("year", "yr", "yyyy", "jahr"),
    "quarter": ("quarter", "qtr"),
    "month": ("month", "mo", "monat"),
    "week": ("week", "weekofyear"),
    "day": ("day", "dy", "tag"),
    "hour": ("hour", "hr", "hourending", "stunde"),
    "minute": ("minute",),
}
_HIGHEST = dict(zip(_PARTS, (2100, 4, 12, 53, 31, 24, 59), strict=True))
# Each with the highest value that such a column holds.
CALENDAR_NAMES = {name: _HIGHEST[part] for part in _PARTS for name in _PARTS[part]}
CALENDAR_NAMES |= {"weekday": 7, "dayofweek": 7, "dayofyear": 366}


def find_times(
    table: pd.DataFrame,
    kinds: dict[str, str],
    options: ReadOptions,
    usual: tuple[str, ...],
    found: Findings,
) -> tuple[pd.Index | None, list[str]]:
    """Each row's date or step number, missing where it has none, and the columns they came from."""
    parts = {part: name for name in kinds for part in _PARTS if key(name) in _PARTS[part]}
    in_parts = "year" in parts and bool(parts.keys() & {"quarter", "month", "week"})
    name = options.time_col or next((name for name in usual if name in kinds), None)
    name = name or _time_column(table, kinds, in_parts, bool(options.id_col))
    if in_parts and (name is None or (name in parts.values() and kinds[name] != "date")):
        used = [parts[part] for part in _PARTS if part in parts and part not in ("hour", "minute")]
        times = _from_parts(table, parts, found)
    elif name is None:
        return None, []
    else:
        used, times = [name], _from_column(table[name], kinds[name], options.dayfirst, found)
    if times.isna().all():
        raise WhmError(
            f"{row_in_words(table[used].iloc[0])[:40]!r} in {listed(used)} is no date that can be "
            "read. Write dates as 2024-01-31, or set time_col, dayfirst or sep."
        )
    if not isinstance(times, pd.DatetimeIndex):
        return times, used
    days = times if times.unit == "us" else times.as_unit("us")
    return _with_hours(days, table, kinds, parts, used, certain=len(usual) > len(used))


def _from_column(column: pd.Series, kind: str, dayfirst: bool | None, found: Findings) -> pd.Index:
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(column)
    if isinstance(column.dtype, pd.PeriodDtype):
        return pd.PeriodIndex(column).to_timestamp()
    if kind == "time":
        return as_steps(times_of_day(texts(column)) / np.timedelta64(1, "s"), column.name, found)
    if kind == "number":
        return from_numbers(numbers_in(column), column.name, found)
    return read_dates(texts(column), dayfirst, found)


def _time_column(
    table: pd.DataFrame, kinds: dict[str, str], in_parts: bool, may_be_long: bool
) -> str | None:
    by_key = {key(name): name for name in reversed(kinds) if kinds[name] != "blank"}
    named = [by_key[word] for word in TIME_NAMES if word in by_key]
    dated = [name for name in kinds if kinds[name] == "date"]
    if "ds" in by_key:
        return by_key["ds"]
    if dated:
        if len(dated) == 1:
            return dated[0]
        variety = {name: table[name].nunique() for name in dated}
        return max(dated, key=lambda name: (variety[name] > 1, name in named, variety[name]))
    if in_parts:
        return None
    for name in named:
        if key(name) not in ("time", "period") or (kinds[name] == "time" and table[name].is_unique):
            return name
    may_be_long = may_be_long or any(
        kinds[name] == "text" or ID_NAME.fullmatch(name) for name in kinds
    )
    for name in kinds:  # these words also name readings: T, a lap's time, the hour of the day
        says_time = key(name) in (*TIME_NAMES, *STEP_NAMES) or any(
            word in key(name) for word in ("date", "time", "epoch")
        )
        first_unnamed = name == table.columns[0] and len(kinds) > 1 and UNNAMED.fullmatch(name)
        candidate = kinds[name] == "number" and (says_time or first_unnamed)
        cyclic = key(name) in CALENDAR_NAMES.keys() - {"year"} and not may_be_long
        if candidate and _runs_like_time(numbers_in(table[name]), cyclic):
            return name
    return None


def _runs_like_time(numbers: np.ndarray, cyclic: bool) -> bool:
    """Evenly spaced, and either in order or each used about as often as the next."""
    numbers = numbers[~np.isnan(numbers)]
    distinct, counts = np.unique(numbers, return_counts=True)
    if len(distinct) < 2:
        return False
    gaps = np.diff(distinct)
    even = np.isclose(gaps, np.median(gaps), rtol=0.1).mean() > 0.6
    if cyclic and counts.max() > 1:
        return False
    in_order = np.isclose(np.abs(np.diff(numbers)), np.median(gaps), rtol=0.1).mean() > 0.6
    return bool(even and (in_order or (counts == counts.max()).mean() > 0.8))


def _from_parts(table: pd.DataFrame, parts: dict[str, str], found: Findings) -> pd.DatetimeIndex:
    def spelt(part: str) -> pd.Series:
        return table[parts[part]].astype(object).map(text).astype(object).str.removesuffix(".0")

    years = spelt("year")
    if not years[years != ""].duplicated().any():  # written once, above its months
        years = years.where(years != "").ffill().fillna("")
    if "month" in parts:
        words = years + "-" + spelt("month") + ("-" + spelt("day") if "day" in parts else "")
    else:
        part = "week" if "week" in parts else "quarter"
        words = years + part[0] + spelt(part).str.lstrip("QqWw")
    return read_dates(pa.array(words, pa.string()), None, found)


def _with_hours(
    days: pd.DatetimeIndex,
    table: pd.DataFrame,
    kinds: dict[str, str],
    parts: dict[str, str],
    used: list[str],
    *,
    certain: bool,
) -> tuple[pd.Index, list[str]]:
    """Days that repeat take their time of day from another column, if there is one."""
    clock = [name for name in kinds if kinds[name] == "time"][:1]
    counted = [parts[part] for part in ("hour", "minute") if part in parts and "hour" in parts]
    dated = days.dropna() if clock or counted else days[:0]
    if dated.empty or (dated.is_unique and not certain) or not dated.is_normalized:
        return days, used
    if clock:
        added = times_of_day(texts(table[clock[0]]))
    else:
        sizes = zip(counted, (60, 1), strict=False)
        minutes = sum(numbers_in(table[name]) * size for name, size in sizes)
        added = pd.to_timedelta(minutes, unit="m").as_unit("us")
    times = days + added
    # The time of each day's peak, say, is another on most days, and tells no rows apart.
    recurs = 2 * times.nunique() > dated.nunique() * len(pd.unique(added))
    if certain or recurs or key((clock or counted)[0]) in ("time", "hour"):
        return times, used + (clock or counted)
    return days, used
