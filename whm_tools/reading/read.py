"""Any source of series, as each one's rows in order of time, and as one long table."""

import os
import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whm_core.errors import WhmError, option
from whm_tools.reading import calendars, cells, clock
from whm_tools.reading.dates import read_dates
from whm_tools.reading.layout import Layout, find_layout, is_sum, labels_of
from whm_tools.reading.options import Conventions, Findings, ReadOptions, by_name
from whm_tools.reading.tables import load

_NINES = (999.9, 9999, 9999.9, 9999.99, 99999, 99999.9, 999999, 9999999)
_SENTINELS = [*_NINES, *np.negative([*_NINES, 99.9, 99.99, 999, 999.99, 32767, 32768])]


class Rows(NamedTuple):
    """One series as it was given, in order of time, with each time once."""

    ticks: np.ndarray
    values: np.ndarray
    covariates: np.ndarray  # (rows, columns)

    def take(self, rows: slice | np.ndarray) -> "Rows":
        return Rows(self.ticks[rows], self.values[rows], self.covariates[rows])

    @property
    def constants(self) -> np.ndarray:
        """The value of each covariate that never varies, and NaN for the others."""
        low, high = np.fmin.reduce(self.covariates), np.fmax.reduce(self.covariates)
        return np.where(low == high, low, np.nan)

    def on(self, grid: calendars.Grid, absent: float) -> "Rows":
        """With a row for each step, and this value for those that had none."""
        if grid.rows is None:
            return self
        laid, lacking = self.take(grid.rows), grid.rows < 0
        laid.values[lacking], laid.covariates[lacking] = absent, self.constants
        return laid._replace(ticks=clock.ticks_of(grid.times))


@dataclass(frozen=True)
class Given:
    """The rows of every series, before any calendar is found."""

    rows: dict[str, Rows]  # in order of name; plans for all series have the name ""
    like: pd.Index  # empty, and of the times' kind and zone
    columns: tuple[str, ...]  # of the covariates
    levels: dict[str, tuple[str, ...]]  # of the columns of words, which hold their codes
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
    given = gather(source, chosen, found, keep_others=True)
    rows, absent = given.rows, chosen.absent or found.conventions.absent
    if chosen.freq or absent == "zero":
        grids = calendars.grids_of(given.like, rows, chosen.freq, None, found)
        rows = {name: rows[name] for name in grids}
        if absent == "zero":
            rows = {name: rows[name].take(span).on(grid, 0) for name, (span, grid) in grids.items()}
    whole = Rows(*map(np.concatenate, zip(*rows.values(), strict=True)))
    series = np.repeat(np.arange(len(rows)), [len(one.ticks) for one in rows.values()])
    times = clock.as_times(whole.ticks, given.like)
    if zone := clock.sessions_zone(times):
        found.notes.append(f"The sessions keep the hours of {zone}. See {option('timezone')}.")
    columns = {"unique_id": given.as_ids(list(rows)).take(series)}
    columns |= {"ds": times.tz_convert(zone) if zone else times, "y": whole.values}
    for name, values in zip(given.columns, whole.covariates.T, strict=True):
        if name in given.levels:
            values = pd.Categorical.from_codes(
                np.nan_to_num(values, nan=-1).astype(int), given.levels[name]
            )
        columns[f"{name} (column)" if name in columns else name] = values
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs = {"notes": tuple(dict.fromkeys(found.notes)), "skipped": found.skipped}
    frame.attrs["options"] = {
        n: getattr(chosen, n) for n in ("freq", "real_values", "absent", "week_label")
    }
    frame.attrs["conventions"] = found.conventions.spelling | {"counted": found.conventions.counted}
    if told := [
        *frame.attrs["notes"],
        *[f"Skipped {by_name(found.skipped)}"] * bool(found.skipped),
    ]:
        warnings.warn("\n".join(told), stacklevel=2)
    return frame


def read_table(source: Any, **options: Any) -> pd.DataFrame:
    """A file or frame as cells of text, which are empty where blank."""
    table = load(source, ReadOptions.of(**options), Findings())[0].astype(object).map(cells.text)
    return table[table.ne("").any(axis=1)]


def read_times(words: Any, dayfirst: bool | None = None) -> pd.DatetimeIndex:
    """Dates and times read together, as those of one column are. NaT where a cell is none."""
    return read_dates(cells.texts(pd.Series(words, dtype=object)), dayfirst, Findings())


