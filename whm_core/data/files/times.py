"""Finding a table's times, in one column or spread over several."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from whm_core.data.files.cells import (
    DATE_NAMES,
    ID_NAME,
    STEP_NAMES,
    TIME_NAMES,
    key,
    row_in_words,
    text,
    texts,
)
from whm_core.data.files.dates import read_dates, times_of_day
from whm_core.data.files.findings import Findings, listed
from whm_core.data.files.load import UNNAMED
from whm_core.data.files.numbers import floats_of
from whm_core.data.files.options import ReadOptions
from whm_core.errors import WhmError

_PARTS = {
    "year": ("year", "yr", "yyyy", "jahr"),
    "quarter": ("quarter", "qtr"),
    "month": ("month", "mo", "monat"),
    "week": ("week", "weekofyear"),
    "day": ("day", "dy", "tag"),
    "hour": ("hour", "hr", "hourending", "stunde"),
    "minute": ("minute",),
}
CALENDAR_NAMES = {"weekday", "dayofweek", "dayofyear"}.union(*_PARTS.values())
_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def find_times(
    table: pd.DataFrame, kinds: dict[str, str], options: ReadOptions, found: Findings
) -> tuple[pd.Index | None, list[str]]:
    """Each row's date or step number, missing where it has none, and the columns they came from."""
    parts = {part: name for name in kinds for part in _PARTS if key(name) in _PARTS[part]}
    in_parts = "year" in parts and bool(parts.keys() & {"quarter", "month", "week"})
    name = options.time_col or _time_column(table, kinds, in_parts, bool(options.id_col))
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
    return _with_hours(
        times if times.unit == "us" else times.as_unit("us"), table, kinds, parts, used
    )


def _from_column(column: pd.Series, kind: str, dayfirst: bool | None, found: Findings) -> pd.Index:
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(column)
    if isinstance(column.dtype, pd.PeriodDtype):
        return pd.PeriodIndex(column).to_timestamp()
    if kind == "time":
        return _steps(times_of_day(texts(column)) / np.timedelta64(1, "s"), column.name, found)
    if kind == "number":
        return _from_numbers(numbers_in(column), column.name, found)
    return read_dates(texts(column), dayfirst, found)


def numbers_in(column: pd.Series) -> np.ndarray:
    """Plain numbers that 64 bits can count to, and NaN for anything else."""
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy()
    if column.dtype.kind in "iuf":
        numbers = floats_of(column)
    else:
        cells = pc.replace_substring(pc.utf8_trim_whitespace(texts(column)), ",", ".")
        plain = pc.match_substring_regex(cells, r"^-?\d+(\.\d*)?([eE][-+]?\d+)?$")
        numbers = pc.if_else(plain, cells, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.abs(numbers) < 4e18, numbers, np.nan)


def counts_rows(table: pd.DataFrame, name: str) -> bool:
    """Whether this column is an index that pandas, R or a database saved."""
    unnamed = UNNAMED.fullmatch(name)
    if not unnamed and key(name) not in ("", "index", "level0", "id", "row", "no", "nr"):
        return False
    numbers = pd.Series(numbers_in(table[name])).dropna()
    if len(numbers) < 3 or (numbers % 1).any() or table.shape[1] == 1:
        return False
    headless = unnamed and UNNAMED.fullmatch(table.columns[-1])
    return (numbers.diff() == 1).mean() > 0.9 or (numbers.is_unique and not headless)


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
        cyclic = key(name) in CALENDAR_NAMES - {"year"} and not may_be_long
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


def _from_numbers(numbers: np.ndarray, name: str, found: Findings) -> pd.Index:
    """Numbers are steps, unless both their size and their column's name say that they are dates."""
    present = numbers[np.isfinite(numbers)]
    if not len(present):
        return pd.Index(numbers)
    low, high, whole = present.min(), present.max(), not (present % 1).any()
    if low >= 1 and high < 13 and (present % 1 >= 0.18).all() and (present % 1 < 0.21).all():
        return _from_numbers(
            np.rint(numbers % 1 * 1e4) * 100 + numbers // 1, name, found
        )  # 01.2024
    if low >= 1800 and high < 2100 and (present % 1 > 0.005).all() and (present % 1 < 0.125).all():
        return _from_numbers(np.rint(numbers * 100), name, found)  # 2024.01
    digits = len(f"{low:.0f}")
    if whole and digits in _COMPACT and 1800 <= low / 10 ** (digits - 4) < 2100:
        codes, distinct = pd.factorize(numbers, use_na_sentinel=False)
        spelt = [f"{number:.0f}" for number in distinct]
        dates = pd.to_datetime(spelt, format=_COMPACT[digits], errors="coerce")
        if dates.notna().mean() > 0.9 or dates.isna().sum() == np.isnan(distinct).sum():
            return dates[codes]
    for unit, size in {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}.items():
        if low >= 3e8 * size and high < 4e9 * size:
            found.notes.append(f"Read column {name!r} as Unix time, in UTC.")
            micros = np.rint(numbers / size * 1e6) if unit != "ns" else np.rint(numbers / 1e3)
            return pd.to_datetime(micros, unit="us", utc=True)
    says_date = any(word in key(name) for word in (*DATE_NAMES, "month"))
    if low >= 10_000 and high < 80_000 and (says_date or not whole):
        found.notes.append(f"Read column {name!r} as a spreadsheet's dates, counted from 1900.")
        seconds = pd.to_timedelta(np.rint(numbers * 86400), unit="s")
        rounded = seconds.round("min")  # a few decimals of a day are seconds out
        blurred = np.nanmax(np.abs((seconds - rounded).total_seconds())) <= 5
        return pd.Timestamp("1899-12-30") + (rounded if blurred else seconds)
    return _steps(numbers, name, found)


def _steps(numbers: np.ndarray, name: str, found: Findings) -> pd.Index:
    distinct = np.unique(numbers[np.isfinite(numbers)])
    if len(distinct) < 2 or not (distinct % 1).any():
        return pd.Index(numbers)
    gaps = np.diff(distinct)
    strides = np.rint(gaps / np.median(gaps))
    if (np.abs(gaps / np.median(gaps) - strides) > 0.25).any() or not strides.all():
        raise WhmError(
            f"The times in column {name!r} are unevenly spaced. Resample, or set time_col."
        )
    found.notes.append(
        f"Counted column {name!r} in steps of {np.median(gaps):.4g} from {distinct[0]:g}."
    )
    return pd.Index(np.interp(numbers, distinct, np.append(0, np.cumsum(strides))))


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
) -> tuple[pd.Index, list[str]]:
    """Days that repeat take their time of day from another column, if there is one."""
    clock = [name for name in kinds if kinds[name] == "time"][:1]
    counted = [parts[part] for part in ("hour", "minute") if part in parts and "hour" in parts]
    dated = days.dropna() if clock or counted else days[:0]
    if dated.is_unique or not dated.is_normalized:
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
    if recurs or key((clock or counted)[0]) in ("time", "hour"):
        return times, used + (clock or counted)
    return days, used
