"""Any source of series: as one long table, or as a panel that can be cut and extended."""

import copy
import json
import os
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype

from whm_core.errors import WhmError, option
from whm_tools.reading import calendars, cells
from whm_tools.reading import clock as clocks
from whm_tools.reading.calendars import Rows, UserSeries, lay_out
from whm_tools.reading.cells import Columns
from whm_tools.reading.clock import DAY, SECOND, WEEK, Clock, as_times, in_zone, ticks_of
from whm_tools.reading.dates import read_dates
from whm_tools.reading.layout import Layout, find_layout, is_sum, labels_of
from whm_tools.reading.options import Conventions, Findings, ReadOptions, by_name, listed
from whm_tools.reading.tables import load

_NONE = "(blank)"  # among words, a blank beside a reading is a level, such as no promotion
_LASTING = ("freq", "real_values", "absent", "week_label")  # options that outlive one reading
_NINES = (999.9, 9999, 9999.9, 9999.99, 99999, 99999.9, 999999, 9999999)
_SENTINELS = np.sort([*_NINES, *np.negative([*_NINES, 99.9, 99.99, 999, 999.99, 32767, 32768])])


@dataclass(frozen=True)
class Given:
    """The rows of every series, before any calendar is found."""

    rows: dict[str, Rows]  # in order of name; plans for all series have the name ""
    like: pd.Index  # empty, and of the times' kind and zone
    columns: tuple[str, ...]  # of the covariates
    ids: pd.Series = field(default_factory=pd.Series)  # by name, as the caller's frame had them
    lacking: tuple[int, ...] = ()  # the covariates that further rows or plans did not have

    def as_ids(self, names: list[str]) -> Any:
        if ((at := self.ids.index.get_indexer(names)) < 0).any():  # those from a file
            return pd.Series([self.ids.get(n, n) for n in names] if len(self.ids) else names).values
        return self.ids.values.take(at)


