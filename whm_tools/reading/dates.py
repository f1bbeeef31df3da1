"""Dates and times as people write them. Each distinct day and time of day is read once."""

import re
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from whm_core.errors import WhmError
from whm_tools.reading.cells import MONTHS, text
from whm_tools.reading.options import Findings
from whm_tools.reading.zones import with_offsets

_STAMP = (
    r"^\s*(?P<day>.*?)(?:[\sT,_]+(?P<time>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s*[AaPp]\.?[Mm]\.?)?"
    r"|\d\d? ?[AaPp][Mm])\s*(?P<zone>Z|(?:UTC|GMT)? ?[-+][01]\d(?::?\d\d)?|[A-Z]{3,4})?)?\s*$"
)
_RESPELT = {
    r"^(\d{8})[ T](\d\d)(\d\d)(\d\d)": r"\1 \2:\3:\4",
    r"^(\d{8})[ T](\d\d)(\d\d)": r"\1 \2:\3",
    r"^(\d{4}-?\d\d-?\d\d)[ T](\d\d)(Z?)$": r"\1 \2:00\3",
    r"^(.{8,}?) (?:-|–|to) .*\d.*$": r"\1",  # a span, known by its start
    r"^(.* \d\d?) (\d\d:\d\d:\d\d(?: [A-Z]{3,4})?) (\d{4})$": r"\1 \3 \2",  # the year last
}


