"""Times that are written as numbers: steps, compact dates, Unix times and day numbers."""

import numpy as np
import pandas as pd

from whm_core.errors import WhmError
from whm_tools.reading.cells import DATE_NAMES, key
from whm_tools.reading.options import Findings

_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def from_numbers(numbers: np.ndarray, name: str, found: Findings) -> pd.Index:
    """Numbers are steps, unless their size and form say that they are dates."""
    present = numbers[np.isfinite(numbers)]
    if not len(present):
        return pd.Index(numbers)
    low, high, whole = present.min(), present.max(), not (present % 1).any()
    if low >= 1 and high < 13 and (present % 1 >= 0.18).all() and (present % 1 < 0.21).all():
        return from_numbers(np.rint(numbers % 1 * 1e4) * 100 + numbers // 1, name, found)  # 01.2024
    if low >= 1800 and high < 2100 and (present % 1 > 0.005).all() and (present % 1 < 0.125).all():
        return from_numbers(np.rint(numbers * 100), name, found)  # 2024.01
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
    # Hours are endless fractions of a day, which a stopwatch's seconds are not.
    endless = not np.allclose(present, present.round(3), rtol=0, atol=1e-6)
    if low >= 10_000 and high < 80_000 and (says_date or endless):
        found.notes.append(f"Read column {name!r} as a spreadsheet's dates, counted from 1900.")
        seconds = pd.to_timedelta(np.rint(numbers * 86400), unit="s")
        rounded = seconds.round("min")  # a few decimals of a day are seconds out
        blurred = np.nanmax(np.abs((seconds - rounded).total_seconds())) <= 5
        return pd.Timestamp("1899-12-30") + (rounded if blurred else seconds)
    return as_steps(numbers, name, found)


def as_steps(numbers: np.ndarray, name: str, found: Findings) -> pd.Index:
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
