"""Any source of series, as each one's rows in order of time, and as one long table."""

import os
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from whm_core.errors import WhmError, option
from whm_tools.reading import calendars, cells, clock
from whm_tools.reading.calendars import Rows
from whm_tools.reading.dates import read_dates
from whm_tools.reading.layout import Layout, find_layout, is_sum, labels_of
from whm_tools.reading.options import Conventions, Findings, ReadOptions, by_name
from whm_tools.reading.tables import load

_NINES = (999.9, 9999, 9999.9, 9999.99, 99999, 99999.9, 999999, 9999999)
_SENTINELS = np.sort([*_NINES, *np.negative([*_NINES, 99.9, 99.99, 999, 999.99, 32767, 32768])])
Levels = dict[str, tuple[str, ...]]  # of each column of words, which holds codes into them


@dataclass(frozen=True)
class Given:
    """The rows of every series, before any calendar is found."""

    rows: dict[str, Rows]  # in order of name; plans for all series have the name ""
    like: pd.Index  # empty, and of the times' kind and zone
    columns: tuple[str, ...]  # of the covariates
    levels: Levels
    ids: pd.Series = field(default_factory=pd.Series)  # by name, as the caller's frame had them

    def as_ids(self, names: list[str]) -> Any:
        at = self.ids.index.get_indexer(names)
        if (at < 0).any():  # those from a file
            return pd.Series([self.ids.get(n, n) for n in names] if len(self.ids) else names).values
        return self.ids.values.take(at)


def read_series(source: Any, **options: Any) -> pd.DataFrame:
    """A path, DataFrame, Series or array as a long frame of `unique_id`, `ds` and `y`.

    The options are those of `ReadOptions`. Other columns are kept as possible covariates. What was
    set aside is told in a warning, and kept in the frame's `attrs`.
    """
    chosen, found = ReadOptions.of(**options), Findings()
    given = gather(source, chosen, found, "whole")
    rows, zeros = given.rows, (chosen.absent or found.conventions.absent) == "zero"
    if chosen.freq or zeros:
        stated = chosen if zeros else replace(chosen, absent="gap")
        laid = calendars.lay_out(rows, given.like, stated, found, lenient=False)
        rows = {s.name: _with_zeros(rows[s.name], s) if zeros else rows[s.name] for s in laid}
    ticks, values, covariates = map(np.concatenate, zip(*rows.values(), strict=True))
    lengths, times = [len(one.ticks) for one in rows.values()], clock.as_times(ticks, given.like)
    if zone := clock.sessions_zone(times):
        found.notes.append(f"Sessions keep the hours of {zone!r}. See {option('timezone')}.")
    ids = given.as_ids(list(rows)).take(np.arange(len(rows), dtype=np.int32).repeat(lengths))
    columns = {"unique_id": ids, "ds": times.tz_convert(zone) if zone else times, "y": values}
    for name, column in zip(given.columns, covariates.T, strict=True):
        if name in given.levels:
            codes = np.nan_to_num(column, nan=-1).astype(int)
            column = pd.Categorical.from_codes(codes, given.levels[name])
        columns[f"{name} (column)" if name in columns else name] = column
    frame, notes = pd.DataFrame(columns, copy=False), tuple(dict.fromkeys(found.notes))
    lasting = {n: getattr(chosen, n) for n in ("freq", "real_values", "absent", "week_label")}
    frame.attrs = {"notes": notes, "skipped": found.skipped, "options": lasting}
    frame.attrs["conventions"] = vars(found.conventions) | dict.fromkeys(
        ("ids", "times", "readings")
    )
    if told := notes + (f"Skipped {by_name(found.skipped)}",) * bool(found.skipped):
        warnings.warn("\n".join(told), stacklevel=2)
    return frame


def _with_zeros(given: Rows, laid: calendars.UserSeries) -> Rows:
    past = Rows(clock.ticks_of(laid.times), laid.values, laid.covariates)
    return past.then(given.take(given.ticks > past.ticks[-1]))