@dataclass(frozen=True, eq=False)
class Panel:
    """All else follows from the rows as they were given, which are kept for that reason."""

    series: tuple[UserSeries, ...]  # in order of name
    skipped: dict[str, str]  # the reason, by the series' name
    notes: tuple[str, ...]
    options: ReadOptions = field(repr=False)
    _given: Given = field(repr=False)
    _found: Findings = field(repr=False)  # by reading, before any calendar

    @property
    def covariates(self) -> tuple[str, ...]:
        return self._given.columns

    @cached_property
    def categories(self) -> dict[str, tuple[str, ...]]:
        """The levels of each covariate of words that have come with a reading, by their code."""
        if not (words := self._found.conventions.words):
            return {}
        read = np.vstack([one.covariates[~np.isnan(one.values)] for one in self.series])
        highest = dict(zip(self.covariates, np.fmax.reduce(read, initial=-1), strict=True))
        return {n: tuple(words[n][: int(highest[n]) + 1]) for n in self.covariates if n in words}

    def ids(self, names: Iterable[str]) -> Any:
        """The names as an array of the type that the caller's frame had."""
        return self._given.as_ids(list(names))

    def before(self, cutoff: Any, horizon: int) -> "Panel":
        """What the rows up to the cutoff give alone, with later rows' covariates as plans."""
        like, read, rows = self._given.like, self._found, {}
        if isinstance(like, pd.DatetimeIndex):
            cutoff = ticks_of(in_zone(pd.DatetimeIndex([cutoff]), 0, self.series[0].times.tz))[0]
        for name, one in self._given.rows.items():
            if end := one.ticks.searchsorted(cutoff, "right"):
                # Rows at times that were then closed come between those that the horizon needs.
                kept = one.take(slice(end + 7 * horizon * bool(self.covariates)))
                values = np.append(kept.values[:end], np.full(len(kept.ticks) - end, np.nan))
                rows[name] = kept._replace(values=values) if len(values) > end else kept
        if not rows:
            raise WhmError(f"No series has a reading by {as_times(np.array([cutoff]), like)[0]}.")
        read = replace(read, conventions=replace(read.conventions, cutoff=int(cutoff)))
        return _laid(replace(self._given, rows=rows), self.options, read, lenient=True)

    def updated(self, new_rows: Any, **options: Any) -> "Panel":
        """With further rows, which are read as the first were.

        Rows that a series has may be given again, and may fill its gaps, but may not change it.
        """
        chosen, rows = ReadOptions.of(**vars(self.options) | options), dict(self._given.rows)
        more, found = self._further(new_rows, chosen, "further")
        usual = replace(self._found.conventions, words=found.conventions.words, cutoff=None)
        if odd := found.conventions.percents.keys() - usual.percents.keys() & {*usual.readings}:
            raise WhmError(f"{listed(odd)} is now written in %, and was not. Write it as before.")
        found.tell("Added the series {}.", [name for name in more.rows if name not in rows])
        for name, new in more.rows.items():
            if name in rows and found.conventions.counted:
                new = _continuing(rows[name], new)
            both = _joined(name, rows[name], new, more.like, found) if name in rows else new
            for column in more.lacking:  # which is no loss, if it never varies or was planned
                at, values = np.isin(both.ticks, new.ticks), both.covariates[:, column]
                values[at & np.isnan(values)] = both.constants[column]
                if (np.isnan(values) & ~np.isnan(both.values))[at].any():
                    raise WhmError(f"The new rows lack the covariate {self.covariates[column]!r}.")
            rows[name] = both
        rows = {name: rows[name] for name in sorted(rows, key=cells.natural)}
        if len(ids := self._given.ids) and len(added := more.ids[~more.ids.index.isin(ids.index)]):
            ids = pd.concat([ids, added])
        unread = {n: why for n, why in self._found.skipped.items() if n not in rows} | found.skipped
        read = Findings(usual, [*dict.fromkeys(self._found.notes + found.notes)], unread)
        lasting = replace(self.options, **{name: getattr(chosen, name) for name in _LASTING})
        panel = _laid(replace(self._given, rows=rows, ids=ids), lasting, read)
        if broken := {s.name: why for s in self.series if (why := panel.skipped.get(s.name))}:
            raise WhmError(f"The new rows do not continue their series. {by_name(broken)}")
        return panel

    def read(self, data: Any, **options: Any) -> "Panel":
        """Other data, read under this panel's options."""
        usual = {name: value for name, value in vars(self.options).items() if value}
        if "ds" in getattr(data, "columns", ()):  # it may have the standard columns instead
            usual = {n: v for n, v in usual.items() if not n.endswith("_col") or v in data.columns}
        return as_panel(data, **usual | options)

    def ahead(self, horizon: int, X_df: Any = None) -> list[tuple[pd.Index, np.ndarray]]:
        """Each series' coming times, and its covariates at them: (horizon, covariates).

        Those come from `X_df`, or else from rows with no value, or else from the past if they
        never varied. They are NaN if unknown, as is a level that no row with a value has had.
        """
        given, planned, counted = self._given, {}, False
        if X_df is not None:
            if not self.covariates:
                raise WhmError(f"{option('X_df')} is for covariates, and none were named.")
            more, found = self._further(X_df, self.options, "plans")
            for why in found.skipped.values():
                raise WhmError(f"In {option('X_df')}, {why}.")
            if len(more.lacking) == len(given.columns) or not more.rows.keys() & {"", *given.rows}:
                wanted = f"{listed(given.columns)}, for the series {listed(given.rows, 3)}"
                raise WhmError(f"{option('X_df')} should hold {wanted}.")
            planned, counted = more.rows, found.conventions.counted
        counts = {name: len(levels) for name, levels in self.categories.items()}
        unseen = np.array([counts.get(name, np.inf) for name in given.columns])
        coming = cache(lambda clock, last: clock.after(last, horizon))

        @cache
        def match(clock: Clock, last: Any, ticks: bytes) -> np.ndarray:
            times = as_times(np.frombuffer(ticks, np.int64), given.like)
            return clock.match(coming(clock, last), times)

        answers = []
        for one in self.series:
            last, values = one.times[-1], np.empty((horizon, len(given.columns)))
            if self.covariates:
                own, tick = given.rows[one.name], ticks_of(one.times)[-1]
                end = max(own.ticks.searchsorted(tick, "right"), 1)
                values[:] = own.take(slice(end)).constants
                if (plan := planned.get(one.name, planned.get(""))) and counted:
                    plan = plan._replace(ticks=tick + one.clock.step * (plan.ticks + 1))
                for rows in (own.take(slice(end, None)), plan):
                    if rows and len(rows.ticks):
                        stated = rows.covariates[at := match(one.clock, last, rows.ticks.tobytes())]
                        np.copyto(values, stated, where=(at >= 0)[:, None] & ~np.isnan(stated))
                values[values >= unseen] = np.nan
            answers.append((coming(one.clock, last), values))
        return answers

    def start_of(self, X_df: Any, horizon: int) -> Any:
        """Where a whole horizon of plans begins, if blank rows lead up to it: they were a gap."""
        plans = self._further(X_df, self.options, "plans")[0].rows.values()
        last = max(rows.ticks[-1] for rows in self._given.rows.values())
        start = self.series[0].clock.after(as_times(np.array([last]), self.series[0].times)[0], 1)
        whole = all(len(p.ticks) >= horizon and p.ticks[0] == ticks_of(start)[0] for p in plans)
        return start[0] if whole else None

    def _further(self, source: Any, options: ReadOptions, purpose: str) -> tuple[Given, Findings]:
        """Later rows or plans, in this panel's columns and codes."""
        given, like = self._given, self.series[0].times[:0]
        found = Findings(copy.deepcopy(self._found.conventions))
        more = _gather(source, options, found, purpose, like)
        if (more.like.dtype.kind == "M") != (dated := like.dtype.kind == "M"):
            wanted = "dates" if dated else "step numbers"
            raise WhmError(f"The times of further rows must be {wanted}, as the first were.")
        if list(more.rows) == ["y"] and "y" not in given.rows and not found.conventions.ids:
            if len(given.rows) > 1:
                raise WhmError("The new rows do not say which series they belong to.")
            more = replace(more, rows={self.series[0].name: more.rows["y"]})
        return more, found

    def stored(self) -> dict[str, Any]:
        """Four arrays, and values that JSON can hold. An id that it cannot is kept as text."""
        given, found, dated = self._given, self._found, self._given.like.dtype.kind == "M"
        rows, lengths = _end_to_end(given.rows)
        about: Any = {"options": vars(self.options), "conventions": vars(found.conventions)}
        about |= {"names": [*given.rows], "notes": found.notes, "skipped": [*found.skipped.items()]}
        about["zone"] = dated and pa.array(given.like).type.tz  # False for steps, None if local
        about["ids"] = [given.ids.tolist(), list(given.ids.index), str(given.ids.dtype)]
        return json.loads(json.dumps(about, default=str)) | rows._asdict() | {"lengths": lengths}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Panel":
        parts = (np.split(stored[name], stored["lengths"].cumsum()[:-1]) for name in Rows._fields)
        rows = dict(zip(stored["names"], map(Rows, *parts), strict=True))
        like = pd.Index([], int) if (tz := stored["zone"]) is False else pd.DatetimeIndex([], tz=tz)
        ids = pd.Series(*stored["ids"][:2]).astype(stored["ids"][2])
        options, usual = ReadOptions(**stored["options"]), Conventions(**stored["conventions"])
        found = Findings(usual, list(stored["notes"]), dict(stored["skipped"]))
        return _laid(Given(rows, like, options.covariates, ids), options, found, lenient=True)

    @classmethod
    def from_format_1(cls, manifest: dict[str, Any]) -> "Panel":
        """From a saved model of the first format, whose series were on one clock."""
        about, series = manifest["about"], manifest["series"]
        like = pd.Index(series[0]["times"][:0])
        like = like.tz_localize(series[0]["zone"]) if series[0]["zone"] else like
        parts = [(ticks_of(pd.Index(s["times"])), s["values"], s["covariates"]) for s in series]
        rows = {one["name"]: Rows(*part) for one, part in zip(series, parts, strict=True)}
        options = ReadOptions(**about["options"] | {"covariates": about["covariates"]})
        options = replace(options, week_label="first")  # as that format took every week
        usual = Conventions(**about.get("roles", {}))
        found = Findings(usual, list(about["notes"]), dict(about["skipped"]))
        return _laid(Given(rows, like, options.covariates), options, found, lenient=True)


