"""Cutting columns of numbers into series, each in order of time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from whm_tools.reading.columns import natural
from whm_tools.reading.findings import Findings
from whm_tools.reading.options import ReadOptions
from whm_tools.reading.repeats import without_repeats
from whm_tools.reading.sentinels import check_sentinels
from whm_tools.reading.zones import in_sessions_zone, in_zone


@dataclass(frozen=True)
class Readings:
    """One series, in order of time, with each time once."""

    name: str
    times: pd.Index
    values: np.ndarray
    others: dict[str, np.ndarray]  # the covariates, and columns that could be


def split(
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
    else:
        times = in_sessions_zone(times, found)
    ticks = times.asi8 if isinstance(times, pd.DatetimeIndex) else times.to_numpy()
    same_series = codes[1:] == codes[:-1]
    if (codes[1:] < codes[:-1]).any() or (same_series & (ticks[1:] < ticks[:-1])).any():
        order = np.lexsort((ticks, codes))
        readings = {name: values[order] for name, values in readings.items()}
        times, ticks, codes = times[order], ticks[order], codes[order]
        same_series = codes[1:] == codes[:-1]

    needed = [*targets, *options.covariates]
    starts = np.flatnonzero(np.append(True, ~same_series))
    check_sentinels({name: readings[name] for name in needed}, starts, options.real_values)
    repeats = np.append(False, same_series & (ticks[1:] == ticks[:-1]))
    if repeats.any():
        owners = None if names is None else pd.Categorical.from_codes(codes, names.categories)
        table = pd.DataFrame(readings, range(len(times)))
        table = without_repeats(table, repeats, times, owners, targets, options, found)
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