def read_table(source: Any, **options: Any) -> pd.DataFrame:
    """A file or frame as cells of text, which are empty where blank."""
    table = load(source, ReadOptions.of(**options), Findings())[0].astype(object).map(cells.text)
    return table[table.ne("").any(axis=1)]


def read_times(words: Any, dayfirst: bool | None = None) -> pd.DatetimeIndex:
    """Dates and times read together, as those of one column are. NaT where a cell is none."""
    return read_dates(cells.texts(pd.Series(words, dtype=object)), dayfirst, Findings())


def gather(
    source: Any, options: ReadOptions, found: Findings, purpose: str = "first", like: Any = None
) -> Given:
    """The rows of each series: the "first", those with their "whole" table's columns, "further"
    ones, or "plans" with no readings. The last two follow rows whose times were `like` these.
    """
    usual, from_file = found.conventions, isinstance(source, str | os.PathLike)
    told = source.attrs if isinstance(source, pd.DataFrame) else {}  # by read_series
    found.notes += told.get("notes", ())
    found.skipped |= told.get("skipped", {})
    vars(usual).update({n: v for n, v in told.get("conventions", {}).items() if v})
    index = getattr(source, "index", None)
    if isinstance(index, pd.DatetimeIndex) and isinstance(index.freq, pd.offsets.Week):
        usual.week_label = "last" if index.freq.weekday else "either"  # Mondays may be starts
    table, mark = load(source, options, found)
    layout = find_layout(table, options, found, from_file, purpose)
    usual.counted = not usual.times or bool(told.get("conventions", {}).get("counted"))
    if purpose != "whole":
        found.tell(f"Not used, unless named in {option('covariates')}: {{}}.", layout.others)
    values, known, levels = _columns(layout, options, mark, found, purpose)

    names, times = layout.names, layout.times.rename(None)
    codes = np.zeros(len(times), np.int8) if names is None else names.codes
    if options.timezone:
        times = clock.in_zone(times, codes, options.timezone)
    if isinstance(like, pd.DatetimeIndex) and isinstance(times, pd.DatetimeIndex):
        times = clock.in_zone(times, codes, like.tz) if like.tz else times.tz_localize(None)
    if options.freq and options.duplicates and isinstance(times, pd.DatetimeIndex):
        times = _binned(times, options.freq, options.duplicates, usual)
    ticks = clock.ticks_of(times)
    same = codes[1:] == codes[:-1]
    if (codes[1:] < codes[:-1]).any() or (same & (ticks[1:] < ticks[:-1])).any():
        order = np.lexsort((ticks, codes))
        values, known = ({n: some[n][order] for n in some} for some in (values, known))
        ticks, codes = ticks[order], codes[order]
        same = codes[1:] == codes[:-1]
    elif not from_file:  # later edits to the caller's data must not reach ours
        values, ticks = {name: column.copy() for name, column in values.items()}, ticks.copy()
    needed = values | {name: known[name] for name in layout.covariates if name in known}
    _check_sentinels(needed, np.flatnonzero(np.append(True, ~same)), options.real_values)
    if (repeats := np.append(False, same & (ticks[1:] == ticks[:-1]))).any():
        owners = None if names is None else names.categories[codes]
        _check_repeats(needed, repeats, clock.as_times(ticks, times), owners, options, found)
        rule = options.duplicates or "mean"
        others = "mean" if rule == "sum" else rule  # sales add up, and their prices do not
        rules = dict.fromkeys(levels, "last" if rule == "last" else "first")
        values = {name: _merged(column, repeats, rule) for name, column in values.items()}
        known = {n: _merged(column, repeats, rules.get(n, others)) for n, column in known.items()}
        ticks, codes = ticks[~repeats], codes[~repeats]

    covariates = np.column_stack([np.empty((len(ticks), 0)), *known.values()])
    values = values or {"": np.full(len(ticks), np.nan)}
    ids = pd.Series()
    if names is None:
        rows = {n: Rows(ticks, values[n], covariates) for n in sorted(values, key=cells.natural)}
        if isinstance(source, pd.DataFrame) and len(rows) > 1:
            ids = pd.Series({cells.text(n): n for n in source.columns if cells.text(n) in rows})
    else:
        whole = Rows(ticks, next(iter(values.values())), covariates)
        edges = [*np.searchsorted(codes, np.arange(len(names.categories), dtype=codes.dtype)), None]
        rows = {n: whole.take(slice(*edges[at : at + 2])) for at, n in enumerate(names.categories)}
        if len(usual.ids) == 1 and not from_file:
            firsts = ~pd.Index(names.codes).duplicated()
            ids = layout.table[usual.ids[0]][firsts].set_axis(np.asarray(names[firsts]))
    totals = [name for name in rows if layout.wide and cells.TOTAL.search(name)]
    if totals and len(parts := [rows[name].values for name in rows if name not in totals]) > 1:
        totals = [name for name in totals if is_sum(rows[name].values, np.column_stack(parts))]
        found.set_aside(f"the sum of the others (set {option('target_col')} to use it)", totals)
        rows = {name: one for name, one in rows.items() if name not in totals}
    for name, one in rows.items():
        if like is None and np.isnan(one.values[0]) and np.isnan(one.values).all():
            found.skipped.setdefault(name, "it has no readings")
    if not (rows := {name: one for name, one in rows.items() if name not in found.skipped}):
        raise found.nothing_left()
    return Given(rows, times[:0], tuple(known), levels, ids)