def as_panel(data: Any, *, covariates: Iterable[str] = (), **options: Any) -> Panel:
    """Lay out whatever `read_series` takes or gives, under the same options."""
    kept = data.attrs.get("options", {}) if isinstance(data, pd.DataFrame) else {}
    chosen, found = ReadOptions.of(**kept | options, covariates=covariates), Findings()
    given = _gather(data, chosen, found, "first", None)
    if chosen.freq and "freq" not in options:  # the frame may have been thinned since it was read
        with suppress(WhmError):
            return _laid(given, chosen, found)
        chosen = replace(chosen, freq=None)
    return _laid(given, chosen, found)


def _laid(given: Given, options: ReadOptions, read: Findings, lenient: bool = False) -> Panel:
    found = Findings(read.conventions, list(read.notes), dict(read.skipped))
    series = tuple(lay_out(given.rows, given.like, options, found, lenient))
    return Panel(series, found.skipped, tuple(dict.fromkeys(found.notes)), options, given, read)


def read_series(source: Any, **options: Any) -> pd.DataFrame:
    """A path, DataFrame, Series or array as a long frame of `unique_id`, `ds` and `y`.

    The options are those of `ReadOptions`. Other columns are kept as possible covariates. What was
    set aside is told in a warning, and kept in the frame's `attrs`.
    """
    chosen, found = ReadOptions.of(**options), Findings()
    given, usual = _gather(source, chosen, found, "whole", None), found.conventions
    rows, zeros = given.rows, (chosen.absent or usual.absent) == "zero"
    if chosen.freq or zeros:
        stated = chosen if zeros else replace(chosen, absent="gap")
        laid = lay_out(rows, given.like, stated, found, lenient=False)
        rows = {one.name: rows[one.name] for one in laid}
        for one in laid if zeros else ():
            past, own = Rows(ticks_of(one.times), one.values, one.covariates), rows[one.name]
            rows[one.name] = past.then(own.take(own.ticks > past.ticks[-1]))
    (ticks, values, covariates), lengths = _end_to_end(rows)
    if zone := clocks.sessions_zone(times := as_times(ticks, given.like)):
        times = times.tz_convert(zone)
        found.notes.append(f"Sessions keep the hours of {zone!r}. See {option('timezone')}.")
    series = np.arange(len(rows), dtype=np.min_scalar_type(-len(rows))).repeat(lengths)
    columns = {"unique_id": given.as_ids(list(rows)).take(series), "ds": times, "y": values}
    for name, column in zip(given.columns, covariates.T, strict=True):
        if levels := usual.words.get(name):
            column = pd.Categorical.from_codes(np.nan_to_num(column, nan=-1).astype(int), levels)
        columns[f"{name} (column)" if name in columns else name] = column
    frame, notes = pd.DataFrame(columns, copy=False), tuple(dict.fromkeys(found.notes))
    lasting = {name: getattr(chosen, name) for name in _LASTING}
    frame.attrs = {"notes": notes, "skipped": found.skipped, "options": lasting}
    frame.attrs["conventions"] = vars(replace(usual, ids=[], times=[], readings=[], words={}))
    if told := notes + (f"Skipped {by_name(found.skipped)}",) * bool(found.skipped):
        warnings.warn("\n".join(told), stacklevel=2)
    return frame


