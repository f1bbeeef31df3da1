"""Series laid out on their own calendars, and the same as they stood earlier or with more rows."""

import copy
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from whm_core.errors import WhmError, option
from whm_tools.reading.calendars import FreqError, Grid, absent_are_zeros, lay_out
from whm_tools.reading.cells import natural
from whm_tools.reading.clock import DAY, Clock, as_times, in_zone, ticks_of, wall
from whm_tools.reading.options import Conventions, Findings, ReadOptions, listed
from whm_tools.reading.read import Given, Rows, as_ids, gather, recalled

_NOTES = {
    "zeros": "Took steps with no row as zeros in {}. If that is wrong, set {absent}.",
    "moved": "Moved times that waver to the nearest step in {}.",
    "spring": "The gaps in {} are where the clocks went forward: set {timezone} to close them.",
    "closed": "Took days with no rows as closed, not as gaps: {}.",
    "blank": "Set aside blank rows that lie outside the calendars of {}.",
    "zone": "Sessions stamped in UTC keep the hours of {}. See {timezone}.",
    "lone": "A lone row shows no spacing, so {} took that of the other series.",
}


@dataclass(frozen=True)
class UserSeries:
    name: str
    times: pd.Index  # one a step, from its first reading to its last: dates, or whole numbers
    values: np.ndarray  # float64, NaN at gaps
    covariates: np.ndarray  # (rows, covariates), NaN where missing; words are codes 0, 1, ...
    clock: Clock

    def __getitem__(self, rows: slice | np.ndarray) -> "UserSeries":
        parts = self.times[rows], self.values[rows], self.covariates[rows]
        return UserSeries(self.name, *parts, self.clock)


