"""Rows that are no readings: notes, totals and spacers."""

import numpy as np
import pandas as pd

from whm_core.errors import WhmError
from whm_tools.reading.cells import TOTAL, kind_of_cell, row_in_words, text
from whm_tools.reading.options import Findings, listed
from whm_tools.reading.numbers import numbers_in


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