def _end_to_end(rows: dict[str, Rows]) -> tuple[Rows, np.ndarray]:
    """In Arrow's memory, since what parsing has just freed there is far faster than new pages."""
    lengths, joined = np.array([len(one.ticks) for one in rows.values()]), []
    for parts in zip(*rows.values(), strict=True):
        memory = np.frombuffer(pa.allocate_buffer(sum(p.nbytes for p in parts)), parts[0].dtype)
        joined.append(np.concatenate(parts, out=memory.reshape(lengths.sum(), *parts[0].shape[1:])))
    return Rows(*joined), lengths


def read_table(source: Any, **options: Any) -> pd.DataFrame:
    """A file or frame as cells of text, which are empty where blank."""
    table = load(source, ReadOptions.of(**options), Findings())[0].astype(object).map(cells.text)
    return table[table.ne("").any(axis=1)]


def read_times(words: Any, dayfirst: bool | None = None) -> pd.DatetimeIndex:
    """Dates and times read together, as those of one column are. NaT where a cell is none."""
    return read_dates(cells.texts(pd.Series(words, dtype=object)), dayfirst, Findings())


def _gather(source: Any, options: ReadOptions, found: Findings, purpose: str, like: Any) -> Given:
    """The rows of each series: the "first", those with their "whole" table's columns, "further"
    ones, or "plans" with no readings. The last two follow rows whose times were `like` these.
    """
    usual, from_file = found.conventions, isinstance(source, str | os.PathLike)
    told = source.attrs if isinstance(source, pd.DataFrame) else {}  # by read_series
    found.notes += told.get("notes", ())
    found.skipped |= told.get("skipped", {})
    vars(usual).update({n: v for n, v in told.get("conventions", {}).items() if v})
    if isinstance(week := getattr(getattr(source, "index", None), "freq", None), pd.offsets.Week):
        usual.week_label = "last" if week.weekday else "either"  # Mondays may be starts
    table, mark = load(source, options, found)
    layout = find_layout(table, options, found, from_file, purpose)
    usual.counted = not usual.times or bool(told.get("conventions", {}).get("counted"))
    if purpose != "whole":
        found.tell(f"Not used, unless named in {option('covariates')}: {{}}.", layout.others)
    values, known = _columns(layout, options, mark, found, purpose)

    names, times = layout.names, layout.times.rename(None)
    codes = np.zeros(len(times), np.int8) if names is None else names.codes
    if options.timezone:
        times = in_zone(times, codes, options.timezone)
    if isinstance(like, pd.DatetimeIndex) and isinstance(times, pd.DatetimeIndex):
        times = in_zone(times, codes, like.tz)
    if options.freq and options.duplicates and isinstance(times, pd.DatetimeIndex):
        times = _binned(times, options.freq, options.duplicates, usual)
    ticks, same = ticks_of(times), codes[1:] == codes[:-1]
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
        if rule := options.duplicates:
            found.notes.append(f"Took the {rule} where {repeats.sum():,} rows repeat a time.")
        else:
            _check_repeats(needed, repeats, as_times(ticks, times), owners, found)
        others = (
            rule if rule in ("first", "last") else "mean"
        )  # sales add up, and their prices do not
        rules = dict.fromkeys(usual.words, "last" if rule == "last" else "first")
        values = {name: _merged(column, repeats, rule or "mean") for name, column in values.items()}
        known = {n: _merged(column, repeats, rules.get(n, others)) for n, column in known.items()}
        ticks, codes = ticks[~repeats], codes[~repeats]

    lacking = tuple(at for at, name in enumerate(options.covariates) if name not in known)
    blank, ids = np.broadcast_to(np.nan, len(ticks)), pd.Series()
    values, known = values or {"": blank}, dict.fromkeys(options.covariates, blank) | known
    covariates = np.column_stack([np.empty((len(ticks), 0)), *known.values()])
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
    empty = (n for n, r in rows.items() if np.isnan(r.values[0]) and np.isnan(r.values).all())
    found.skipped = {n: "it has no readings" for n in empty if like is None} | found.skipped
    if not (rows := {name: one for name, one in rows.items() if name not in found.skipped}):
        raise found.nothing_left()
    return Given(rows, times[:0], tuple(known), ids, lacking)


