"""Finding and reading a table's times: dates, periods or step numbers, in one column or several."""

import calendar
import re
from contextlib import suppress
from datetime import timedelta, timezone
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from whm_core.errors import WhmError, option
from whm_tools.reading import cells
from whm_tools.reading.cells import ID_NAME, MONTHS, Kinds, key, numbers_in, text, texts
from whm_tools.reading.clock import SECOND, ZONES, weekday
from whm_tools.reading.options import Findings, ReadOptions, any_of, listed

_NAMES = "year yr yyyy jahr, quarter qtr, month mo monat, week weekofyear wk kw, day dy tag"
_NAMES += ", hour hr hourending stunde, minute"
_PART_OF = {name: names.split()[0] for names in _NAMES.split(",") for name in names.split()}
_HIGHEST = {"year": 2100, "quarter": 4, "month": 12, "week": 53, "day": 31, "hour": 24}
CALENDAR_NAMES = {name: _HIGHEST.get(part, 59) for name, part in _PART_OF.items()}
CALENDAR_NAMES |= {"weekday": 7, "dayofweek": 7, "dayofyear": 366}
_STAMP = (
    r"^\s*(?P<day>.*?)(?:[\sT,_]+(?P<time>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s*[AaPp]\.?[Mm]\.?)?"
    r"|\d\d? ?[AaPp][Mm])\s*(?P<zone>Z|(?:UTC|GMT)? ?[-+][01]\d(?::?\d\d)?|[A-Z]{3,4})?)?\s*$"
)
_SPAN = r"^(.{8,}?)(?: (?:-|–|to) .*\d.*|/\d{4}-\d\d-\d\d)$"  # which is known by its start
_RESPELT = {
    r"^(\d{8})[ T](\d\d)(\d\d)(\d\d)": r"\1 \2:\3:\4",
    r"^(\d{8})[ T](\d\d)(\d\d)": r"\1 \2:\3",
    r"^(\d{4}-?\d\d-?\d\d)[ T](\d\d)(Z?)$": r"\1 \2:00\3",
    _SPAN: r"\1",
    r"^(.* \d\d?) (\d\d:\d\d:\d\d(?: [A-Z]{3,4})?) (\d{4})$": r"\1 \3 \2",  # the year last
}
_ORDERS = {"dmy": ["%d %m %Y", "%d %m %y", "%d %b %y"], "mdy": ["%m %d %Y", "%m %d %y", "%d %b %y"]}
_ORDERS |= {"ymd": ["%y %m %d", "%y %b %d"]}
_FORMATS = "%Y %m %d,%d %b %Y,%b %d %Y,%Y %b %d,%b %d %y,%b %Y,%Y %b,%b %y,%Y %m,%m %Y".split(",")  # noqa: SIM905
_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# The weekday that starts a week, and a day of January in the first: ISO's, the CDC's, and others'.
_WEEKS = ((0, 4), (6, 4), (6, 7), (0, 7), (6, 1), (0, 1))
_WEEK_NAMED = r"^(?=.*(?:week|wk)).*(?:(end)|start|begin|comm)|^w/(?:(e)|c)"
_SAYS_TIME = "date|time|epoch|period|year(week|month)|fiscalyear"
_YEAR = r"(?<!\d)(19|20)\d\d(?!\d)|(fy\W?|')\d\d"
_SOON = np.datetime64("today") + 3 * 365  # readings dated later than this are unlikely
_IN_A_YEAR = {"h": 2, "s": 2, "q": 4, "m": 12, "p": 12, "w": 52}
FISCAL = r"^(?=.*fy\W?(\d{4}|\d\d))(?:(?=.*?([qhmpw])\W?(\d\d?)(?!\d)).*|fy[\d\W]*$)"
_FISCAL_PARTS = ("fy|(fiscal)?year", "(fiscal)?(quarter|qtr|period|week)|fiscalmonth")
_NUMBERED = r"^(?:week|wk|day|month|period|step|[dwmpt])[\W_]?(\d{1,9})$"


