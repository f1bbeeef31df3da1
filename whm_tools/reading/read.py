"""Any source of series, as one long table."""

import os
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from whm_core.errors import WhmError
from whm_tools.reading.cells import TOTAL
from whm_tools.reading.columns import resolved
from whm_tools.reading.findings import Findings, by_name, listed
from whm_tools.reading.layout import Layout, find_layout
from whm_tools.reading.load import load
from whm_tools.reading.numbers import read_numbers, why_unreadable
from whm_tools.reading.options import ReadOptions
from whm_tools.reading.pivots import turned, unstacked
from whm_tools.reading.roles import Roles
from whm_tools.reading.rows import is_sum
from whm_tools.reading.spacing import infer_clock
from whm_tools.reading.split import Readings, split


def read_series(source: Any, **options: Any) -> pd.DataFrame:
    """A path, DataFrame, Series or array as a long frame of `unique_id`, `ds` and `y`.

    The options are those of `ReadOptions`. Other columns of numbers are kept as possible
    covariates. What was set aside is told in a warning, and kept in the frame's `attrs`.
    """
    chosen, found = ReadOptions.of(**options), Findings()
    series, roles = gather(source, chosen, Roles(), found)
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
    frame.attrs = {"notes": tuple(found.notes), "skipped": found.skipped}
    frame.attrs |= {
        "freq": chosen.freq,
        "real_values": chosen.real_values,
        "counted": not roles.times,
    }
    if told := found.notes + [f"Skipped {by_name(found.skipped)}"] * bool(found.skipped):
        warnings.warn("\n".join(told), stacklevel=2)
    return frame


def gather(
    source: Any, options: ReadOptions, usual: Roles, found: Findings, *, needs_readings: bool = True
) -> tuple[list[Readings], Roles]:
    """The series in order of name. Covariates come under the names that they were asked by."""
    table, mark = load(source, options, found)
    table = unstacked(table, options, found)
    if (upright := turned(table, options, found)) is not None:
        table, options = upright, replace(options, id_col=None)
    asked, options = options.covariates, resolved(options, table.columns)
    from_file = isinstance(source, str | os.PathLike)
    layout = find_layout(table, options, usual.within(table.columns), from_file, found)
    if not layout.targets and needs_readings:
        raise WhmError(
            f"No column of readings was found among {listed(table.columns)}. Set target_col; or, "
            "if the rows were split wrongly, sep."
        )
    readings = _readings(layout, options, mark, found)
    targets = _without_totals(readings, layout.targets, found)
    series = split(readings, layout.times, layout.names, targets, options, found)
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
    return series, layout.roles


def _readings(
    layout: Layout, options: ReadOptions, mark: str | None, found: Findings
) -> dict[str, np.ndarray]:
    """A cell that is no number spoils the series that need it, and no other."""
    table, names, targets = layout.table, layout.names, layout.targets
    needed = [*targets, *options.covariates]
    numbers = read_numbers(table[needed + layout.others], options, mark, found)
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
    return {name: one.values for name, one in numbers.items()}


def _each_repeated(names: list[str], counts: list[int]) -> Any:
    """A column of text, of the type that this version of pandas gives text."""
    dtype = pd.Series(names).dtype
    if isinstance(dtype, np.dtype):
        return np.repeat(np.array(names, object), counts)
    runs = [
        pa.repeat(pa.scalar(name, pa.large_string()), count)
        for name, count in zip(names, counts, strict=True)
    ]
    return pd.array(pa.chunked_array(runs), dtype)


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