def gather(
    source: Any,
    options: ReadOptions,
    found: Findings,
    like: pd.Index | None = None,
    *,
    plans: bool = False,
    keep_others: bool = False,
) -> Given:
    """The rows of each series. If earlier ones had times `like` these, they are further rows."""
    usual, from_file = found.conventions, isinstance(source, str | os.PathLike)
    told = source.attrs if isinstance(source, pd.DataFrame) else {}  # by read_series
    found.notes += told.get("notes", ())
    found.skipped |= told.get("skipped", {})
    vars(usual).update({n: v for n, v in told.get("conventions", {}).items() if v})
    index = getattr(source, "index", None)
    if isinstance(index, pd.DatetimeIndex) and isinstance(index.freq, pd.offsets.Week):
        usual.week_label = "last" if index.freq.weekday else "either"  # Mondays may be starts
    table, mark = load(source, options, found)
    purpose = "first" if like is None else "plans" if plans else "further"
    layout = find_layout(table, options, found, from_file, purpose)
    usual.counted = not usual.times or bool(told.get("conventions", {}).get("counted"))
    if not keep_others:
        found.tell(f"Not used, unless named in {option('covariates')}: {{}}.", layout.others)
    values, known, levels = _columns(layout, options, mark, found, like is None, keep_others)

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
        values, known = (
            {n: column[order] for n, column in some.items()} for some in (values, known)
        )
        ticks, codes = ticks[order], codes[order]
        same = codes[1:] == codes[:-1]
    elif not from_file:  # later edits to the caller's data must not reach ours
        values, ticks = {name: column.copy() for name, column in values.items()}, ticks.copy()
    needed = values | {n: known[n] for n in layout.covariates if n in known and n not in levels}
    _check_sentinels(needed, np.flatnonzero(np.append(True, ~same)), options.real_values)
    if (repeats := np.append(False, same & (ticks[1:] == ticks[:-1]))).any():
        owners = None if names is None else names.categories[codes]
        stamps = clock.as_times(ticks, times)
        _merge_repeats(values, known, levels, repeats, stamps, owners, options, found)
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
            firsts = np.flatnonzero(~pd.Index(names.codes).duplicated())
            ids = (
                layout.table[usual.ids[0]]
                .iloc[firsts]
                .set_axis(names.categories[names.codes[firsts]])
            )
    for name, one in rows.items():
        if like is None and np.isnan(one.values[0]) and np.isnan(one.values).all():
            found.skipped.setdefault(name, "it has no readings")
    if not (rows := {name: one for name, one in rows.items() if name not in found.skipped}):
        raise found.nothing_left()
    return Given(rows, times[:0], tuple(known), levels, ids)