def _columns(
    layout: Layout, options: ReadOptions, mark: Any, found: Findings, purpose: str
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], Levels]:
    """The readings, the covariates, and the levels of those that are words.

    A cell that is no number spoils the series that need it, and no other.
    """
    table, names, targets, usual = layout.table, layout.names, layout.targets, found.conventions
    wanted = layout.covariates | {name: name for name in layout.others if purpose == "whole"}
    if purpose in ("first", "whole"):
        usual.words = [n for n in wanted if _holds_words(table[wanted[n]], options.na_values)]
    numeric = [*targets, *(column for name, column in wanted.items() if name not in usual.words)]
    read, unreadable = cells.read_numbers({n: table[n] for n in numeric}, options, mark, found)
    for name, rows in unreadable.items():
        owners = pd.Index([name] * len(rows) if names is None else names[rows])
        for owner, at in zip(owners.unique(), rows[~owners.duplicated()], strict=True):
            why = (
                f"row {table.index[at]} of column {name!r} holds "
                f"{cells.text(table[name].iloc[at])[:40]!r}, which is not a number like the rest. "
                f"Correct it, list it in {option('na_values')}, or set {option('decimal')}"
            )
            if name in layout.others:
                found.notes.append(f"Set aside a column: {why}.")
                del wanted[name]
                break
            spoilt = [owner] if names is not None or name in targets else targets or [""]
            found.skipped |= dict.fromkeys(spoilt, why)
    known, levels = {}, {}
    for name, column in wanted.items():
        if name in usual.words:
            labels = labels_of(table[column])
            labels = labels.remove_categories(labels.categories.intersection(options.na_values))
            read[column] = np.where(labels.isna(), np.nan, labels.codes)
            levels[name] = tuple(labels.categories)
        known[name] = read[column]
    return {name: read[name] for name in targets}, known, levels


def _holds_words(column: pd.Series, na_values: tuple[str, ...]) -> bool:
    numbered = column.dtype == "category" and column.cat.categories.dtype.kind in "iuf"
    return numbered or cells.kind_of_column(column, na_values) == "text"