def read_dates(cells: pa.Array, dayfirst: bool | None, found: Findings) -> pd.DatetimeIndex:
    """NaT where a cell is no date."""
    try:
        cells[:100].cast(pa.timestamp("us"))  # a cast that fails is slow, so let it fail early
        return pd.DatetimeIndex(cells.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        stamps, rows = _distinct(cells)
    for spelling, usual in _RESPELT.items():
        if pc.match_substring_regex(stamps[:100], spelling).true_count:
            stamps = pc.replace_substring_regex(stamps, spelling, usual)
    parts = pc.extract_regex(stamps, _STAMP)
    days, clock, zones = (pc.struct_field(parts, at) for at in range(3))
    days, day_of = _distinct(days)
    times = _days(days.to_pylist(), dayfirst, found)[day_of] + times_of_day(clock, blank=0)
    zones, zone_of = _distinct(zones)
    offsets = np.array([_offset(zone) for zone in zones.to_pylist()])[zone_of]
    return with_offsets(pd.DatetimeIndex(times), offsets, found)[rows]


def times_of_day(cells: pa.Array, blank: float = np.nan) -> np.ndarray:
    words, rows = _distinct(cells)
    seconds = [_seconds(word) if word else blank for word in words.to_pylist()]
    return pd.to_timedelta(seconds, unit="s").round("us").as_unit("us").to_numpy()[rows]


def _distinct(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    coded = cells.fill_null("").dictionary_encode()
    return coded.dictionary, coded.indices.to_numpy()


def _seconds(word: str) -> float:
    parts = re.fullmatch(
        r"(\d\d?)(?:[:.]([0-5]\d))?(?:[:.]([0-5]\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?",
        word.lower().replace(",", ".").strip(),
    )
    if not parts or int(parts[1]) > 24:
        return np.nan
    hour = int(parts[1]) % 12 + 12 * (parts[4] == "p") if parts[4] else int(parts[1])
    return 3600 * hour + 60 * int(parts[2] or 0) + float(parts[3] or 0)


def _offset(zone: str) -> float:
    """In minutes. Abbreviations such as CST name several zones, so their times stay local."""
    if parts := re.search(r"([-+])(\d\d):?(\d\d)?", zone):
        return int(f"{parts[1]}1") * (60 * int(parts[2]) + int(parts[3] or 0))
    return 0 if zone in ("Z", "UTC") else np.nan


def _days(words: list[str], dayfirst: bool | None, found: Findings) -> np.ndarray:
    """Of the orders that read the most days, the one that spaces them clearly most evenly."""
    if dayfirst is None and any(re.fullmatch(r"\d\d?\. ?\d\d?\. ?\d{4}", word) for word in words):
        dayfirst = not any(re.match(r"\d\d?\.(1[3-9]|[23]\d)\.", word) for word in words)
    orders = {None: ("dmy", "mdy", "ymd"), True: ("dmy",), False: ("mdy",)}[dayfirst]
    pieces = [re.findall(r"\d+|[^\W\d_]+", text(word).lower()) for word in words]
    _check_years(words)
    spans = [re.fullmatch(r"\d\d(\d\d)[-/](\d\d)", word) for word in words if word[:1].isdecimal()]
    if len(spans) > 2 and all(span and (int(span[1]) + 1) % 100 == int(span[2]) for span in spans):
        found.notes.append("Dated each year such as 2023/24 by the January of 2023.")
        pieces = [[*one[:1], "1"] for one in pieces]
    read = {order: np.array([_day(one, order) for one in pieces], "M8[D]") for order in orders}
    failures = {order: np.isnat(days).sum() for order, days in read.items()}
    uneven = {
        order: _unevenness(days)
        for order, days in read.items()
        if failures[order] == min(failures.values())
    }
    likely = [order for order in uneven if uneven[order] <= 3 * min(uneven.values())]
    chosen = read[likely[0]]
    differ = (chosen != read.get("mdy", chosen)) & ~np.isnat(chosen)
    if differ.any() and "mdy" in likely:
        raise WhmError(
            f"The date {words[differ.argmax()]!r} could have its day or its month first. "
            "Set dayfirst to true or false."
        )
    if any((chosen != read[order])[~np.isnat(chosen)].any() for order in uneven):
        at = np.flatnonzero(~np.isnat(chosen))[-1]
        found.notes.append(f"Read {words[at]!r} as {chosen[at]}. If that is wrong, set dayfirst.")
    return chosen.astype("M8[us]")


def _unevenness(days: np.ndarray) -> float:
    gaps = np.diff(np.unique(days[~np.isnat(days)])).astype(float)
    return gaps.max() / gaps.min() if len(gaps) else 1.0


def _check_years(words: list[str]) -> None:
    """Jan 24 is a month if Feb 24 follows it, and a day with no year if Jan 25 does."""
    short = [parts for word in words if (parts := re.fullmatch(r"([^\W\d]+)\W+\d\d?", word))]
    if len(short) > 2 and short[0][1] == short[1][1]:
        raise WhmError(f"The date {short[0][0]!r} has no year, or one of two digits. Write it out.")


def _day(pieces: list[str], order: str) -> date | None:
    digits = [piece for piece in pieces if piece.isdecimal()]
    words = [piece for piece in pieces if not piece.isdecimal()]
    named = [MONTHS[word] for word in words if word in MONTHS]
    if len(digits) == 1 and len(digits[0]) == 8:
        digits = [digits[0][:4], digits[0][4:6], digits[0][6:]]
    if digits and len(digits[0]) == 4:
        digits, order = digits[::-1], "dmy"
    elif order == "ymd" and len(digits) == 3 and len(digits[2]) < 4:
        digits = digits[::-1]
    if not 0 < len(digits) <= 3 or len(digits[-1]) not in (2, 4):
        return None
    *rest, year = map(int, digits)
    if year < 100:
        year += 2000 if year <= date.today().year % 100 + 10 else 1900
    try:
        if named and len(rest) < 2:
            return date(year, named[-1], *(rest or [1]))
        if len(rest) == 2:
            return date(year, *(rest if order == "mdy" else rest[::-1]))
        if len(rest) == 1 and words == ["w"]:
            return date.fromisocalendar(year, rest[0], 1)
        if len(rest) == 1 and words == ["q"]:
            return date(year, 3 * rest[0] - 2, 1)
        if len(rest) == 1 and 4 in map(len, digits) and set(words) <= {"m", "年", "月"}:
            return date(year, rest[0], 1)
    except (ValueError, OverflowError):
        pass
    return None
