"""Series laid out on their own calendars, and the same as they stood earlier or with more rows."""

import copy
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from whm_core.errors import WhmError, option
from whm_tools.reading.calendars import FreqError, Rows, UserSeries, lay_out
from whm_tools.reading.cells import natural
from whm_tools.reading.clock import Clock, as_times, in_zone, ticks_of
from whm_tools.reading.options import Conventions, Findings, ReadOptions, listed
from whm_tools.reading.read import Given, Levels, gather


@dataclass(frozen=True, eq=False)
class Panel:
    """All else follows from the rows as they were given, which are kept for that reason."""

    series: tuple[UserSeries, ...]  # in order of name
    skipped: dict[str, str]  # the reason, by the series' name
    notes: tuple[str, ...]
    categories: Levels  # the levels of each covariate of words, by their code
    options: ReadOptions = field(repr=False)
    _given: Given = field(repr=False)
    _found: Findings = field(repr=False)  # by reading, before any calendar

    @property
    def covariates(self) -> tuple[str, ...]:
        return self._given.columns

    def ids(self, names: Iterable[str]) -> Any:
        """The names as an array of the type that the caller's frame had."""
        return self._given.as_ids(list(names))

    def before(self, cutoff: Any, horizon: int) -> "Panel":
        """What the rows up to the cutoff give alone, with later rows' covariates as plans."""
        like, rows = self._given.like, {}
        if isinstance(like, pd.DatetimeIndex):
            at, zone = pd.DatetimeIndex([cutoff]), self.series[0].times.tz
            at = at.tz_localize(None) if zone is None else in_zone(at, np.zeros(1), zone)
            cutoff = ticks_of(at)[0]
        for name, one in self._given.rows.items():
            end = one.ticks.searchsorted(cutoff, "right")
            # Rows at times that were then closed come between those that the horizon needs.
            kept = one.take(slice(end + 7 * horizon * bool(self.covariates)))
            if len(kept.ticks) > end:
                kept = kept._replace(values=kept.values.copy())
                kept.values[end:] = np.nan
            if end and not (np.isnan(kept.values[0]) and np.isnan(kept.values).all()):
                rows[name] = kept
        if not rows:
            raise WhmError(f"No series has a reading by {as_times(np.array([cutoff]), like)[0]}.")
        return _laid(replace(self._given, rows=rows), self.options, self._found, lenient=True)

    def updated(self, new_rows: Any, **options: Any) -> "Panel":
        """With further rows, which are read as the first were.

        Rows that a series has may be given again, and may fill its gaps, but may not change it.
        """
        chosen, rows = ReadOptions.of(**vars(self.options) | options), dict(self._given.rows)
        more, lacking, found = self._further(new_rows, chosen, "further")
        usual = self._found.conventions
        if odd := found.conventions.percents.keys() - usual.percents.keys() & {*usual.readings}:
            raise WhmError(f"{listed(odd)} is now written in %, and was not. Write it as before.")
        found.tell("Added the series {}.", [name for name in more.rows if name not in rows])
        for name, new in more.rows.items():
            if name not in rows and np.isnan(new.values).all():
                found.skipped[name] = "it has no readings"
                continue
            if name in rows and found.conventions.counted:
                new = _continuing(rows[name], new)
            both = _joined(name, rows[name], new, more.like, found) if name in rows else new
            for column in lacking:  # which is no loss, if it never varies or was planned
                at, values = np.isin(both.ticks, new.ticks), both.covariates[:, column]
                values[at & np.isnan(values)] = both.constants[column]
                if (np.isnan(values) & ~np.isnan(both.values))[at].any():
                    raise WhmError(f"The new rows lack the covariate {self.covariates[column]!r}.")
            rows[name] = both
        rows = {name: rows[name] for name in sorted(rows, key=natural)}
        ids = self._given.ids
        if len(ids) and len(added := more.ids[~more.ids.index.isin(ids.index)]):
            ids = pd.concat([ids, added])
        unread = {name: why for name, why in self._found.skipped.items() if name not in rows}
        read = Findings(usual, [*dict.fromkeys(self._found.notes + found.notes)], unread)
        read.skipped |= found.skipped
        lasting = {name: getattr(chosen, name) for name in ("absent", "freq", "week_label")}
        given = replace(self._given, rows=rows, levels=more.levels, ids=ids)
        panel = _laid(given, replace(self.options, **lasting), read, self.categories)
        for one in self.series:
            if why := panel.skipped.get(one.name):
                raise WhmError(f"The new rows do not continue series {one.name!r}: {why}.")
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
            more, lacking, found = self._further(X_df, self.options, "plans")
            for why in found.skipped.values():
                raise WhmError(f"In {option('X_df')}, {why}.")
            if len(lacking) == len(given.columns) or not more.rows.keys() & {"", *given.rows}:
                wanted = f"{listed(given.columns)}, for the series {listed(given.rows, 3)}"
                raise WhmError(f"{option('X_df')} should hold {wanted}.")
            planned, counted = more.rows, found.conventions.counted
        levels = [len(self.categories[n]) if n in given.levels else np.inf for n in given.columns]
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
                values[values >= levels] = np.nan
            answers.append((coming(one.clock, last), values))
        return answers

    def _further(self, source: Any, options: ReadOptions, purpose: str) -> tuple[Given, Any, Any]:
        """Later rows or plans in this panel's columns and codes, those they lack, and findings."""
        given, like = self._given, self.series[0].times[:0]
        found = Findings(copy.deepcopy(self._found.conventions))
        more = gather(source, options, found, purpose, like)
        if (more.like.dtype.kind == "M") != (dated := like.dtype.kind == "M"):
            wanted = "dates" if dated else "step numbers"
            raise WhmError(f"The times of further rows must be {wanted}, as the first were.")
        if list(more.rows) == ["y"] and "y" not in given.rows and not found.conventions.ids:
            if len(given.rows) > 1:
                raise WhmError("The new rows do not say which series they belong to.")
            more = replace(more, rows={self.series[0].name: more.rows["y"]})
        levels = {
            name: tuple(dict.fromkeys([*known, *more.levels.get(name, ())]))
            for name, known in given.levels.items()
        }
        lacking = [at for at, name in enumerate(given.columns) if name not in more.columns]
        return _recoded(more, given.columns, levels), lacking, found

    def stored(self) -> dict[str, Any]:
        """Four arrays, and values that JSON can hold. An id that it cannot is kept as text."""
        given, found, dated = self._given, self._found, self._given.like.dtype.kind == "M"
        arrays = map(np.concatenate, zip(*given.rows.values(), strict=True))
        about = {
            "names": list(given.rows),
            "dated": dated,
            "zone": pa.array(given.like).type.tz if dated else None,
            "levels": list(given.levels.items()),
            "categories": list(self.categories.items()),
            "ids": [given.ids.tolist(), list(given.ids.index), str(given.ids.dtype)],
            "options": vars(self.options),
            "conventions": vars(found.conventions),
            "notes": found.notes,
            "skipped": list(found.skipped.items()),
        }
        about = json.loads(json.dumps(about, default=str))
        lengths = np.array([len(one.ticks) for one in given.rows.values()])
        return about | dict(zip(Rows._fields, arrays, strict=True), lengths=lengths)

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Panel":
        parts = (np.split(stored[name], stored["lengths"].cumsum()[:-1]) for name in Rows._fields)
        rows = dict(zip(stored["names"], map(Rows, *parts), strict=True))
        like = pd.DatetimeIndex([], tz=stored["zone"]) if stored["dated"] else pd.Index([], int)
        levels, seen = ({n: tuple(some) for n, some in stored[k]} for k in ("levels", "categories"))
        ids = pd.Series(*stored["ids"][:2]).astype(stored["ids"][2])
        options, usual = ReadOptions(**stored["options"]), Conventions(**stored["conventions"])
        found = Findings(usual, list(stored["notes"]), dict(stored["skipped"]))
        return _laid(Given(rows, like, options.covariates, levels, ids), options, found, seen, True)

    @classmethod
    def from_format_1(cls, manifest: dict[str, Any]) -> "Panel":
        """From a saved model of the first format, whose series were on one clock."""
        about, series = manifest["about"], manifest["series"]
        like = pd.Index(series[0]["times"][:0])
        like = like.tz_localize(series[0]["zone"]) if series[0]["zone"] else like
        rows = {
            one["name"]: Rows(ticks_of(pd.Index(one["times"])), one["values"], one["covariates"])
            for one in series
        }
        options = ReadOptions(**about["options"] | {"covariates": about["covariates"]})
        usual = Conventions(**about.get("roles", {}))
        found = Findings(usual, list(about["notes"]), dict(about["skipped"]))
        return _laid(Given(rows, like, options.covariates, {}), options, found, lenient=True)