def find_times(
    table: pd.DataFrame, kinds: Kinds, options: ReadOptions, found: Findings
) -> tuple[pd.Index | None, list[str]]:
    """Each row's date or step number, missing where it has none, and the columns they came from."""
    usual = [name for name in found.conventions.times if name in kinds]
    bare = {n: re.sub("^(iso|epi|mmwr|calendar)|(no|num|number)$", "", key(n)) for n in kinds}
    parts = {_PART_OF[bare[name]]: name for name in kinds if bare[name] in _PART_OF}
    in_parts = "year" in parts and bool(parts.keys() & {"quarter", "month", "week"})
    name = options.time_col or next(iter(usual), None)
    name = name or _time_column(table, kinds, in_parts, bool(options.id_col))
    fiscal = [next((n for n in kinds if re.fullmatch(p, key(n))), "") for p in _FISCAL_PARTS]
    if all(fiscal) and not (in_parts or options.time_col or "date" in kinds.values()):
        year, part = (table[n].map(text).astype(str).str.extract(r"(\d+)")[0] for n in fiscal)
        labels = "FY" + year + key(fiscal[1]).removeprefix("fiscal")[0] + part
        used, times = fiscal, _from_column(labels.rename(fiscal[0]), "text", None, found)
    elif in_parts and (name is None or (name in parts.values() and kinds[name] != "date")):
        used = [parts[part] for part in list(_HIGHEST)[:5] if part in parts]
        times = _from_parts(table, parts, found)
    elif name is None:
        return None, []
    else:
        used, times = [name], _from_column(table[name], kinds[name], options.dayfirst, found)
    if times.isna().all():
        raise WhmError(
            f"{cells.in_words(table[used].iloc[0])[:40]!r} in {listed(used)} is no date that can "
            f"be read. Write dates as 2024-01-31, or set {any_of('time_col', 'dayfirst', 'sep')}. "
            "If the rows are oldest first, you can leave the column out."
        )
    if not isinstance(times, pd.DatetimeIndex):
        return times, used
    times = times if times.unit == "us" else times.as_unit("us")
    if says := re.search(_WEEK_NAMED, used[0].lower()):
        found.conventions.week_label = "last" if any(says.groups()) else "first"
    times, hours = _with_hours(times, table, kinds, parts, len(usual) > len(used))
    return _without_drift(times), used + hours


def _time_column(table: pd.DataFrame, kinds: Kinds, in_parts: bool, has_ids: bool) -> str | None:
    by_key = {key(name): name for name in reversed(kinds) if kinds[name] != "blank"}
    named = [by_key[word] for word in cells.TIME_NAMES if word in by_key]
    dated = [name for name in kinds if kinds[name] == "date"]
    if "ds" in by_key or len(dated) == 1:
        return by_key.get("ds") or dated[0]
    if dated or in_parts:
        variety = {name: table[name].nunique() for name in dated}
        return max(dated, key=lambda n: (variety[n] > 1, n in named, variety[n]), default=None)
    for name in named:
        if key(name) not in ("time", "period") or (kinds[name] == "time" and table[name].is_unique):
            return name
    may_be_long = has_ids or any(kinds[name] == "text" or ID_NAME.fullmatch(name) for name in kinds)
    labels = counts = None
    for name in kinds:  # these words also name readings: T, a lap's time, the hour of the day
        says_time = key(name) in cells.STEP_NAMES or bool(re.search(_SAYS_TIME, key(name)))
        if kinds[name] == "text" and not labels and _labels_periods(table[name], says_time):
            labels = name
        first_unnamed = name == table.columns[0] and len(kinds) > 1 and cells.UNNAMED.match(name)
        if kinds[name] == "number" and not counts and (says_time or first_unnamed):
            cyclic = key(name) in CALENDAR_NAMES.keys() - {"year"} and not may_be_long
            counts = name if _runs_like_time(numbers_in(table[name]), cyclic) else None
    return (labels or counts) if cells.UNNAMED.match(counts or "") else (counts or labels)


def _labels_periods(column: pd.Series, says_time: bool) -> bool:
    """Whether text that is no date names periods, which can be counted or may not be in order."""
    words = [word.lower() for word in map(text, column.unique()[:2000]) if word]
    if len(words) < 3 or ID_NAME.fullmatch(str(column.name)):
        return False
    if np.mean([bool(re.match(f"{FISCAL}|{_NUMBERED}", word)) for word in words]) > 0.8:
        return says_time or not re.fullmatch(r"\w\W?\d+", words[0])  # p1 and p2 may be products
    years = [year[0] for word in words if (year := re.search(_YEAR, word))]
    if len(years) > 0.8 * len(words) and len(set(years)) > 1:
        return years != sorted(years)
    spelt = [str(MONTHS.get(word.rstrip("."), word)) for word in words]
    numbers = [list(map(int, re.findall(r"\d{1,9}", word))) for word in spelt]
    return sum(a > b for a, b in pairwise(numbers)) > (0.35 if says_time else 0.6) * len(words)