def _binned(times: pd.DatetimeIndex, freq: str, rule: str, usual: Conventions) -> pd.DatetimeIndex:
    """Each time as pandas names its period, if the rows are finer than those periods."""
    step = (calendars.stated_clock(freq).seconds or 1) * clock.SECOND
    codes, distinct = pd.factorize(times, sort=True)
    ticks = clock.ticks_of(distinct)
    if np.ptp(ticks) / step > 1e6 + 200 * len(times):
        raise WhmError(f"The times run from {distinct[0]} to {distinct[-1]}. Check those two.")
    counts = pd.Series(0, distinct).resample(calendars.offset_of(freq)).size()
    finer = counts.max() > 1 or np.ptp(clock.wall(distinct) % min(step, clock.DAY)) > 0
    gaps = np.diff(ticks)
    is_meter = finer and len(gaps) > 9 and np.quantile(gaps, 0.9) == gaps.min() < clock.DAY
    if rule == "sum" and not is_meter and not usual.binned:
        usual.absent = "zero"
    usual.binned = usual.binned or bool(finer)
    if usual.binned and step % clock.WEEK == 0:
        usual.week_label = "last"
    return counts.index.repeat(counts)[codes] if usual.binned else times


def _check_sentinels(columns: dict[str, np.ndarray], starts: np.ndarray, real: Any) -> None:
    """A run of nines far outside its series' other readings is a logger's mark for none."""
    marks, real = {name: list[float]() for name in columns}, set(map(float, real))
    for name, values in columns.items():
        ends = np.array([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)])
        for at in np.flatnonzero(_is_nines(ends).any(axis=0)):
            one = values[starts[at] : np.append(starts, len(values))[at + 1]]
            rest = one[~(suspect := _is_nines(one)) & ~np.isnan(one)]
            low, high = (rest.min(), rest.max()) if len(rest) else (0, np.inf)
            reach = max(high - low, abs(high) / 10)
            far = suspect & ((one < (0 if low >= 0 else low - reach)) | (one > high + 3 * reach))
            marks[name] += [mark for mark in one[far].round(2).tolist() if mark not in real]
    if counts := [f"{len(far):,} in column {name!r}" for name, far in marks.items() if far]:
        shown = sorted({int(n) if n % 1 == 0 else n for far in marks.values() for n in far})
        raise WhmError(
            f"The value {', '.join(map(str, shown))} looks like a mark for a missing reading: "
            f"there are {', '.join(counts[:12])}. Set {option('na_values', *shown)} to treat them "
            f"as gaps, or {option('real_values', *shown)} to keep them."
        )


def _is_nines(values: np.ndarray) -> np.ndarray:
    rounded = values.clip(-1e9, 1e9).round(2)
    return _SENTINELS[_SENTINELS[:-1].searchsorted(rounded)] == rounded


def _check_repeats(
    columns: Any, repeats: Any, times: pd.Index, names: Any, options: ReadOptions, found: Findings
) -> None:
    """`repeats` marks the rows with the series and time of the row before."""
    shared = repeats | np.append(repeats[1:], False)
    firsts = np.flatnonzero(shared & ~repeats)
    if rule := options.duplicates:
        found.notes.append(f"Took the {rule} of the readings at {len(firsts):,} repeated times.")
        return
    groups = pd.DataFrame(columns)[shared].groupby(np.cumsum(~repeats[shared]))
    differ = groups.max() > groups.min()
    clash = differ.any(axis=1).to_numpy()
    autumn = clash & (groups.size().to_numpy() == 2) & clock.comes_twice(times[firsts])
    if (stuck := clash & ~autumn).any():
        at = stuck.argmax()
        name = differ.iloc[at].idxmax() if names is None else names[firsts[at]]
        raise WhmError(
            f"Series {name!r} has different values at {times[firsts[at]]}, one of {stuck.sum():,} "
            f"such times. Set {option('duplicates')} to first, last, mean or sum; or, if the rows "
            f"belong to different series, set {option('id_col')}. {calendars.how_to_sum()}."
        )
    both = f"Set {option('timezone')} to keep both readings."
    found.tell(f"Took the mean where the clocks went back, at {{}}. {both}", times[firsts[autumn]])
    found.tell("Counted equal rows once, as at {}.", times[firsts[~clash]][:1])


def _merged(column: np.ndarray, repeats: np.ndarray, rule: str) -> np.ndarray:
    groups = pd.Series(column).groupby(np.cumsum(~repeats))
    return (groups.sum(min_count=1) if rule == "sum" else groups.agg(rule)).to_numpy(copy=True)