def _columns(
    layout: Layout, options: ReadOptions, mark: Any, found: Findings, first: bool, others: bool
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], dict[str, tuple[str, ...]]]:
    """The readings, the covariates, and the levels of those that are words.

    A cell that is no number spoils the series that need it, and no other.
    """
    table, names, targets, usual = layout.table, layout.names, layout.targets, found.conventions
    wanted = layout.covariates | {name: name for name in layout.others if others}
    if first:
        kinds = {n: cells.kind_of_column(table[c], options.na_values) for n, c in wanted.items()}
        usual.words = [n for n in wanted if kinds[n] == "text" or _is_category(table[wanted[n]])]
    numeric = [*targets, *(column for name, column in wanted.items() if name not in usual.words)]
    read, unreadable = cells.read_numbers({n: table[n] for n in numeric}, options, mark, found)
    for name, rows in unreadable.items():
        owners = pd.Index([name] * len(rows) if names is None else names[rows])
        for owner, at in zip(owners.unique(), rows[~owners.duplicated()], strict=True):
            why = (
                f"row {table.index[at]} of column {name!r} holds {cells.text(table[name].iloc[at])[:40]!r}, "
                f"which is not a number like the rest. Correct it, list it in {option('na_values')}, or set {option('decimal')}"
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
            read[column], levels[name] = (
                np.where(labels.isna(), np.nan, labels.codes),
                tuple(labels.categories),
            )
        known[name] = read[column]
    parts = [name for name in targets if not cells.TOTAL.search(name)]
    totals = [name for name in targets if cells.TOTAL.search(name) and len(parts) > 1]
    totals = [n for n in totals if is_sum(read[n], np.column_stack([read[part] for part in parts]))]
    found.set_aside(f"the sum of the other series (set {option('target_col')} to use it)", totals)
    return {name: read[name] for name in targets if name not in totals}, known, levels


def _is_category(column: pd.Series) -> bool:
    return column.dtype == "category" and column.cat.categories.dtype.kind in "iuf"


def _binned(times: pd.DatetimeIndex, freq: str, rule: str, usual: Conventions) -> pd.DatetimeIndex:
    """Each time as that of its period, named as pandas names it, if the rows are finer than those."""
    step = (calendars.stated_clock(freq).seconds or 1) * clock.SECOND
    codes, distinct = pd.factorize(times, sort=True)
    ticks = clock.ticks_of(distinct)
    if np.ptp(ticks) / step > 1e6 + 200 * len(times):
        raise WhmError(f"The times run from {distinct[0]} to {distinct[-1]}. Check those two.")
    counts = pd.Series(0, distinct).resample(calendars.offset_of(freq)).size()
    finer = counts.max() > 1 or np.ptp(clock.wall(distinct) % min(step, clock.DAY)) > 0
    is_meter = (
        finer
        and len(ticks) > 10
        and (np.diff(ticks) == np.diff(ticks).min()).mean() > 0.9
        and np.diff(ticks).min() < clock.DAY
    )
    if rule == "sum" and not is_meter and not usual.binned:
        usual.absent = "zero"
    usual.binned = usual.binned or bool(finer)
    if usual.binned and step % clock.WEEK == 0:
        usual.week_label = "last"
    return counts.index.repeat(counts)[codes] if usual.binned else times


def _check_sentinels(columns: dict[str, np.ndarray], starts: np.ndarray, real: Any) -> None:
    """A run of nines far outside its series' other readings is a logger's mark for none."""
    marks: dict[str, list[float]] = {}
    for name, values in columns.items():
        ends = np.array([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)])
        for at in np.flatnonzero(np.isin(ends.clip(-1e9, 1e9).round(2), _SENTINELS).any(axis=0)):
            one = values[starts[at] : np.append(starts, len(values))[at + 1]]
            suspect = np.isin(rounded := one.clip(-1e9, 1e9).round(2), _SENTINELS)
            rest = one[~suspect & ~np.isnan(one)]
            low, high = (rest.min(), rest.max()) if len(rest) else (0, np.inf)
            reach = max(high - low, abs(high) / 10)
            far = suspect & ((one < (0 if low >= 0 else low - reach)) | (one > high + 3 * reach))
            marks.setdefault(name, []).extend(
                rounded[far & ~np.isin(rounded, np.array(real, float))]
            )
    if counts := [f"{len(far):,} in column {name!r}" for name, far in marks.items() if far]:
        shown = [
            int(n) if n % 1 == 0 else float(n) for n in np.unique(np.hstack([*marks.values()]))
        ]
        raise WhmError(
            f"The value {', '.join(map(str, shown))} looks like a mark for a missing reading: there "
            f"are {', '.join(counts[:12])}. Set {option('na_values', *shown)} to treat them as "
            f"gaps, or {option('real_values', *shown)} to keep them."
        )


def _merge_repeats(
    values: dict[str, np.ndarray],
    known: dict[str, np.ndarray],
    words: Any,
    repeats: np.ndarray,
    times: pd.Index,
    names: pd.Index | None,
    options: ReadOptions,
    found: Findings,
) -> None:
    """Leave one row for each run of rows that repeat the series and time of the row before."""
    group, shared = np.cumsum(~repeats) - 1, repeats | np.append(repeats[1:], False)
    firsts, rule = np.flatnonzero(shared & ~repeats), options.duplicates
    columns = values | known
    groups = pd.DataFrame({n: column[shared] for n, column in columns.items()}).groupby(
        group[shared]
    )
    if rule is None:
        needed = [name for name in columns if name in values or name in options.covariates]
        differ = groups[needed].max() > groups[needed].min()
        clash, twice = differ.any(axis=1).to_numpy(), groups.size().to_numpy() == 2
        autumn = clash & twice & clock.at_clock_change(times[firsts], "ambiguous")
        if (stuck := clash & ~autumn).any():
            at = stuck.argmax()
            name = differ.iloc[at].idxmax() if names is None else names[firsts[at]]
            raise WhmError(
                f"Series {name!r} has different values at {times[firsts[at]]}, one of "
                f"{stuck.sum():,} such times. Set {option('duplicates')} to first, last, mean or "
                f"sum; or, if the rows belong to different series, set {option('id_col')}. "
                f"{calendars.how_to_sum()}."
            )
        found.tell(
            f"Took the mean where the clocks went back, at {{}}. Set {option('timezone')} to keep both readings.",
            times[firsts[autumn]][:3],
        )
        found.tell("Counted equal rows once, as at {}.", times[firsts[~clash]][:1])
    else:
        found.notes.append(f"Took the {rule} of the readings at {len(firsts):,} repeated times.")
    for some in (values, known):
        for name, column in some.items():
            if rule in ("first", "last") or name in words:
                merged = groups[name].agg(rule if rule == "last" else "first")
            else:  # sales add up, and their prices do not
                adds = rule == "sum" and some is values
                merged = groups[name].sum(min_count=1) if adds else groups[name].mean()
            some[name] = column[~repeats]
            some[name][group[firsts]] = merged