def _runs_like_time(numbers: np.ndarray, cyclic: bool) -> bool:
    """Evenly spaced, and either in order or each used about as often as the next."""
    distinct, counts = np.unique(numbers := numbers[~np.isnan(numbers)], return_counts=True)
    if len(distinct) < 2 or (cyclic and counts.max() > 1):
        return False
    gaps = np.diff(distinct)
    even, in_order = (np.isclose(g, np.median(gaps), 0.1) for g in (gaps, abs(np.diff(numbers))))
    return even.mean() > 0.6 and (in_order.mean() > 0.6 or (counts == counts.max()).mean() > 0.8)


def _from_column(column: pd.Series, kind: str, dayfirst: bool | None, found: Findings) -> pd.Index:
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(column)
    if isinstance(column.dtype, pd.PeriodDtype):
        found.conventions.week_label = "first" if "W" in column.dtype.name else None
        return pd.PeriodIndex(column).to_timestamp()
    if column.dtype == "category" or (kind == "text" and not column.is_unique):
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        distinct = pd.Series(distinct.tolist(), name=column.name)
        return _from_column(distinct, kind, dayfirst, found)[codes]
    if kind == "time":
        return _as_steps(_times_of_day(texts(column)) / np.timedelta64(1, "s"), column.name, found)
    if kind == "number":
        return _from_numbers(numbers_in(column), column.name, found)
    if kind == "text" and (steps := _steps_of([*map(text, column)], found)).notna().any():
        found.notes.append(f"Counted the periods in column {column.name!r} as step numbers.")
        return steps
    return read_dates(texts(column), dayfirst, found)


def _steps_of(labels: list[str], found: Findings) -> pd.Index:
    """A fiscal year may begin in any month, so its periods have an order but no dates."""
    words, usual = pd.Series(labels, dtype=object).str.lower(), found.conventions
    year, unit, part = (some for _, some in words.str.extract(FISCAL).items())
    if year.isna().all():
        return pd.Index(words.str.extract(_NUMBERED)[0].astype(float))
    year, part = year.astype(float), part.astype(float).fillna(1)
    usual.periods = usual.periods or int(max([part.max(), *unit.map(_IN_A_YEAR).dropna()]))
    return pd.Index(year.where(year > 99, (year + 40) % 100 + 1960) * usual.periods + part - 1)


def _from_parts(table: pd.DataFrame, parts: dict[str, str], found: Findings) -> pd.DatetimeIndex:
    def spelt(part: str) -> pd.Series:
        return table[parts[part]].astype(object).map(text).astype(object).str.removesuffix(".0")

    years = spelt("year")
    if not years[years != ""].duplicated().any():  # written once, above its months
        years = years.where(years != "").ffill().fillna("")
    if "month" in parts and ("day" in parts or "week" not in parts):
        words = years + "-" + spelt("month") + ("-" + spelt("day") if "day" in parts else "")
    else:
        part = "week" if "week" in parts else "quarter"
        words = years + part[0] + spelt(part).str.lstrip("QqWwek ")
    return read_dates(pa.array(words, pa.string()), None, found)


def _with_hours(
    days: pd.Index, table: pd.DataFrame, kinds: Kinds, parts: dict[str, str], sure: bool
) -> tuple[pd.Index, list[str]]:
    """Days that repeat take their time of day from other columns, if there are some."""
    clock = [name for name in kinds if kinds[name] == "time"][:1]
    used = clock or [parts[part] for part in ("hour", "minute") if {part, "hour"} <= parts.keys()]
    if not used or ((dated := days.dropna()).is_unique and not sure) or not dated.is_normalized:
        return days, []
    if clock:
        added = _times_of_day(texts(table[clock[0]]))
    else:
        minutes = sum(numbers_in(table[name]) * n for name, n in zip(used, (60, 1), strict=False))
        added = pd.to_timedelta(minutes, unit="m").as_unit("us")
    # The time of each day's peak, say, is another on most days, and tells no rows apart.
    recurs = 2 * (days + added).nunique() > dated.nunique() * len(pd.unique(added))
    belongs = sure or recurs or key(used[0]) in ("time", "hour")
    return (days + added, used) if belongs else (days, [])


