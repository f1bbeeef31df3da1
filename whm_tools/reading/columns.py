"""Which columns name the series, and which hold the readings."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whm_core.errors import WhmError
from whm_tools.reading.cells import ID_NAME, key, text
from whm_tools.reading.options import check_limit, listed
from whm_tools.reading.numbers import numbers_in
from whm_tools.reading.options import MAX_SERIES, ReadOptions


def column_called(name: str, columns: pd.Index, option: str) -> str:
    """Case, spaces and punctuation may differ, but no other column stands in."""
    alike = [column for column in columns if key(column) == key(name)]
    if name in columns or len(alike) == 1:
        return name if name in columns else alike[0]
    raise WhmError(
        f"There is no column {name!r} for {option}. The columns are {listed(columns, 40)}."
    )


def resolved(options: ReadOptions, columns: pd.Index) -> ReadOptions:
    """The options, with each column spelt as the table spells it."""
    names: dict[str, Any] = {
        option: column_called(name, columns, option)
        for option in ("id_col", "time_col", "target_col")
        if (name := getattr(options, option)) is not None
    }
    covariates = tuple(column_called(name, columns, "covariates") for name in options.covariates)
    if len({*names.values(), *covariates}) < len(names) + len(covariates):
        raise WhmError("id_col, time_col, target_col and covariates must name different columns.")
    return replace(options, covariates=covariates, **names)


def labels_of(column: pd.Series) -> pd.Categorical:
    """Text stays as it was written. A name given once, as in merged cells, runs on below."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, distinct = column.cat.codes.to_numpy(), column.cat.categories
        used = np.isin(np.arange(len(distinct)), codes[np.diff(codes, prepend=codes[:1] - 1) != 0])
        distinct = distinct.astype(object).where(used, None)
    else:
        codes, distinct = pd.factorize(column)
    merged, names = pd.factorize(np.array([text(cell) or None for cell in distinct], object))
    if len(names) < len(distinct):
        codes = np.append(merged, -1)[codes]
    labels = pd.Categorical.from_codes(codes, names, validate=False)
    if len(names) < len(labels) and np.count_nonzero(codes >= 0) == len(names):
        return pd.Series(labels).ffill().array
    return labels


def find_ids(table: pd.DataFrame, kinds: dict[str, str], times: pd.Index | None) -> list[str]:
    """The columns that tell apart rows of one time, or that name series which follow each other."""
    if named := [name for name in kinds if key(name) == "uniqueid"]:
        return named[:1]
    labels = {
        name: codes
        for name in sorted(kinds, key=lambda name: not ID_NAME.fullmatch(name))
        if _could_be_id(table[name], kinds[name])
        and (codes := labels_of(table[name]).codes).max() < max(len(codes) / 2, 1)
    }
    if times is None or not labels:
        return [name for name in labels if ID_NAME.fullmatch(name) or _in_runs(labels[name], 20)][
            :1
        ]
    if chosen := _telling_apart(labels, times):
        return sorted(chosen, key=list(kinds).index)
    for name, codes in labels.items():
        one_reading = "y" in kinds or sum(kinds[n] == "number" for n in kinds if n != name) == 1
        is_name = ID_NAME.fullmatch(name) and (kinds[name] != "number" or key(name).endswith("id"))
        if is_name and (_in_runs(codes[times.argsort()], 1) or (one_reading and not codes.any())):
            return [name]
    return []


def _telling_apart(labels: dict[str, np.ndarray], times: pd.Index) -> list[str]:
    """The fewest columns that leave each time once, judged on the rows of some of the times."""
    rows = np.flatnonzero(times.isin(times[:: len(times) // 300 + 1]))
    slots, chosen = pd.factorize(times[rows])[0], list[str]()
    while (filled := slots.max() + 1) < len(slots):
        split = {
            n: pd.factorize(slots + filled * labels[n][rows].astype(np.int64))[0] for n in labels
        }
        best = max(split, key=lambda name: split[name].max())
        if split[best].max() + 1 < 1.05 * filled:
            break
        slots = split[best]
        chosen.append(best)
    return chosen


def _in_runs(codes: np.ndarray, length: int) -> bool:
    """Whether several labels each have one run of rows, of this length on average."""
    return bool(
        1 < np.count_nonzero(np.diff(codes)) + 1 == int(codes.max()) + 1 <= len(codes) / length
    )


def _could_be_id(column: pd.Series, kind: str) -> bool:
    if kind != "number":
        return kind == "text" or (kind != "date" and bool(ID_NAME.fullmatch(str(column.name))))
    if ID_NAME.fullmatch(str(column.name)):
        return not np.nansum(numbers_in(column.iloc[:1000]) % 1)
    return column.dtype.kind not in "iuf" and bool(
        re.fullmatch(r"0\d+|\d+[A-Za-z]+", text(column.iloc[0]))
    )


def series_names(table: pd.DataFrame, ids: list[str]) -> pd.Categorical:
    """Each row's series, with the names in their natural order."""
    labels = [labels_of(table[name]) for name in ids]
    for name, one in zip(ids, labels, strict=True):
        if one.isna().any():
            raise WhmError(
                f"Row {table.index[one.isna().argmax()]} has no name in column {name!r}. Fill it "
                "in. If pandas read the name NA as missing, let read_series read the file."
            )
    names = labels[0]
    for more in labels[1:]:
        codes, pairs = pd.MultiIndex.from_arrays([names, more]).factorize()
        merged, joined = pd.factorize(pd.Index([" / ".join(pair) for pair in pairs]))
        names = pd.Categorical.from_codes(merged[codes], joined)
    check_limit(len(names.categories), MAX_SERIES, "series")
    in_order = sorted(names.categories, key=natural)
    return names if in_order == list(names.categories) else names.reorder_categories(in_order)


def natural(name: str) -> tuple[list[str], str]:
    """Sorts store_2 before store_10."""
    return [
        piece.zfill(30) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)
    ], name


def find_target(readings: list[str], ids: list[str], time_columns: list[str]) -> str | None:
    """The one column to forecast, or None where every column is a series."""
    by_key = {key(name): name for name in readings}
    if not ids:
        return by_key.get("y") if "ds" in map(key, time_columns) and "x" not in by_key else None
    for word in ("y", "target", "value"):
        if word in by_key:
            return by_key[word]
    if len(readings) > 1:
        raise WhmError(
            f"The series are named in {listed(ids)}, but their readings could be any of "
            f"{listed(readings)}. Set target_col."
        )
    return readings[0] if readings else None