@dataclass(frozen=True, eq=False)
class Panel:
    """All else follows from the rows as they were given, which are kept for that reason."""

    series: tuple[UserSeries, ...]  # in order of name
    skipped: dict[str, str]  # the reason, by the series' name
    notes: tuple[str, ...]
    categories: dict[str, tuple[str, ...]]  # the levels of each covariate of words, by their code
    options: ReadOptions = field(repr=False)
    _given: Given = field(repr=False)
    _found: Findings = field(repr=False)  # by reading, before any calendar

    @property
    def covariates(self) -> tuple[str, ...]:
        return self._given.columns

    def ids(self, names: Iterable[str]) -> Any:
        """The names as an array of the type that the caller's frame had."""
        return as_ids(list(names), self._given.ids)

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
        chosen = ReadOptions.of(**vars(self.options) | options)
        found = copy.deepcopy(self._found)
        found.skipped = {}
        more = self._further(new_rows, chosen, found, plans=False)
        clocks = {one.name: one.clock for one in self.series}
        rows = dict(self._given.rows)
        for name, new in more.rows.items():
            if name in rows:
                new = _continuing(rows[name], new, more.counted)
                new = _joined(name, rows[name], new, more.like, found)
            rows[name] = _with_constants(name, new, more)
        if len(rows) > len(self._given.rows):
            rows = {name: rows[name] for name in sorted(rows, key=natural)}
        ids = self._given.ids
        if ids is not None and more.ids is not None and not more.ids.index.isin(ids.index).all():
            ids = pd.concat([ids, more.ids[~more.ids.index.isin(ids.index)]])
        unread, found.skipped = found.skipped, self._found.skipped | found.skipped
        found.skipped = {name: why for name, why in found.skipped.items() if name not in rows}
        found.notes = list(dict.fromkeys(found.notes))
        found.conventions = replace(self._found.conventions, **found.conventions.spelling)
        given = replace(self._given, rows=rows, levels=more.levels, ids=ids)
        lasting = {name: getattr(chosen, name) for name in ("absent", "freq", "week_label")}
        panel = _laid(given, replace(self.options, **lasting), found, self)
        broken = {name: why for name, why in (panel.skipped | unread).items() if name in clocks}
        for name, why in broken.items():
            raise WhmError(f"The new rows do not continue series {name!r}: {why}.")
        return panel

    def ahead(self, horizon: int, X_df: Any = None) -> list[tuple[pd.Index, np.ndarray]]:
        """Each series' coming times, and its covariates at them: (horizon, covariates).

        Those come from `X_df`, or else from rows with no value, or else from the past if they
        never varied. They are NaN if unknown, as is a level that no row with a value has had.
        """
        like, planned = self._given.like, None
        if X_df is not None:
            if not self.covariates:
                raise WhmError(f"{option('X_df')} is for covariates, and none were named.")
            found = Findings(copy.deepcopy(self._found.conventions))
            planned = self._further(X_df, self.options, found, plans=True)
        coming: dict[tuple[Clock, int], pd.Index] = {}
        known_levels = [len(self.categories.get(name, ())) for name in self.covariates]
        is_words = np.array([name in self.categories for name in self.covariates], bool)

        @cache
        def match(key: tuple[Clock, int], ticks: bytes) -> np.ndarray:
            return key[0].match(coming[key], as_times(np.frombuffer(ticks, np.int64), like))

        answers = []
        for one in self.series:
            key = one.clock, int(ticks_of(one.times)[-1])
            if key not in coming:
                coming[key] = one.clock.after(one.times[-1], horizon)
            values = np.empty((horizon, len(self.covariates)))
            if self.covariates:
                values[:] = _constants(one.covariates)
                own = self._given.rows[one.name]
                plans = [own.take(slice(own.ticks.searchsorted(key[1], "right"), None))]
                if planned and (plan := planned.rows.get(one.name, planned.rows.get(""))):
                    ticks = ticks_of(one.clock.after(one.times[-1], len(plan.ticks))) if planned.counted else plan.ticks  # fmt: skip
                    plans.append(plan._replace(ticks=ticks))
                for plan in plans:
                    if len(plan.ticks):
                        at = match(key, plan.ticks.tobytes())
                        stated = plan.covariates[at]
                        np.copyto(values, stated, where=(at >= 0)[:, None] & ~np.isnan(stated))
                values[is_words & (values >= known_levels)] = np.nan
            answers.append((coming[key], values))
        return answers

    def _further(self, source: Any, options: ReadOptions, found: Findings, *, plans: bool) -> Given:
        """Later rows or plans, with this panel's columns and codes."""
        given, like = self._given, self.series[0].times[:0]
        more = gather(source, options, found, like, plans=plans)
        dated = isinstance(like, pd.DatetimeIndex)
        if isinstance(more.like, pd.DatetimeIndex) != dated:
            raise WhmError(
                f"The rows run {self.series[0].clock.description}, so the times of further rows "
                f"must be {'dates' if dated else 'step numbers'}."
            )
        if not plans and more.unnamed and len(given.rows) == 1:
            more = replace(more, rows=dict(zip(given.rows, more.rows.values(), strict=True)))
        levels = {
            name: tuple(dict.fromkeys([*known, *more.levels.get(name, ())]))
            for name, known in given.levels.items()
        }
        lacking = tuple(name for name in given.columns if name not in more.columns)
        return replace(_recoded(more, given.columns, levels), lacking=lacking)

    def stored(self) -> dict[str, Any]:
        """Values that JSON can hold, and four arrays."""
        given, ids = self._given, self._given.ids
        parts = zip(Rows._fields, zip(*given.rows.values(), strict=True), strict=True)
        dated = isinstance(given.like, pd.DatetimeIndex)
        return {name: np.concatenate(arrays) for name, arrays in parts} | {
            "lengths": np.array([len(one.ticks) for one in given.rows.values()]),
            "names": list(given.rows),
            "dated": dated,
            "zone": pa.array(given.like).type.tz if dated else None,
            "counted": given.counted,
            "levels": [[name, list(levels)] for name, levels in given.levels.items()],
            "categories": [[name, list(levels)] for name, levels in self.categories.items()],
            "ids": None if ids is None else _stored_ids(ids),
            "options": json.loads(json.dumps(vars(self.options))),
            "conventions": asdict(self._found.conventions),
            "notes": list(self._found.notes),
            "skipped": [list(pair) for pair in self._found.skipped.items()],
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Panel":
        whole = Rows(*(stored[name] for name in Rows._fields))
        ends = np.cumsum(stored["lengths"]).tolist()
        spans = zip(stored["names"], [0, *ends[:-1]], ends, strict=True)
        rows = {name: whole.take(slice(start, end)) for name, start, end in spans}
        like = pd.DatetimeIndex([], tz=stored["zone"]) if stored["dated"] else pd.Index([], int)
        levels, categories = (
            {name: tuple(some) for name, some in stored[part]} for part in ("levels", "categories")
        )
        ids = stored["ids"]
        ids = ids and pd.Series(ids["values"], ids["names"], object).astype(ids["type"])
        options = ReadOptions(**stored["options"])
        given = Given(rows, like, options.covariates, levels, ids, stored["counted"])
        found = Findings(
            Conventions(**stored["conventions"]), list(stored["notes"]), dict(stored["skipped"])
        )
        return _laid(given, options, found, categories=categories, lenient=True)

    @classmethod
    def from_format_1(cls, manifest: dict[str, Any]) -> "Panel":
        """From a saved model in its first format, which held one clock and no rows as given."""
        about, series = manifest["about"], manifest["series"]
        times = [pd.Index(one["times"]) for one in series]
        options = ReadOptions(**about["options"] | {"covariates": about["covariates"]})
        return cls.from_stored(
            {name: np.concatenate([one[name] for one in series]) for name in Rows._fields[1:]}
            | {
                "ticks": np.concatenate([ticks_of(one) for one in times]),
                "lengths": np.array([len(one) for one in times]),
                "names": [one["name"] for one in series],
                "dated": isinstance(times[0], pd.DatetimeIndex),
                "zone": series[0]["zone"],
                "counted": not about.get("roles", {}).get("times"),
                "levels": [],
                "categories": [],
                "ids": None,
                "options": vars(options),
                "conventions": about.get("roles", {}),
                "notes": about["notes"],
                "skipped": about["skipped"],
            }
        )


def as_panel(data: Any, *, covariates: Iterable[str] = (), **options: Any) -> Panel:
    """Lay out whatever `read_series` takes or gives, under the same options."""
    chosen, found = recalled(data, options | {"covariates": covariates})
    given = gather(data, chosen, found)
    return _laid(given, chosen, found)


def _laid(
    given: Given,
    options: ReadOptions,
    read: Findings,
    earlier: Panel | None = None,
    *,
    categories: dict[str, tuple[str, ...]] | None = None,
    lenient: bool = False,
) -> Panel:
    """Each series on its calendar. If `lenient`, one in doubt is skipped, and stops no other."""
    found = Findings(read.conventions, list(read.notes), dict(read.skipped))
    given, categories = _in_order_seen(given, earlier.categories if earlier else categories or {})
    grids = _grids(given, options, found)
    absent = options.absent or read.conventions.absent
    zeros = {
        name: absent == "zero" or (not absent and _shows_zeros(rows, grid))
        for name, (rows, grid) in grids.items()
        if grid.rows is not None and grid.rows.min() < 0
    }
    if doubtful := [name for name in zeros if zeros[name] is None]:
        # Whether an export leaves its zeros out is the same for all of its series.
        writes_zeros = any((rows.values == 0).any() for rows, _ in grids.values())
        if writes_zeros != any(zeros.values()):
            zeros |= dict.fromkeys(doubtful, not writes_zeros)
        else:
            doubt = (
                "many steps have no row, and the values do not show why. Set "
                f"{option('absent', 'zero')} if nothing was sold or counted, "
                f"{option('absent', 'gap')} if readings were lost, or {option('absent', 'closed')}"
            )
            if not lenient:
                raise WhmError(f"In {listed(doubtful, 5)}, {doubt}.")
            found.skipped |= dict.fromkeys(doubtful, doubt)

    series, told = [], {kind: list[Any]() for kind in _NOTES}
    zones = {grid.clock.zone for _, grid in grids.values()}
    told["zone"] = sorted(filter(None, zones))
    for name, (rows, grid) in grids.items():
        if name in found.skipped:
            continue
        if grid.rows is not None:
            if absent == "closed":
                grid = grid.without(grid.rows < 0)
            elif not absent and not zeros.get(name) and grid.usual is not grid:
                whole_days = np.setdiff1d(*(wall(one.times) // DAY for one in (grid, grid.usual)))
                told["closed"] += whole_days.astype("M8[D]").tolist()
                grid = grid.usual
            told["zeros"] += [name] * bool(zeros.get(name) and not options.absent)
            told["moved"] += [name] * grid.moved
            told["spring"] += [name] * grid.lacks_only_spring_hours
        if grid.rows is not None:
            told["blank"] += [name] * int(len(rows.ticks) > np.count_nonzero(grid.rows >= 0))
            rows, lacking = rows.take(grid.rows), grid.rows < 0
            rows.values[lacking] = 0 if zeros.get(name) else np.nan
            rows.covariates[lacking] = np.nan
            rows.covariates[lacking] = _constants(rows.covariates)
        told["lone"] += [name] * (len(rows.ticks) == 1 and not options.freq and given.dated)
        shown = grid.clock.zone if len(zones) == 1 else None
        times = grid.times.tz_convert(shown) if shown else grid.times
        series.append(UserSeries(name, times, rows.values, rows.covariates, grid.clock))
    if not series:
        raise found.nothing_left()
    told["closed"] = sorted(set(told["closed"]))
    spelt = {name: option(name) for name in ("absent", "timezone")}
    for kind, items in told.items():
        found.tell(_NOTES[kind].format("{}", **spelt), items)
    notes = tuple(dict.fromkeys(found.notes))
    return Panel(tuple(series), found.skipped, notes, categories, options, given, read)


def _grids(given: Given, options: ReadOptions, found: Findings) -> dict[str, tuple[Rows, Grid]]:
    """Each series' rows from its first reading to its last, and their calendar."""
    label = options.week_label or found.conventions.week_label

    @cache
    def grid_of(ticks: bytes, filled: bytes) -> Grid | WhmError:
        times = as_times(np.frombuffer(ticks, np.int64), given.like)
        try:
            return lay_out(times, np.frombuffer(filled, bool), options.freq, label)
        except WhmError as error:
            return error

    grids, contradicted = {}, None
    for name, rows in given.rows.items():
        filled = ~np.isnan(rows.values)
        if not (filled[0] and filled[-1]):
            if not filled.any():
                found.skipped[name] = "it has no readings"
                continue
            span = slice(filled.argmax(), len(filled) - filled[::-1].argmax())
            rows, filled = rows.take(span), filled[span]
        grid = grid_of(rows.ticks.tobytes(), filled.tobytes())
        if isinstance(grid, WhmError):
            found.skipped[name] = str(grid)
            contradicted = grid if isinstance(grid, FreqError) else contradicted
        else:
            grids[name] = rows, grid
    if contradicted and not grids:
        raise contradicted
    lone = [name for name, (rows, _) in grids.items() if len(rows.ticks) == 1]
    if lone and given.dated and not options.freq:
        clocks = Counter(grid.clock for rows, grid in grids.values() if len(rows.ticks) > 1)
        if not clocks:
            raise WhmError(
                f"No series has more than one reading. Check {option('id_col')} and "
                f"{option('time_col')}, or set {option('freq')}."
            )
        for name in lone:
            rows, grid = grids[name]
            grids[name] = rows, replace(grid, clock=clocks.most_common(1)[0][0])
    return grids


def _shows_zeros(rows: Rows, grid: Grid) -> bool | None:
    assert grid.rows is not None
    absent = grid.rows < 0
    return absent_are_zeros(np.where(absent, np.nan, rows.values[grid.rows]), absent)


def _constants(covariates: np.ndarray) -> np.ndarray:
    """The value of each column that never varies, and NaN for the others."""
    low, high = np.fmin.reduce(covariates), np.fmax.reduce(covariates)
    return np.where(low == high, low, np.nan)


def _in_order_seen(
    given: Given, fixed: dict[str, tuple[str, ...]]
) -> tuple[Given, dict[str, tuple[str, ...]]]:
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


def _recoded(given: Given, columns: tuple[str, ...], levels: dict[str, tuple[str, ...]]) -> Given:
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


def _continuing(old: Rows, new: Rows, counted: bool) -> Rows:
    """Rows with no times follow on, unless they begin with all or nearly all of the series."""
    if not counted:
        return new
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
        return Rows(*map(np.concatenate, zip(old, new, strict=True)))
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


def _with_constants(name: str, rows: Rows, more: Given) -> Rows:
    """New rows may lack a covariate that never varies, or that was planned."""
    for column in more.lacking:
        values = rows.covariates[:, more.columns.index(column)]
        unknown = np.isnan(values) & np.isin(rows.ticks, more.rows[name].ticks)
        values[unknown] = _constants(values[:, None])
        if np.isnan(values[unknown & ~np.isnan(rows.values)]).any():
            raise WhmError(f"The new rows of {name!r} lack the covariate {column!r}.")
    return rows


def _stored_ids(ids: pd.Series) -> dict[str, Any]:
    """An id that JSON cannot hold is kept as its text."""
    values = [one if isinstance(one, int | float | str) else str(one) for one in ids.tolist()]
    return {"names": list(ids.index), "values": values, "type": str(ids.dtype)}
