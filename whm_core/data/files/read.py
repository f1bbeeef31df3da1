"""Any source of series, as one long table."""

import os
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from whm_core.data.files.cells import TOTAL, key, kind_of_column
from whm_core.data.files.columns import (
    find_ids,
    find_target,
    natural,
    resolved,
    series_names,
)
from whm_core.data.files.findings import Findings, listed
from whm_core.data.files.load import UNNAMED, load
from whm_core.data.files.numbers import read_numbers, why_unreadable
from whm_core.data.files.options import ReadOptions
from whm_core.data.files.pivots import turned, unstacked
from whm_core.data.files.rows import (
    check_sentinels,
    counted_rows,
    dated_rows,
    is_sum,
    without_repeats,
)
from whm_core.data.files.spacing import infer_clock
from whm_core.data.files.times import CALENDAR_NAMES, counts_rows, find_times
from whm_core.data.files.zones import in_zone
from whm_core.errors import WhmError


@dataclass(frozen=True)
class Readings:
    """One series, in order of time, with each time once."""

    name: str
    times: pd.Index
    values: np.ndarray
    others: dict[str, np.ndarray]  # the covariates, and columns that could be


def read_series(source: Any, **options: Any) -> pd.DataFrame:
    """A path, DataFrame, Series or array as a long frame of `unique_id`, `ds` and `y`.

    The options are those of `ReadOptions`. Other columns of numbers are kept as possible
    covariates. What was set aside is told in a warning, and kept in the frame's `attrs`.
    """
    chosen, found = ReadOptions.of(**options), Findings()
    series = gather(source, chosen, found)
    if chosen.freq is not None:
        infer_clock([one.times for one in series], chosen.freq)
    columns = {
        "unique_id": _each_repeated(
            [one.name for one in series], [len(one.times) for one in series]
        ),
        "ds": series[0].times.append([one.times for one in series[1:]]),
        "y": np.concatenate([one.values for one in series]),
    }
    for name in series[0].others:
        free_name = f"{name} (column)" if name in columns else name
        columns[free_name] = np.concatenate([one.others[name] for one in series])
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs = {"notes": tuple(found.notes), "skipped": found.skipped, "freq": chosen.freq}
    if told := found.notes + [f"Skipped {found.reasons()}"] * bool(found.skipped):
        warnings.warn("\n".join(told), stacklevel=2)
    return frame


def gather(
    source: Any, options: ReadOptions, found: Findings, *, needs_readings: bool = True
) -> list[Readings]:
    """The series in order of name. Covariates come under the names that they were asked by."""
    table, mark = load(source, options, found)
    table = unstacked(table, found)
    if (upright := turned(table, options, found)) is not None:
        table, options = upright, replace(options, id_col=None)
    asked, options = options.covariates, resolved(options, table.columns)
    table, times, ids, kinds, target = _structure(
        table, options, isinstance(source, str | os.PathLike), found
    )
    candidates = [name for name in kinds if kinds[name] in ("number", "flag")]
    targets = [target] if target else [name for name in kinds if kinds[name] == "number"]
    if not targets and needs_readings:
        raise WhmError(
            f"No column of readings was found among {listed(table.columns)}. Set target_col; or, "
            "if the rows were split wrongly, sep."
        )
    needed = [*targets, *options.covariates]
    numbers = read_numbers(
        table[list(dict.fromkeys(needed + candidates * bool(target)))], options, mark, found
    )
    found.set_aside(
        "columns that are not readings", [name for name in kinds if name not in numbers]
    )
    names = series_names(table, ids) if ids else None

    for name in [name for name in numbers if len(numbers[name].unreadable)]:
        column, unreadable = table[name], numbers[name].unreadable
        if name not in needed:
            found.notes.append(f"Set aside a column: {why_unreadable(column, unreadable[0])}.")
            del numbers[name]
        elif names is not None:
            for at in unreadable[~pd.Index(names[unreadable]).duplicated()]:
                found.skipped[names[at]] = why_unreadable(column, at)
        else:
            spoilt = [name] if name in targets else targets or ["y"]
            found.skipped |= dict.fromkeys(spoilt, why_unreadable(column, unreadable[0]))

    readings = {name: one.values for name, one in numbers.items()}
    if not target:
        targets = _without_totals(readings, targets, found)
    if times is None:
        times = (
            pd.RangeIndex(len(table))
            if names is None
            else pd.Index(table.groupby(names.codes).cumcount())
        )
    series = _split(readings, times, names, targets, options, found)
    for one in series:
        if needs_readings and np.isnan(one.values[0]) and np.isnan(one.values).all():
            found.skipped.setdefault(one.name, "it has no readings")
    spelling = dict(zip(options.covariates, asked, strict=True))
    series = [
        replace(one, others={spelling.get(name, name): one.others[name] for name in one.others})
        for one in series
        if one.name not in found.skipped
    ]
    if not series:
        raise found.nothing_left()
    return series