def _without_drift(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Times that a spreadsheet has added up in fractions of a day are milliseconds out."""
    if not (times[-1000:].dropna().asi8 % SECOND).any():
        return times
    drift = np.where(times.isna(), 0, (times.asi8 + 30 * SECOND) % (60 * SECOND) - 30 * SECOND)
    rounded = times - drift.astype("m8[us]")
    return rounded if np.abs(drift).max() < SECOND / 10 and rounded.nunique() > 1 else times


def _from_numbers(numbers: np.ndarray, name: str, found: Findings) -> pd.Index:
    """Numbers are steps, unless their size and form say that they are dates."""
    if not len(present := numbers[np.isfinite(numbers)]):
        return pd.Index(numbers)
    low, high, fraction = present.min(), present.max(), present % 1
    if low >= 1 and high < 13 and fraction.min() >= 0.18 and fraction.max() < 0.21:  # 01.2024
        return _from_numbers(np.rint(numbers % 1 * 1e4) * 100 + numbers // 1, name, found)
    if low >= 1800 and high < 2100 and fraction.min() > 0.005 and fraction.max() < 0.125:  # 2024.01
        return _from_numbers(np.rint(numbers * 100), name, found)
    digits = len(f"{low:.0f}")
    if not fraction.any() and digits in _COMPACT and 1800 <= low / 10 ** (digits - 4) < 2100:
        codes, distinct = pd.factorize(numbers, use_na_sentinel=False)
        spelt = [f"{number:.0f}" for number in distinct]
        if digits == 6 and re.search("week|wk", key(name)) and (present % 100).max() <= 53:
            return pd.DatetimeIndex(_weeks(np.divmod(distinct, 100), found))[codes]
        dates = pd.to_datetime(spelt, format=_COMPACT[digits], errors="coerce")
        if dates.notna().mean() > 0.9 or dates.isna().sum() == np.isnan(distinct).sum():
            return dates[codes]
    for size in (1, 1e3, 1e6, 1e9):
        if low >= 3e8 * size and high < 4e9 * size:
            found.notes.append(f"Read column {name!r} as Unix time, in UTC.")
            return pd.to_datetime(np.rint(numbers * (1e6 / size)), unit="us", utc=True)
    # Hours are endless fractions of a day, which a stopwatch's seconds are not.
    endless = not np.allclose(present, present.round(3), rtol=0, atol=1e-6)
    if 10_000 <= low <= high < 80_000 and (endless or re.search("dat[eua]|fecha|month", key(name))):
        found.notes.append(f"Read column {name!r} as a spreadsheet's dates, counted from 1900.")
        seconds = pd.to_timedelta(np.rint(numbers * 86400), unit="s")
        rounded = seconds.round("min")  # a few decimals of a day are seconds out
        blurred = np.nanmax(np.abs((seconds - rounded).total_seconds())) <= 5
        return pd.Timestamp("1899-12-30") + (rounded if blurred else seconds)
    if 30_000 <= low <= high < 50_000:
        found.notes.append(f"Took {name!r} as steps. If it is a spreadsheet's dates, call it date.")
    return _as_steps(numbers, name, found)


def _as_steps(numbers: np.ndarray, name: str, found: Findings) -> pd.Index:
    if not np.nansum(numbers % 1) or len(distinct := np.unique(numbers[np.isfinite(numbers)])) < 2:
        return pd.Index(numbers)
    step = np.median(np.diff(distinct))
    strides = np.rint(np.diff(distinct) / step)
    if (np.abs(np.diff(distinct) / step - strides) > 0.25).any() or not strides.all():
        raise WhmError(f"The times in {name!r} are uneven. Resample, or set {option('time_col')}.")
    found.notes.append(f"Counted column {name!r} in steps of {step:.4g} from {distinct[0]:g}.")
    return pd.Index(np.interp(numbers, distinct, np.append(0, np.cumsum(strides))))


def read_dates(words: pa.Array, dayfirst: bool | None, found: Findings) -> pd.DatetimeIndex:
    """NaT where a cell is no date. Each distinct day and time of day is read once."""
    with suppress(pa.ArrowInvalid):
        words[:100].cast(pa.timestamp("us"))  # a cast that fails is slow, so let it fail early
        foot = words[-100:].fill_null("").to_pylist()
        undated = next((n for n, word in enumerate(foot[::-1]) if re.search(r"\d", word[:1])), 0)
        if not any(cells.kind_of_cell(word) == "date" for word in foot[len(foot) - undated :]):
            times = words[: len(words) - undated].cast(pa.timestamp("us"))
            times = pa.chunked_array([times, pa.nulls(undated, times.type)])
            return pd.DatetimeIndex(times.to_numpy(), copy=False)
    stamps, rows = _distinct(words)
    if re.match(_SPAN, stamps[0].as_py()) and ":" not in stamps[0].as_py():
        found.conventions.week_label = "first"
    for spelling, usual in _RESPELT.items():
        if pc.match_substring_regex(stamps[:100], spelling).true_count:
            stamps = pc.replace_substring_regex(stamps, spelling, usual)
    parts = pc.extract_regex(stamps, _STAMP)
    (days, day_of), (zones, zone_of) = (_distinct(pc.struct_field(parts, at)) for at in (0, 2))
    times = _days([text(day).lower() for day in days.to_pylist()], dayfirst, found)[day_of]
    times = pd.DatetimeIndex(times + _times_of_day(pc.struct_field(parts, 1), blank=0))
    return _with_offsets(times, np.array([*map(_offset, zones.to_pylist())])[zone_of], found)[rows]


def _distinct(words: pa.Array) -> tuple[pa.Array, np.ndarray]:
    coded = words.fill_null("").dictionary_encode()
    return coded.dictionary, coded.indices.to_numpy()


def _times_of_day(words: pa.Array, blank: float = np.nan) -> np.ndarray:
    def seconds(word: str) -> float:
        pattern = r"(\d\d?)(?:[:.]([0-5]\d))?(?:[:.]([0-5]\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?"
        parts = re.fullmatch(pattern, word.lower().replace(",", ".").strip())
        if not parts or int(parts[1]) > 24:
            return np.nan if word else blank
        hour = int(parts[1]) % 12 + 12 * (parts[4] == "p") if parts[4] else int(parts[1])
        return 3600 * hour + 60 * int(parts[2] or 0) + float(parts[3] or 0)

    distinct, rows = _distinct(words)
    return np.rint(np.array([*map(seconds, distinct.to_pylist())]) * SECOND).astype("m8[us]")[rows]


def _offset(zone: str) -> float:
    """In minutes. Abbreviations such as CST name several zones, so their times stay local."""
    if parts := re.search(r"([-+])(\d\d):?(\d\d)?", zone):
        return int(f"{parts[1]}1") * (60 * int(parts[2]) + int(parts[3] or 0))
    return 0 if zone in ("Z", "UTC") else np.nan


def _with_offsets(local: pd.Index, minutes: np.ndarray, found: Findings) -> pd.DatetimeIndex:
    """Times written with offsets, in a zone that shows them as they were written."""
    dated = local.notna()
    if np.isnan(offsets := np.unique(minutes[dated])).all():
        return local
    for bare in local[dated & np.isnan(minutes)]:
        raise WhmError(f"Some times have an offset from UTC, and some, such as {bare}, have none.")
    if len(offsets) == 1:
        return local.tz_localize(timezone(timedelta(minutes=float(offsets[0]))))
    utc = (local - pd.to_timedelta(minutes, unit="m")).tz_localize("UTC")
    fitting = (z for z in ZONES if (utc.tz_convert(z).tz_localize(None) == local)[dated].all())
    zone = next(fitting, "UTC")
    found.notes.append(f"The offsets vary, so times are shown in {zone}. See {option('timezone')}.")
    return utc.tz_convert(zone)


def _days(words: list[str], dayfirst: bool | None, found: Findings) -> np.ndarray:
    """Of the orders that read the most days, the one that spaces them clearly most evenly."""
    if any(weeks := [re.fullmatch(r"(\d{4})\W?w(\d\d?)", word) for word in words]):
        return _weeks(np.array([w.groups() if w else [np.nan] * 2 for w in weeks], float).T, found)
    # Jan 24 is a month if Feb 24 follows it, and a day with no year if Jan 25 does.
    short = [parts for word in words if (parts := re.fullmatch(r"([^\W\d]+)\W+\d\d?", word))]
    if len(short) > 2 and short[0][1] == short[1][1] in MONTHS:
        raise WhmError(f"The date {short[0][0]!r} has no year, or one of two digits. Write it out.")
    spans = [re.fullmatch(r"\d\d(\d\d)[-/](\d\d)", word) for word in words if word[:1].isdecimal()]
    if len(spans) > 2 and all(span and (int(span[1]) + 1) % 100 == int(span[2]) for span in spans):
        found.notes.append("Dated each year such as 2023/24 by the January of 2023.")
        words = [f"{word[:4]} 1" for word in words]
    order = {None: found.conventions.order, True: "dmy", False: "mdy"}[dayfirst]
    if not order and any(re.fullmatch(r"\d\d?\. ?\d\d?\. ?\d{4}", word) for word in words):
        order = "mdy" if any(re.match(r"\d\d?\.(1[3-9]|[23]\d)\.", w) for w in words) else "dmy"
    spelt = np.array([_plainly(word) for word in words], object)
    plain = _parsed(spelt, _FORMATS, np.full(len(spelt), "NaT", "M8[us]"))
    read = {o: _parsed(spelt, _ORDERS[o], plain.copy()) for o in _ORDERS if order in (None, o)}
    fewest = min(np.isnat(days).sum() for days in read.values())
    read = {one: days for one, days in read.items() if np.isnat(days).sum() == fewest}
    gaps = {one: np.diff(np.unique(days[~np.isnat(days)])) for one, days in read.items()}
    uneven = {one: some.max() / some.min() if len(some) else 1 for one, some in gaps.items()}
    likely = [one for one in read if uneven[one] <= 3 * min(uneven.values())]
    if "ymd" in likely and "mdy" not in likely and (read[likely[0]] > _SOON).any():
        likely = ["ymd"]
    chosen = read[likely[0]]
    differ = {one: (chosen != days) & ~np.isnat(chosen) for one, days in read.items()}
    if "mdy" in likely and differ["mdy"].any():
        raise WhmError(
            f"The date {words[differ['mdy'].argmax()]!r} could have its day or its month first. "
            f"Set {option('dayfirst', True)} or {option('dayfirst', False)}."
        )
    if any(some.any() for some in differ.values()):
        day = chosen[at := np.flatnonzero(~np.isnat(chosen))[-1]].astype("M8[D]")
        found.notes.append(f"Read {words[at]!r} as {day}. If wrong, set {option('dayfirst')}.")
    if any(re.fullmatch(r"\d+ \d+ \d+", word) for word in spelt[np.isnat(plain)]):
        found.conventions.order = likely[0]
    return chosen


def _plainly(word: str) -> str:
    """A date's numbers and its month in English, between spaces, for pandas to read."""
    word = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", re.sub(r"^([1-4])q", r"q\1 ", word))
    word = re.sub(r"^([qh])([1-4])\W*(\d\d|\d{4})$", r"\3\1\2", word)
    if parts := re.fullmatch(r"(\d\d|\d{4})\W?([qhs])([1-4])", word):
        first = (int(parts[3]) - 1) * 12 // _IN_A_YEAR[parts[2]] + 1
        return f"{calendar.month_abbr[first]} {parts[1]}" if first <= 12 else ""
    pieces = re.findall(r"\d+|[^\W\d_]+", word)
    month = max((at for at, piece in enumerate(pieces) if piece in MONTHS), default=None)
    kept = [piece for at, piece in enumerate(pieces) if at == month or piece.isdecimal()]
    kept = [calendar.month_abbr[MONTHS[piece]] if piece in MONTHS else piece for piece in kept]
    others = {piece for piece in pieces if not piece.isdecimal()} - {"m", "年", "月"}
    return "" if "fy" in others or (others and month is None and len(kept) < 3) else " ".join(kept)


def _parsed(spelt: np.ndarray, formats: list[str], days: np.ndarray) -> np.ndarray:
    for spelling in formats:
        if (left := np.isnat(days) & (spelt != "")).any():
            read = pd.to_datetime(spelt[left], format=spelling, errors="coerce")
            if "%y" in spelling:  # pandas takes 55 for 2055
                read = read.where(read < _SOON + 7 * 365, read - pd.DateOffset(years=100))
            days[left] = read
    return days


def _weeks(numbers: Any, found: Findings) -> np.ndarray:
    """Each week's first day: by ISO's rule, unless another fits the years that have a week 53."""
    years, weeks = numbers
    valid = (weeks <= 54) & (years > 0)
    januaries = (years[valid] - 1970).astype(int).astype("M8[Y]").astype("M8[D]").astype(int)
    starts, faults, usual = [], [], found.conventions
    for first, day in _WEEKS:
        held = januaries + day - 1
        starts.append(held - (weekday(held) - first) % 7 + 7 * (weeks[valid].astype(int) - 1))
        gaps = np.diff(np.sort(starts[-1]))
        faults.append(((gaps == 0).sum(), (gaps > 7).any()))
    usual.weeks = faults.index(min(faults)) if usual.weeks is None else usual.weeks
    usual.week_label, days = "first", np.full(len(years), "NaT", "M8[us]")
    days[valid] = starts[usual.weeks].astype("M8[D]")
    return days