def as_panel(data: Any, *, covariates: Iterable[str] = (), **options: Any) -> Panel:
    """Lay out whatever `read_series` takes or gives, under the same options."""
    kept = data.attrs.get("options", {}) if isinstance(data, pd.DataFrame) else {}
    chosen, found = ReadOptions.of(**kept | options, covariates=covariates), Findings()
    given = gather(data, chosen, found)
    if chosen.freq and "freq" not in options:  # the frame may have been thinned since it was read
        with suppress(FreqError):
            return _laid(given, chosen, found)
        chosen = replace(chosen, freq=None)
    return _laid(given, chosen, found)


def _laid(
    given: Given, options: ReadOptions, read: Findings, fixed: Any = (), lenient: bool = False
) -> Panel:
    """`fixed` has the categories whose codes must stay."""
    found = Findings(read.conventions, list(read.notes), dict(read.skipped))
    given, categories = _in_order_seen(given, dict(fixed))
    series = tuple(lay_out(given.rows, given.like, options, found, lenient))
    notes = tuple(dict.fromkeys(found.notes))
    return Panel(series, found.skipped, notes, categories, options, given, read)


def _in_order_seen(given: Given, fixed: Levels) -> tuple[Given, Levels]:
    """Code levels by when they first came with a reading, so that later rows change no code."""
    levels, seen = {}, {}
    for name, known in given.levels.items():
        seen[name] = fixed.get(name, ())
        if len(seen[name]) < len(known):
            column, never = given.columns.index(name), np.iinfo(np.int64).max
            first = np.full(len(known), never)
            for rows in given.rows.values():
                codes = rows.covariates[:, column]
                read = ~np.isnan(codes + rows.values)
                np.minimum.at(first, codes[read].astype(np.intp), rows.ticks[read])
            in_order = [level for at, level in sorted(zip(first, known, strict=True)) if at < never]
            seen[name] = tuple(dict.fromkeys([*seen[name], *in_order]))
        levels[name] = tuple(dict.fromkeys([*seen[name], *known]))
    return _recoded(given, given.columns, levels), seen