def _columns(
    layout: Layout, options: ReadOptions, mark: Any, found: Findings, purpose: str
) -> tuple[Columns, Columns]:
    """The readings and the covariates. A cell that is no number spoils only its own series."""
    table, names, targets, usual = layout.table, layout.names, layout.targets, found.conventions
    wanted = layout.covariates | {name: name for name in layout.others if purpose == "whole"}
    for name, column in wanted.items() if purpose in ("first", "whole") else ():
        if _holds_words(table[column], options.na_values):
            usual.words[name] = []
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
    for name in wanted.keys() & usual.words.keys():
        # Levels are coded by when they first came with a reading, so later rows change no code.
        labels, blank = labels_of(table[wanted[name]]), np.isnan([read[n] for n in targets]).all(0)
        if purpose != "whole" and (_NONE in usual.words[name] or (labels.isna() & ~blank).any()):
            labels = labels.set_categories(labels.categories.union([_NONE])).fillna(_NONE)
        first = pd.Series(np.where(blank, np.inf, ticks_of(layout.times)))
        by_time = sorted(first.groupby(labels, observed=True).min().items(), key=lambda p: p[::-1])
        new = [level for level, _ in by_time if level not in options.na_values]
        usual.words[name] = list(dict.fromkeys(usual.words[name] + new))
        codes = labels.set_categories(usual.words[name]).codes
        read[wanted[name]] = np.where(codes < 0, np.nan, codes)
    return {name: read[name] for name in targets}, {name: read[wanted[name]] for name in wanted}