def _each_repeated(names: list[str], counts: list[int]) -> Any:
    """A column of text, of the type that this version of pandas gives text."""
    dtype = pd.Series(names).dtype
    if dtype == object:
        return np.repeat(np.array(names, object), counts)
    runs = [
        pa.repeat(pa.scalar(name, pa.large_string()), count)
        for name, count in zip(names, counts, strict=True)
    ]
    return pd.array(pa.chunked_array(runs), dtype)


def _structure(
    table: pd.DataFrame, options: ReadOptions, from_file: bool, found: Findings
) -> tuple[pd.DataFrame, pd.Index | None, list[str], dict[str, str], str | None]:
    """The rows of readings, their times, the id columns, the other columns' kinds, the target."""
    taken = (options.id_col, options.target_col, *options.covariates)
    kinds = {
        name: kind_of_column(column, options.na_values)
        for name, column in table.items()
        if name not in taken
    }
    times, time_columns = find_times(table, kinds, options, found)
    if times is None:
        kept = counted_rows(table, from_file, found)
    else:
        kept = dated_rows(table, times, time_columns, found)
        times = times if kept.all() else times[kept]
        times = times if isinstance(times, pd.DatetimeIndex) else times.astype(np.int64)
    if not kept.all():
        table = table.iloc[: kept.sum()] if kept[: kept.sum()].all() else table[kept]

    for name in list(kinds):
        dated = isinstance(times, pd.DatetimeIndex)
        if name in time_columns or (kinds[name] == "blank" and UNNAMED.fullmatch(name)):
            del kinds[name]
        elif key(name) != "uniqueid" and kinds[name] == "number" and counts_rows(table, name):
            kinds[name] = "row number"
        elif dated and key(name) in CALENDAR_NAMES:
            kinds[name] = "flag"  # of use as a covariate, but no series
    ids = [options.id_col] if options.id_col else find_ids(table, kinds, times)
    if ids and not options.id_col and key(ids[0]) != "uniqueid":
        found.notes.append(f"Took the series' names from {listed(ids)}. If wrong, set id_col.")
    kinds = {
        name: "number" if kind == "blank" else kind
        for name, kind in kinds.items()
        if name not in ids
    }
    numeric = [name for name in kinds if kinds[name] == "number"]
    return table, times, ids, kinds, options.target_col or find_target(numeric, ids, time_columns)


def _without_totals(
    readings: dict[str, np.ndarray], series: list[str], found: Findings
) -> list[str]:
    parts = [name for name in series if not TOTAL.search(name)]
    totals = [
        name
        for name in series
        if TOTAL.search(name)
        and len(parts) > 1
        and is_sum(readings[name], np.column_stack([readings[part] for part in parts]))
    ]
    found.set_aside("the sum of the other series (set target_col to forecast it)", totals)
    for name in totals:
        del readings[name]
    return [name for name in series if name not in totals]


def _split(
    readings: dict[str, np.ndarray],
    times: pd.Index,
    names: pd.Categorical | None,
    targets: list[str],
    options: ReadOptions,
    found: Findings,
) -> list[Readings]:
    """Sort the rows, settle repeated times, and cut the table into its series."""
    codes = np.zeros(len(times), np.int8) if names is None else names.codes
    if options.timezone is not None:
        times = in_zone(times, codes, options.timezone)
    ticks = times.asi8 if isinstance(times, pd.DatetimeIndex) else times.to_numpy()
    same_series = codes[1:] == codes[:-1]
    if (codes[1:] < codes[:-1]).any() or (same_series & (ticks[1:] < ticks[:-1])).any():
        order = np.lexsort((ticks, codes))
        readings = {name: values[order] for name, values in readings.items()}
        times, ticks, codes = times[order], ticks[order], codes[order]
        same_series = codes[1:] == codes[:-1]

    needed = [*targets, *options.covariates]
    starts = np.flatnonzero(np.append(True, ~same_series))
    check_sentinels({name: readings[name] for name in needed}, starts)
    repeats = np.append(False, same_series & (ticks[1:] == ticks[:-1]))
    if repeats.any():
        owners = None if names is None else pd.Categorical.from_codes(codes, names.categories)
        table = pd.DataFrame(readings, range(len(times)))
        table = without_repeats(table, repeats, times, owners, needed, options.duplicates, found)
        readings = {name: column.to_numpy() for name, column in table.items()}
        times, codes = times[~repeats], codes[~repeats]

    times = times.rename(None)
    others = dict(readings)
    columns = {name: others.pop(name) for name in targets} or {"y": np.full(len(times), np.nan)}
    if names is None:
        return [
            Readings(name, times, columns[name], others) for name in sorted(columns, key=natural)
        ]
    (values,) = columns.values()
    edges = np.append(
        np.searchsorted(codes, np.arange(len(names.categories), dtype=codes.dtype)), len(codes)
    )
    return [
        Readings(name, times[a:b], values[a:b], {other: others[other][a:b] for other in others})
        for name, a, b in zip(names.categories, edges[:-1], edges[1:], strict=True)
    ]
