"""What each row and column of a table is for: times, names, readings, or none of these."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from whm_core.errors import WhmError, option
from whm_tools.reading import cells
from whm_tools.reading.cells import ID_NAME, MONTHS, TOTAL, UNNAMED, key, kind_of_cell, text
from whm_tools.reading.dates import CALENDAR_NAMES, FISCAL, find_times
from whm_tools.reading.options import MAX_SERIES, Findings, ReadOptions, any_of, check_limit, listed
from whm_tools.reading.tables import ROW_LABELS, distinct_names

_COUNTER = "|index|level0|row|(order|invoice|transaction|receipt|ticket|sale)?(id|no|nr)"
_ROLES = ("id_col", "time_col", "target_col")


@dataclass(frozen=True)
class Layout:
    table: pd.DataFrame  # the rows of readings
    times: pd.Index
    names: pd.Categorical | None  # each row's series, in a long table
    targets: list[str]  # the columns to forecast
    covariates: dict[str, str]  # their columns, by the names that they were asked by
    others: list[str]  # columns that could be covariates
    wide: bool  # whether the series lay side by side, so that one may be their total


def find_layout(
    table: pd.DataFrame, options: ReadOptions, found: Findings, from_file: bool, purpose: str
) -> Layout:
    """`purpose` is "further" for later rows, and "plans" for rows with no readings."""
    table, usual = _unstacked(table, options, found), found.conventions
    if (tall := _turned(table, options, found)) is not None:
        table, options = tall, replace(options, id_col="unique_id")
    # Later rows may have the standard columns instead, and may lack covariates.
    later = purpose in ("further", "plans")
    lenient = purpose == "plans" or (later and "ds" in table)
    named: dict[str, Any] = {r: _column(getattr(options, r), table, r, lenient) for r in _ROLES}
    asked = {n: _column(n, table, "covariates", later) for n in options.covariates}
    options, covariates = replace(options, **named), {n: c for n, c in asked.items() if c}
    if len(given := [*filter(None, named.values()), *covariates.values()]) > len(set(given)):
        raise WhmError(f"No column may be named twice in {any_of(*_ROLES, 'covariates')}.")
    free = [name for name in table if name not in given or name == options.time_col]
    kinds = {name: cells.kind_of_column(table[name], options.na_values) for name in free}
    times, dated = find_times(table, kinds, options, found)
    kept = _dated(table, times, dated, found) if dated else _counted(table, from_file, found)
    rows: Any = slice(kept.sum()) if kept[: kept.sum()].all() else kept  # a slice copies nothing
    table = table.iloc[rows]
    if times is not None:
        times = times[rows] if isinstance(times, pd.DatetimeIndex) else times[rows].astype(np.int64)
    settled, unused = set(usual.readings), {*dated, ROW_LABELS}
    unused |= {name for name in kinds if kinds[name] == "blank" and UNNAMED.match(name)}
    kinds = {name: kind for name, kind in kinds.items() if name not in unused}
    kinds |= {name: _role(table, name, kinds[name]) for name in kinds.keys() - settled}

    ids = [options.id_col] if options.id_col else usual.ids
    if not ids or not set(ids) <= set(table):
        ids = _find_ids(table, kinds, times, bool(options.freq and options.duplicates))
        if ids and key(ids[0]) != "uniqueid":
            found.tell(f"Took the series' names from {{}}. If wrong, set {option('id_col')}.", ids)
    names: Any = _series_names(table, ids) if ids else None
    if times is None:
        times = pd.Index(table.groupby(names.codes).cumcount() if ids else np.arange(len(table)))
    kinds = {name: kind for name, kind in kinds.items() if name not in ids}
    readings = [name for name in kinds if kinds[name] in ("number", "blank")]
    if not readings and not covariates:
        readings = [name for name in kinds if kinds[name] in ("flag", "calendar", "counter")][-1:]
    filled = [name for name in readings if kinds[name] != "blank" or key(name) == "y"]
    filled = [name for name in readings if name in settled and ids] or filled or readings
    target = None if purpose == "plans" else options.target_col or _find_target(filled, ids, dated)
    targets = [target] if target else [] if purpose == "plans" else readings
    if not targets and purpose != "plans":
        raise WhmError(
            f"No column of readings was found among {listed(table.columns)}. Set "
            f"{option('target_col')}; or, if the rows were split wrongly, {option('sep')}."
        )
    usable = ("number", "blank", "flag", "calendar", "text")
    others = [name for name in kinds if target and name != target and kinds[name] in usable]
    found.set_aside("columns that are not readings", sorted(kinds.keys() - {*targets, *others}))
    usual.ids, usual.times, usual.readings = ids, dated, targets
    return Layout(table, times, names, targets, covariates, others, not ids or tall is not None)


def _column(name: str | None, table: pd.DataFrame, role: str, lenient: bool = False) -> str | None:
    """Case, spaces and punctuation may differ, but no other column stands in."""
    if name is None or name in table:
        return name
    if len(alike := [column for column in table if key(column) == key(name)]) == 1 or lenient:
        return next(iter(alike), None)
    known = f"The columns are {listed(table.columns, 40)}."
    raise WhmError(f"There is no column {name!r} for {option(role)}. {known}")


def _unstacked(table: pd.DataFrame, options: ReadOptions, found: Findings) -> pd.DataFrame:
    """Years by months, or days by times of day, with a row for each reading."""
    part, across = "time", [name for name in table.columns[:1500] if kind_of_cell(name) == "time"]
    if len(across) < 12:
        part, across = "month", [name for name in table if key(name) in MONTHS]
        if len({MONTHS[key(name)] for name in across}) != 12:
            return table
    labels = list(table.columns[: table.columns.get_loc(across[0])])
    dated = labels and (part == "time" or _is_period(text(table[labels[-1]].iloc[0])))
    if not dated or options.target_col in across:
        return table
    found.notes.append(f"Read the columns {across[0]!r} to {across[-1]!r} as one after another.")
    found.set_aside("columns", table.columns.difference([*labels, *across]))
    tall = _melted(table, labels, {name: name for name in across}, part)
    tall = tall.rename(columns={labels[-1]: "year"}) if part == "month" else tall
    return tall[[text(cell) != "" for cell in tall["y"]]]


def _melted(table: pd.DataFrame, labels: list[str], steps: dict[str, str], part: str) -> Any:
    """A row for each cell of the `steps` columns, whose times go into the column `part`."""
    tall = table[labels].iloc[np.repeat(np.arange(len(table)), len(steps))]
    times = pd.Categorical(list(steps.values()))[np.tile(np.arange(len(steps)), len(table))]
    return tall.assign(**{part: times, "y": table[list(steps)].to_numpy().ravel()})


def _turned(table: pd.DataFrame, options: ReadOptions, found: Findings) -> pd.DataFrame | None:
    """A table with a row for each series and a column for each step, as a long one."""
    columns, steps = list(table.columns), {}
    if len(columns) > 3 and any(map(_is_period, columns[-3:])):
        steps = {name: name for name in columns if _is_period(name)}
    elif len(columns) > 10 and ID_NAME.fullmatch(columns[0]) and table.iloc[:, 0].is_unique:
        numbered = re.compile(r"(?:[dtvw]|day|week|month|step|period)?[_ ]?(\d+)", re.I)
        steps = {match[0]: match[1] for match in filter(None, map(numbered.fullmatch, columns))}
        steps = steps if len(steps) > 10 and kind_of_cell(table.iloc[0, 0]) == "text" else {}
    labels = [name for name in columns if name not in steps and not TOTAL.search(name)]
    across = len(steps) > 2 and labels and not options.time_col
    if not across or "date" in map(kind_of_cell, table[labels].astype(object).iloc[0]):
        return None
    table = table[[any(map(text, row)) for row in table[list(steps)].to_numpy()]]
    ids = [str(_column(options.id_col, table, "id_col"))] if options.id_col else labels
    spelt = table[ids].astype(object).map(text)
    ids = ids[: next((n for n in range(1, len(ids)) if not spelt.duplicated(ids[:n]).any()), None)]
    names = [" / ".join(filter(None, row)) for row in spelt[ids].to_numpy()]
    named = options.id_col or ID_NAME.fullmatch(ids[0]) or kind_of_cell(min(steps)) == "date"
    if not named and all(map(str.isdecimal, names)):
        return None  # steps down the side, and series that are numbered like years
    found.notes.append(f"Read each row as a series, with its steps from {next(iter(steps))!r} on.")
    names = table[ids[0]] if len(ids) == 1 and all(names) else distinct_names(names)
    kept = [name for name in labels if name not in (*ids, "unique_id")]
    found.set_aside("columns", table.columns.difference([*labels, *steps]))
    return _melted(table.assign(unique_id=names), ["unique_id", *kept], steps, "ds")


def _is_period(name: str) -> bool:
    return kind_of_cell(name) == "date" or bool(re.match(rf"(19|20)\d\d$|{FISCAL}", name, re.I))


def _dated(table: pd.DataFrame, times: pd.Index, used: list[str], found: Findings) -> np.ndarray:
    """Rows with no time are blank, or are notes and totals. Any other would be a lost reading."""
    dated = np.asarray(times.notna())
    if not len(undated := np.flatnonzero(~dated)):
        return dated
    first, last = dated.argmax(), len(dated) - dated[::-1].argmax()
    is_time, aside = table.columns.isin(used), []
    rows = table.iloc[undated[0] :].iloc[undated - undated[0]]  # a footer is reached at once
    for at, row in zip(undated, rows.to_numpy(object), strict=True):
        words, stamp = cells.in_words(row), cells.in_words(row[is_time])
        is_note = stamp == cells.in_words(table.columns[is_time]) or TOTAL.search(words)
        in_table = first < at < last or stamp[:1].isdecimal() or _is_period(stamp)
        if words and in_table and not is_note and "number" in map(kind_of_cell, row[~is_time]):
            raise WhmError(
                f"Row {table.index[at]} has readings, but its time in {listed(used)}, "
                f"{stamp[:40]!r}, is no date. Correct it, or set {any_of('time_col', 'dayfirst')}."
            )
        aside += [words] * bool(words)
    found.set_aside("rows with no time", aside)
    return dated


def _counted(table: pd.DataFrame, from_file: bool, found: Findings) -> np.ndarray:
    """With no times, a blank row may be a missing reading, so little but the foot is trimmed."""
    end = len(table)
    while end > 1:
        row, middle = table.iloc[end - 1].tolist(), table.iloc[(end - 1) // 2]
        kinds = set(map(kind_of_cell, row))
        is_total = TOTAL.search(cells.in_words(row)) and not TOTAL.search(cells.in_words(middle))
        if not is_total and ("number" in kinds or ("text" not in kinds and not from_file)):
            break
        end -= 1
    if from_file:  # the last of many positive values may be the sum of the rest
        last = cells.numbers_in(table.iloc[:end, -1])
        end -= (last > 0).sum() > 10 and not (last < 0).any() and is_sum(last[-1:], last[None, :-1])
    below = map(cells.in_words, table.iloc[end:].to_numpy(object))
    found.set_aside("rows below the readings", [*filter(None, below)])
    # Blank rows may only lay the page out: every other row, or a lone one across columns.
    kept, blank = np.arange(len(table)) < end, np.full(len(table), from_file)
    for _, column in table.items():
        blank[blank] = pd.isna(column.array[blank]) | (column[blank].astype(str).str.strip() == "")
    if from_file and blank[1::2].all():
        return kept & (np.arange(len(table)) % 2 == 0)
    lone = blank & ~np.append(blank[1:], True) & ~np.append(False, blank[:-1])
    lone &= table.shape[1] > 1
    found.set_aside("blank rows", table.index[lone])
    found.tell("Took blank rows as gaps: {}.", table.index[kept & blank & ~lone])
    return kept & ~lone


def is_sum(total: np.ndarray, parts: np.ndarray) -> bool:
    """Whether each total is the sum of its row of parts, give or take rounding."""
    return bool(np.allclose(np.nan_to_num(total), np.nansum(parts, axis=1), rtol=1e-3, atol=0))


def _role(table: pd.DataFrame, name: str, kind: str) -> str:
    """Some columns of numbers only count the rows, tell the calendar, or hold a stray cell."""
    unnamed, may_count = UNNAMED.match(name), re.fullmatch(_COUNTER, key(name))
    if kind != "number" or not (unnamed or may_count or key(name) in CALENDAR_NAMES):
        return kind
    numbers = pd.Series(cells.numbers_in(table[name])).dropna()
    headless = unnamed and all(map(UNNAMED.match, [table.columns[0], *table.columns[-2:]]))
    if unnamed and not headless and table[name].map(text).ne("").sum() < min(4, len(table) / 5):
        return "stray"
    if (whole := not (numbers % 1).any()) and key(name) in CALENDAR_NAMES:
        in_range = numbers.between(0, CALENDAR_NAMES[key(name)]).all()  # hr is also a pulse
        return "calendar" if in_range or numbers.is_monotonic_increasing else kind
    if not whole or len(numbers) < 3 or table.shape[1] == 1:
        return kind
    # ID and NO also name places, so those must be in order, or be a shuffled count.
    orderly = numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing
    orderly = orderly or np.ptp(numbers) < 2 * len(numbers) or key(name) not in ("id", "no", "nr")
    counts = (numbers.diff() == 1).mean() > 0.9 or (numbers.is_unique and orderly and not headless)
    return "counter" if counts else kind


def labels_of(column: pd.Series) -> pd.Categorical:
    """Text stays as it was written. Only labels that are used are categories."""
    codes, distinct = pd.factorize(column)
    merged, names = pd.factorize(np.array([text(cell) or None for cell in distinct], object))
    codes = np.append(merged, -1)[codes] if len(names) < len(distinct) else codes
    return pd.Categorical.from_codes(codes, pd.Index(names, object), validate=False)


def _names_in(column: pd.Series) -> pd.Categorical:
    """A name given once, as in merged cells, runs on below."""
    labels = labels_of(column)
    once = np.count_nonzero(labels.codes >= 0) == len(labels.categories) < len(labels)
    return pd.Series(labels).ffill().array if once else labels


def _find_ids(table: pd.DataFrame, kinds: cells.Kinds, times: Any, is_log: bool) -> list[str]:
    """The columns that tell apart rows of one time, or that name series which follow each other."""
    if named := [name for name in kinds if key(name) == "uniqueid"]:
        return named[:1]
    likely = sorted(kinds, key=lambda name: not ID_NAME.fullmatch(name))
    labels = {n: _names_in(table[n]).codes for n in likely if _could_be_id(table[n], kinds[n])}
    labels = {name: codes for name, codes in labels.items() if codes.max() < max(len(codes) / 2, 1)}
    if times is None or not labels:
        return [n for n in labels if ID_NAME.fullmatch(n) or _in_runs(labels[n], 20)][:1]
    # The fewest columns that leave each time once, judged on the rows of some of the times.
    rows = np.flatnonzero(times.isin(times[:: len(times) // 300 + 1]))
    slots, chosen = pd.factorize(times[rows])[0], list[str]()
    while (filled := slots.max() + 1) < len(slots):
        split = {n: pd.factorize(slots + filled * labels[n][rows].astype(int))[0] for n in labels}
        best = max(split, key=lambda name: split[name].max())
        if split[best].max() + 1 < 1.05 * filled:
            break
        slots, chosen = split[best], [*chosen, best]
    if chosen:
        return sorted(chosen, key=list(kinds).index)
    for name, codes in labels.items():
        readings = 1 if "y" in kinds else sum(kinds[n] == "number" for n in kinds if n != name)
        alone = readings == 1 and not codes.any()
        is_name = ID_NAME.fullmatch(name) and (kinds[name] != "number" or key(name).endswith("id"))
        if is_name and (is_log or alone or _in_runs(codes[times.argsort()], 1)):
            return [name]
    return []


def _in_runs(codes: np.ndarray, length: int) -> bool:
    """Whether several labels each have one run of rows, of this length on average."""
    runs = np.count_nonzero(np.diff(codes)) + 1
    return bool(1 < runs == int(codes.max()) + 1 <= len(codes) / length)


def _could_be_id(column: pd.Series, kind: str) -> bool:
    named = ID_NAME.fullmatch(str(column.name))
    if kind != "number":
        return kind == "text" or (kind != "date" and bool(named))
    if named:
        return not np.nansum(cells.numbers_in(column.iloc[:1000]) % 1)
    return bool(re.fullmatch(r"0\d+|\d+[A-Za-z]+", text(column.iloc[0])))


def _series_names(table: pd.DataFrame, ids: list[str]) -> pd.Categorical:
    """Each row's series, with the names in their natural order."""
    labels = [_names_in(table[name]) for name in ids]
    for name, one in zip(ids, labels, strict=True):
        if one.isna().any():
            raise WhmError(
                f"Row {table.index[one.isna().argmax()]} has no name in column {name!r}. Fill it "
                "in. If pandas read the name NA as missing, let read_series read the file."
            )
    names = labels[0]
    for more in labels[1:]:
        codes, pairs = pd.factorize(names.codes.astype(int) * len(more.categories) + more.codes)
        left, right = np.divmod(pairs, len(more.categories))
        merged, joined = pd.factorize(names.categories[left] + " / " + more.categories[right])
        names = pd.Categorical.from_codes(merged[codes], joined)
    check_limit(len(names.categories), MAX_SERIES, "series")
    in_order = sorted(names.categories, key=cells.natural)
    return names if in_order == list(names.categories) else names.reorder_categories(in_order)


def _find_target(readings: list[str], ids: list[str], times: list[str]) -> str | None:
    """The one column to forecast, or None where every column is a series."""
    by_key = {key(name): name for name in readings}
    if not ids:
        return by_key.get("y") if "ds" in map(key, times) and "x" not in by_key else None
    named = [by_key[word] for word in ("y", "target", "value") if word in by_key]
    if not named and len(readings) > 1:
        raise WhmError(
            f"The series are named in {listed(ids)}, but their readings could be any of "
            f"{listed(readings)}. Set {option('target_col')}."
        )
    return next(iter(named or readings), None)
