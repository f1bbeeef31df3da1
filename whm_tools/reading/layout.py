"""What each row and column of a table is for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from whm_tools.reading.cells import key, kind_of_column
from whm_tools.reading.columns import find_ids, find_target, series_names
from whm_tools.reading.options import Findings, listed
from whm_tools.reading.load import ROW_LABELS, UNNAMED
from whm_tools.reading.numbers import numbers_in
from whm_tools.reading.options import ReadOptions
from whm_tools.reading.options import Conventions as Roles
from whm_tools.reading.rows import counted_rows, dated_rows
from whm_tools.reading.times import CALENDAR_NAMES, find_times

_NUMERIC = ("number", "blank", "flag", "calendar")


@dataclass(frozen=True)
class Layout:
    table: pd.DataFrame  # the rows of readings
    times: pd.Index
    names: pd.Categorical | None  # each row's series, in a long table
    targets: list[str]  # the columns to forecast
    others: list[str]  # those that could be covariates


def find_layout(
    table: pd.DataFrame, options: ReadOptions, usual: Roles, from_file: bool, found: Findings
) -> Layout:
    taken = (options.id_col, options.target_col, *options.covariates)
    kinds = {
        name: kind_of_column(column, options.na_values)
        for name, column in table.items()
        if name not in taken
    }
    times, time_columns = find_times(table, kinds, options, usual.times, found)
    if times is None:
        kept = counted_rows(table, from_file, found)
    else:
        kept = dated_rows(table, times, time_columns, found)
        times = times if kept.all() else times[kept]
        times = times if isinstance(times, pd.DatetimeIndex) else times.astype(np.int64)
    table = table if kept.all() else table[kept]
    settled = set(usual.readings)
    kinds = {
        name: kind if name in settled else _role(table, name, kind)
        for name, kind in kinds.items()
        if name not in (*time_columns, ROW_LABELS)
        and not (kind == "blank" and UNNAMED.fullmatch(name))
    }

    ids = [options.id_col] if options.id_col else [n for n in usual.ids if n in table] or find_ids(table, kinds, times)
    if ids and not options.id_col and key(ids[0]) != "uniqueid":
        found.notes.append(f"Took the series' names from {listed(ids)}. If wrong, set id_col.")
    names = series_names(table, ids) if ids else None
    if times is None:
        series = np.zeros(len(table)) if names is None else names.codes
        times = pd.Index(table.groupby(series).cumcount())

    kinds = {name: kind for name, kind in kinds.items() if name not in ids}
    readings = [name for name in kinds if kinds[name] in ("number", "blank")]
    if not readings and not options.covariates:
        readings = [name for name in kinds if kinds[name] in ("flag", "calendar", "counter")][-1:]
    filled = [name for name in readings if kinds[name] != "blank" or key(name) == "y"]
    target = options.target_col or find_target(filled or readings, ids, time_columns)
    targets = [target] if target else readings
    others = [name for name in kinds if target and name != target and kinds[name] in _NUMERIC]
    used = {*targets, *others}
    found.set_aside("columns that are not readings", [name for name in kinds if name not in used])
    usual.ids, usual.times, usual.readings = ids, time_columns, targets
    return Layout(table, times, names, targets, others)


def _role(table: pd.DataFrame, name: str, kind: str) -> str:
    """Some columns of whole numbers only count the rows, or tell the calendar."""
    if kind == "number" and _counts_rows(table, name):
        return "counter"
    if kind == "number" and key(name) in CALENDAR_NAMES:  # MO is also Missouri, and hr a pulse
        numbers = pd.Series(numbers_in(table[name])).dropna()
        in_range = numbers.between(0, CALENDAR_NAMES[key(name)]).all()
        if (in_range or numbers.is_monotonic_increasing) and not (numbers % 1).any():
            return "calendar"
    return kind


def _counts_rows(table: pd.DataFrame, name: str) -> bool:
    """Whether this column is an index that pandas, R or a database saved."""
    unnamed = UNNAMED.fullmatch(name)
    if not unnamed and key(name) not in ("", "index", "level0", "id", "row", "no", "nr"):
        return False
    numbers = pd.Series(numbers_in(table[name])).dropna()
    if len(numbers) < 3 or (numbers % 1).any() or table.shape[1] == 1:
        return False
    headless = unnamed and UNNAMED.fullmatch(table.columns[-1])
    # ID and NO also name places, so those must be in order, or be a shuffled count.
    orderly = numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing
    orderly = orderly or np.ptp(numbers) < 2 * len(numbers) or key(name) not in ("id", "no", "nr")
    return (numbers.diff() == 1).mean() > 0.9 or (numbers.is_unique and orderly and not headless)
