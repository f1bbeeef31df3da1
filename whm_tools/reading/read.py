"""Any source of series, as each one's rows in order of time, and as one long table."""

import copy
import os
import warnings
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from whm_core.errors import WhmError, option
from whm_tools.reading.calendars import how_to_sum
from whm_tools.reading.cells import TOTAL, kind_of_column, text, texts
from whm_tools.reading.clock import as_times, at_clock_change, in_zone, ticks_of
from whm_tools.reading.columns import labels_of, natural, resolved, column_called
from whm_tools.reading.dates import read_dates
from whm_tools.reading.layout import find_layout
from whm_tools.reading.load import load
from whm_tools.reading.numbers import read_numbers, why_unreadable
from whm_tools.reading.options import Conventions, Findings, ReadOptions, by_name, listed
from whm_tools.reading.pivots import turned, unstacked
from whm_tools.reading.sentinels import check_sentinels


class Rows(NamedTuple):
    """One series as it was given, in order of time, with each time once."""

    ticks: np.ndarray
    values: np.ndarray
    covariates: np.ndarray  # (rows, columns)

    def take(self, rows: slice | np.ndarray) -> "Rows":
        return Rows(self.ticks[rows], self.values[rows], self.covariates[rows])


@dataclass(frozen=True)
class Given:
    """The rows of every series, before any calendar is found."""

    rows: dict[str, Rows]  # in order of name
    like: pd.Index  # empty, and of the times' kind and zone
    columns: tuple[str, ...]  # of the covariates
    levels: dict[str, tuple[str, ...]]  # of the columns of words, which hold their codes
    ids: pd.Series | None  # by name, each id as the caller's frame had it
    counted: bool = False  # the rows had no times, and were numbered from 0
    unnamed: bool = False  # they are one series, with no name of its own
    lacking: tuple[str, ...] = ()  # the covariates that further rows came without

    @property
    def dated(self) -> bool:
        return isinstance(self.like, pd.DatetimeIndex)


def as_ids(names: list[str], ids: pd.Series | None) -> Any:
    if ids is None:
        return pd.Series(names, dtype=None if names else object).array
    at = ids.index.get_indexer(names)
    if (at < 0).any():  # series that a file added
        return np.array([ids.get(name, name) for name in names], object)
    return ids.array.take(at)


def recalled(data: Any, options: dict[str, Any]) -> tuple[ReadOptions, Findings]:
    return ReadOptions.of(**options), Findings()


def read_table(source: Any, **options: Any) -> pd.DataFrame:
    """A file or frame as cells of text, which are empty where blank."""
    table = load(source, ReadOptions.of(**options), Findings())[0].astype(object).map(text)
    return table[table.ne("").any(axis=1)]


def read_times(cells: Any, dayfirst: bool | None = None) -> pd.DatetimeIndex:
    """Dates and times read together, as those of one column are. NaT where a cell is none."""
    return read_dates(texts(pd.Series(cells, dtype=object)), dayfirst, Findings())


def read_series(source: Any, **options: Any) -> pd.DataFrame:
    found = Findings()
    given = gather(source, ReadOptions.of(**options), found)
    return pd.concat(
        pd.DataFrame({"unique_id": name, "ds": as_times(one.ticks, given.like), "y": one.values})
        for name, one in given.rows.items()
    ).reset_index(drop=True)


def gather(source: Any, options: ReadOptions, found: Findings, like: pd.Index | None = None, *, plans: bool = False) -> Given:
    table, mark = load(source, options, found)
    table = unstacked(table, options, found)
    if (upright := turned(table, options, found)) is not None:
        table, options = upright, replace(options, id_col=None)
    asked = options.covariates
    if like is not None:
        asked = tuple(name for name in asked if name in table)
        gone = {n: None for n in ("id_col", "time_col", "target_col") if getattr(options, n) not in table}
        options = replace(options, covariates=asked, **gone)
    options = resolved(options, table.columns)
    layout = find_layout(table, options, found.conventions, isinstance(source, str | os.PathLike), found)
    table, names, times = layout.table, layout.names, layout.times
    targets = [] if plans else layout.targets
    words = [n for n in options.covariates if kind_of_column(table[n], ()) == "text" or table[n].dtype == "category"]
    read = read_numbers(table[[n for n in (*targets, *options.covariates) if n not in words]], options, mark, found)
    columns = {name: one.values for name, one in read.items()}
    levels = {}
    for name, spelt in zip(asked, options.covariates):
        if spelt in words:
            labels = labels_of(table[spelt])
            levels[name], columns[spelt] = tuple(labels.categories), np.where(labels.codes < 0, np.nan, labels.codes)
    codes = np.zeros(len(times), int) if names is None else names.codes
    if zone := getattr(like, "tz", None) or options.timezone:
        times = in_zone(times, codes, zone)
    order = np.lexsort((ticks_of(times), codes))
    ticks, codes = ticks_of(times)[order], codes[order]
    known = np.column_stack([np.empty((len(order), 0)), *(columns[n] for n in options.covariates)])[order]
    values = {n: columns[n][order] for n in targets} or {"": np.full(len(ticks), np.nan)}
    if names is None:
        rows = {n: Rows(ticks, values[n], known) for n in sorted(values, key=natural)}
    else:
        whole = Rows(ticks, *values.values(), known)
        edges = np.searchsorted(codes, np.arange(len(names.categories) + 1))
        rows = {n: whole.take(slice(a, b)) for n, a, b in zip(names.categories, edges, edges[1:])}
    ids = None
    if len(found.conventions.ids) == 1 and names is not None and isinstance(source, pd.DataFrame):
        firsts = np.unique(names.codes, return_index=True)[1]
        ids = table[found.conventions.ids[0]].iloc[firsts].set_axis(names.categories)
    return Given(rows, times[:0].rename(None), asked, levels, ids, not found.conventions.times, names is None and list(rows) == ['y'])