def _recoded(given: Given, columns: tuple[str, ...], levels: Levels) -> Given:
    """With these columns, which are blank if it lacks them, and with codes into these levels."""
    if columns == given.columns and levels == given.levels:
        return given
    codes = {
        name: np.append(pd.Index(levels[name]).get_indexer(list(known)), np.nan)
        for name, known in given.levels.items()
    }
    rows = {}
    for series, one in given.rows.items():
        recoded = np.full((len(one.ticks), len(columns)), np.nan)
        for name, column in zip(given.columns, one.covariates.T, strict=True):
            if name in codes:
                column = codes[name][np.where(np.isnan(column), -1, column).astype(np.intp)]
            recoded[:, columns.index(name)] = column
        rows[series] = one._replace(covariates=recoded)
    return replace(given, rows=rows, columns=columns, levels=levels)


def _continuing(old: Rows, new: Rows) -> Rows:
    """Rows with no times follow on, unless they begin with all or nearly all of the series."""
    read = old.take(slice(np.flatnonzero(~np.isnan(old.values)).max(initial=-1) + 1))
    again = new.values[: len(read.values)]
    whole = len(again) == len(read.values)
    step = np.diff(old.ticks).min() if len(old.ticks) > 1 else 1
    if whole and np.isclose(again, read.values, 1e-9, 0, equal_nan=True).mean() > 0.9:
        return new._replace(ticks=old.ticks[0] + step * new.ticks)
    last = (read if old.covariates.size else old).ticks[-1]  # blank rows there are plans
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