def _holds_words(column: pd.Series, na_values: tuple[str, ...]) -> bool:
    """Categories, text, or a few labels of which some are text, as in 10%, 20% and BOGO."""
    if column.dtype.kind in "iufb" or is_numeric_dtype(getattr(column.dtype, "categories", None)):
        return column.dtype == "category"
    kinds = [cells.kind_of_cell(c) for c in column.unique()[:13] if cells.text(c) not in na_values]
    return "text" in (kinds if len(kinds) < 12 else [cells.kind_of_column(column, na_values)])


def _binned(times: pd.DatetimeIndex, freq: str, rule: str, usual: Conventions) -> pd.DatetimeIndex:
    """Each time as pandas names its period, if the rows are finer than those periods."""
    step = (calendars.stated_clock(freq).seconds or 1) * SECOND
    codes, distinct = pd.factorize(times, sort=True)
    if np.ptp(ticks := ticks_of(distinct)) / step > 1e6 + 200 * len(times):
        raise WhmError(f"The times run from {distinct[0]} to {distinct[-1]}. Check those two.")
    counts = pd.Series(0, distinct).resample(calendars.offset_of(freq)).size()
    finer = counts.max() > 1 or np.ptp(clocks.wall(distinct) % min(step, DAY)) > 0
    gaps = np.diff(ticks)
    is_meter = finer and len(gaps) > 9 and np.quantile(gaps, 0.9) == gaps.min() < DAY
    if rule == "sum" and not is_meter and not usual.binned:
        usual.absent = "zero"
    usual.binned = usual.binned or bool(finer)
    if usual.binned and step % WEEK == 0:
        usual.week_label = "last"
    return counts.index.repeat(counts)[codes] if usual.binned else times


def _check_sentinels(columns: Columns, starts: np.ndarray, real: Any) -> None:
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


def _check_repeats(columns: Columns, repeats: Any, times: Any, names: Any, found: Findings) -> None:
    """`repeats` marks the rows with the series and time of the row before."""
    shared = repeats | np.append(repeats[1:], False)
    firsts = np.flatnonzero(shared & ~repeats)
    groups = pd.DataFrame(columns)[shared].groupby(np.cumsum(~repeats[shared]))
    differ = groups.max() > groups.min()
    clash = differ.any(axis=1).to_numpy()
    autumn = clash & (groups.size().to_numpy() == 2) & clocks.comes_twice(times[firsts])
    for at in np.flatnonzero(stuck := clash & ~autumn):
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


def _continuing(old: Rows, new: Rows) -> Rows:
    """Rows with no times follow on, unless they begin with all or nearly all of the series."""
    end = np.flatnonzero(~np.isnan(old.values)).max(initial=-1) + 1
    read, again = old.values[:end], new.values[:end]
    step = np.diff(old.ticks).min() if len(old.ticks) > 1 else 1
    if len(again) == len(read) and np.isclose(again, read, 1e-9, 0, equal_nan=True).mean() > 0.9:
        return new._replace(ticks=old.ticks[0] + step * new.ticks)
    last = old.ticks[end - 1 if old.covariates.size else -1]  # blank rows there are plans
    return new._replace(ticks=last + step * (new.ticks + 1))


def _joined(name: str, old: Rows, new: Rows, like: pd.Index, found: Findings) -> Rows:
    if new.ticks[0] > old.ticks[-1]:
        return old.then(new)
    early = new.ticks < old.ticks[np.isnan(old.values).argmin()]
    if not np.isnan(new.values[early]).all():
        found.notes.append(f"Left out rows from before {name!r} begins. To use them, fit again.")
    new = new.take(~early)
    ticks = np.union1d(old.ticks, new.ticks)
    had, now = np.full((2, len(ticks), 1 + old.covariates.shape[1]), np.nan)
    for table, rows in ((had, old), (now, new)):
        table[ticks.searchsorted(rows.ticks)] = np.column_stack([rows.values, rows.covariates])
    settled = ~np.isnan(had[:, :1])  # a row with no reading holds only plans, which may change
    changed = (settled & ~np.isnan(now[:, :1]) & (np.abs(had - now) > 1e-9 * np.abs(had))).any(1)
    if changed.any():
        raise WhmError(
            f"Series {name!r} already has another value at {as_times(ticks[changed], like)[0]}. "
            "To revise its history, fit again."
        )
    both = np.where(np.isnan(now) | (settled & ~np.isnan(had)), had, now)
    return Rows(ticks, both[:, 0].copy(), both[:, 1:])
