"""Rows that are no readings, and readings that cannot be taken as they stand."""

import numpy as np
import pandas as pd

from whm_core.data.files.cells import TOTAL, kind_of_cell, row_in_words, text
from whm_core.data.files.findings import Findings, listed
from whm_core.data.files.times import numbers_in
from whm_core.data.files.zones import at_clock_change
from whm_core.errors import WhmError

_NINES = (999.9, 9999, 9999.9, 9999.99, 99999, 99999.9, 999999, 9999999)
SENTINELS = np.sort([*_NINES, *np.negative([*_NINES, 99.9, 99.99, 999, 999.99, 32767, 32768])])


def dated_rows(
    table: pd.DataFrame, times: pd.Index, time_columns: list[str], found: Findings
) -> np.ndarray:
    """Rows with no time are blank, or are notes and totals. Any other would be a lost reading."""
    dated = np.asarray(times.notna())
    first, last = dated.argmax(), len(dated) - dated[::-1].argmax()
    undated = np.flatnonzero(~dated)
    is_time, aside = table.columns.isin(time_columns), []
    for at, cells in zip(undated, table.iloc[undated].to_numpy(object), strict=True):
        words, stamp = row_in_words(cells), row_in_words(cells[is_time])
        if not words:
            continue
        repeats_names = stamp == row_in_words(table.columns[is_time])
        has_numbers = "number" in map(kind_of_cell, cells[~is_time])
        in_table = first < at < last or stamp[:1].isdecimal() or kind_of_cell(stamp) == "date"
        if has_numbers and in_table and not repeats_names and not TOTAL.search(words):
            raise WhmError(
                f"Row {table.index[at]} has readings, but its time, {stamp[:40]!r} in "
                f"{listed(time_columns)}, cannot be read. Correct it, or set time_col or dayfirst."
            )
        aside.append(words)
    found.set_aside("rows with no time", aside)
    return dated


def counted_rows(table: pd.DataFrame, from_file: bool, found: Findings) -> np.ndarray:
    """With no times, a blank row may be a missing reading, so only the foot is trimmed."""
    kept, aside = np.ones(len(table), bool), []
    for at in range(len(table) - 1, 0, -1):
        cells = table.iloc[at].tolist()
        words, kinds = row_in_words(cells), set(map(kind_of_cell, cells))
        is_total = TOTAL.search(words) and not TOTAL.search(row_in_words(table.iloc[at // 2]))
        if not is_total and ("number" in kinds or ("text" not in kinds and not from_file)):
            break
        kept[at] = False
        aside += [words] if words else []
    last = kept.sum() - 1
    if from_file and _adds_up(numbers_in(table.iloc[: last + 1, -1])):
        kept[last] = False
        aside.append(row_in_words(table.iloc[last]))
    found.set_aside("rows below the readings", aside[::-1])
    if from_file:
        kept &= ~_spacers(table, found)
    return kept


def _spacers(table: pd.DataFrame, found: Findings) -> np.ndarray:
    """Blank rows that only lay the page out: every other row, or a lone one across columns."""
    blank = np.ones(len(table), bool)
    for _, column in table.items():
        blank[blank] = (
            column[blank].isna()
            if column.dtype == float
            else [not text(cell) for cell in column[blank]]
        )
    if blank[1::2].all():
        return blank & (np.arange(len(table)) % 2 == 1)
    if table.shape[1] == 1:
        return np.zeros(len(table), bool)
    lone = blank & ~np.append(blank[1:], True) & ~np.append(False, blank[:-1])
    found.set_aside("blank rows", table.index[lone])
    return lone


def _adds_up(values: np.ndarray) -> bool:
    """Whether the last of many positive values is the sum of the rest."""
    positive = (values > 0).sum() > 10 and not (values < 0).any()
    return bool(positive) and is_sum(values[-1:], values[None, :-1])


def is_sum(total: np.ndarray, parts: np.ndarray) -> bool:
    """Whether each total is the sum of its row of parts, give or take rounding."""
    return bool(np.allclose(np.nan_to_num(total), np.nansum(parts, axis=1), rtol=1e-3, atol=0))


def check_sentinels(
    columns: dict[str, np.ndarray], starts: np.ndarray, real: tuple[str, ...]
) -> None:
    """A run of nines far outside its series' other readings is a logger's mark for none."""
    marks: dict[str, list[float]] = {}
    for name, values in columns.items():
        ends = np.array([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)])
        for at in np.flatnonzero(_is_sentinel(ends).any(axis=0)):
            one = values[starts[at] : np.append(starts, len(values))[at + 1]]
            suspects, rest = one[_is_sentinel(one)], one[~_is_sentinel(one) & ~np.isnan(one)]
            low, high = (rest.min(), rest.max()) if len(rest) else (0, np.inf)
            reach = max(high - low, abs(high) / 10)
            floor = 0 if low >= 0 else low - reach
            far = suspects[(suspects < floor) | (suspects > high + 3 * reach)]
            far = far.round(2)
            marks.setdefault(name, []).extend(far[~np.isin(far, np.array(real, float))])
    if counts := [f"{len(far):,} in column {name!r}" for name, far in marks.items() if far]:
        shown = ", ".join(
            f"{mark:.10g}" for mark in np.unique(np.concatenate(list(marks.values())))
        )
        raise WhmError(
            f"The value {shown} looks like a mark for a missing reading: there are "
            f"{', '.join(counts[:12])}. Set na_values=[{shown}] to treat them as gaps, or "
            f"real_values=[{shown}] to keep them."
        )


def _is_sentinel(values: np.ndarray) -> np.ndarray:
    rounded = values.clip(-1e9, 1e9).round(2)
    return SENTINELS[np.searchsorted(SENTINELS[:-1], rounded)] == rounded


def without_repeats(
    readings: pd.DataFrame,
    repeats: np.ndarray,
    times: pd.Index,
    names: pd.Categorical | None,
    needed: list[str],
    rule: str | None,
    found: Findings,
) -> pd.DataFrame:
    """One row for each run of rows that repeat the series and time of the row before."""
    group = np.cumsum(~repeats) - 1
    shared = repeats | np.append(repeats[1:], False)
    groups = readings[shared].groupby(group[shared])
    firsts = np.flatnonzero(shared & ~repeats)
    if rule is None:
        differ = groups[needed].max() > groups[needed].min()
        clash = differ.any(axis=1).to_numpy()
        twice = groups.size().to_numpy() == 2
        autumn = clash & twice & at_clock_change(times[firsts], "ambiguous")
        if (stuck := clash & ~autumn).any():
            at = stuck.argmax()
            name = differ.iloc[at].idxmax() if names is None else names[firsts[at]]
            raise WhmError(
                f"Series {name!r} has different values at {times[firsts[at]]}, one of "
                f"{stuck.sum():,} such times. Set duplicates to first, last, mean or sum; or, if "
                "the rows belong to different series, set id_col."
            )
        merged = groups.first()
        if autumn.any():
            merged[autumn] = groups.mean()[autumn]
            found.notes.append(
                f"Took the mean of the two readings where the clocks went back, as at "
                f"{times[firsts[autumn][0]]}. Set timezone to keep both."
            )
        if not clash.all():
            found.notes.append(f"Counted equal rows once, as at {times[firsts[~clash][0]]}.")
    else:
        merged = groups.sum(min_count=1) if rule == "sum" else groups.agg(rule)
        found.notes.append(f"Took the {rule} of the readings at {len(firsts):,} repeated times.")
    kept = readings[~repeats].copy()
    kept.iloc[group[firsts]] = merged.to_numpy()
    return kept
