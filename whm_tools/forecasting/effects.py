"""What covariates, holidays, events and the day of the month do to each series.

Their effect is taken out before anything else is learnt, and put back in the forecast. It acts on
the level plus an offset. A small offset makes it a share of the level, and a huge one an amount.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from statistics import NormalDist
from typing import Any, Self

import numpy as np
import pandas as pd

from whm_tools.forecasting.running import RunningMean
from whm_tools.forecasting.timeline import Timeline
from whm_tools.reading.clock import DAY, YEAR, month_and_day
from whm_tools.reading.read import Panel

BLOCKS = 6  # of time, which choose the penalty and give the standard errors
_AS_SHARES, _AS_AMOUNTS = 0.05, 1e4  # offsets, in mean levels
_PENALTIES = np.array([1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e6])
_KNOTS = -1, 0, 1  # where a covariate's slope may change, in standard deviations
_MOST_CURVED, _MOST_LEVELS, _MOST_SHOWN = 4, 50, 10
_ANY_HOLIDAY = "holiday", "any holiday"
MONTH_DAY = "day of the month"
_CONSTANT = "It cannot be estimated, since it never varies in this series."
_NO_CONTRAST = "It cannot be estimated, since it cannot be told from the season or the trend."
_NO_OCCASION = "It cannot be estimated, since the history has none beside a like time without it."


@dataclass(frozen=True, kw_only=True)
class Effects:
    """Arrays have a row for each fitted series, and a last one for series that come later."""

    level: np.ndarray  # effects are measured in these
    offset: np.ndarray
    terms: np.ndarray  # (terms, 2): a covariate's column, and its level, or −1 if it is a number
    curved: list[int] = field(default_factory=list)  # terms that may bend, and vary by the hour
    shown: list[int] = field(default_factory=list)  # terms that the networks see, strongest first
    seen: np.ndarray  # (series, 2, terms): the least and the most of each term
    weights: np.ndarray  # (series, columns of `_design`)
    slopes: np.ndarray  # (series, terms, 5): as used, unshrunk, its error, where low, where high
    names: list[list[str]] = field(default_factory=list)  # each dated effect's kind and name
    tables: list[np.ndarray] = field(default_factory=list)  # (series, 2, hours): weekday, weekend
    means: list[np.ndarray] = field(default_factory=list)  # (series, 3): as the slopes' first three

    @classmethod
    def fit(cls, timeline: Timeline, levels: Sequence[int]) -> Self:
        """`levels` counts those of each covariate, and is 0 for a number."""
        pairs = [(c, n) for c, count in enumerate(levels) for n in range(count > 0, count or 1)]
        terms = np.array([(c, n if levels[c] else -1) for c, n in pairs], int).reshape(-1, 2)
        terms = terms[terms[:, 1] < _MOST_LEVELS]
        values, first = timeline.values, timeline.first
        size = np.add.reduceat(np.nan_to_num(np.abs(values)), first)
        level = size / np.add.reduceat(~np.isnan(values), first, dtype=int) + 1e-3
        signed = np.fmin.reduceat(values, first) < 0
        count = len(first) + 1
        found = cls(
            level=np.append(level, np.median(level)),
            offset=np.where(np.append(signed, signed.any()), _AS_AMOUNTS, _AS_SHARES),
            terms=terms,
            seen=np.zeros((count, 2, len(terms))),
            weights=np.zeros((count, len(terms))),
            slopes=np.full((count, len(terms), 5), np.nan),
        )
        return (found._with_covariates(timeline) if len(terms) else found)._with_dates(timeline)

    @property
    def exist(self) -> bool:
        return bool(len(self.terms) or self.tables)

    def row_of(self, number: np.ndarray) -> np.ndarray:
        return np.minimum(number, len(self.level) - 1)

    def on(self, timeline: Timeline) -> np.ndarray:
        """Each row's whole effect, in mean levels."""
        effect = np.zeros(len(timeline.values), np.float32)
        for series in range(len(timeline.first)) if len(self.terms) else ():
            rows = _rows_of(timeline, series)
            weights = self.weights[self.row_of(timeline.number[series])]
            if weights.any():
                effect[rows] = self._design(timeline, series) @ weights.astype(np.float32)
        dated = _dated(timeline, any(kind == MONTH_DAY for kind, _ in self.names))
        for (kind, name), table in zip(self.names, self.tables, strict=True):
            if (on := dated.get((kind, name))) is not None:
                series_row = self.row_of(timeline.number[timeline.series[on]])
                effect[on] += table[series_row, *_cells(timeline, on, table.shape[2])]
        return effect

    def applied(self, values: np.ndarray, effect: np.ndarray, number: np.ndarray) -> np.ndarray:
        """The values with these effects. Their negatives take them out."""
        level, offset = self.level[self.row_of(number)], self.offset[self.row_of(number)]
        return values + (values + offset * level) * np.expm1((effect / (1 + offset)).clip(-5, 5))

    def term_values(self, covariates: np.ndarray, which: Sequence[int] | slice) -> np.ndarray:
        column, level = self.terms[which].T
        return np.where(level < 0, covariates[..., column], covariates[..., column] == level)

    def table(
        self, timeline: Timeline, usual: np.ndarray, panel: Panel, level: float
    ) -> pd.DataFrame:
        """Each effect on each fitted series at its `usual` value, in the user's units."""
        traits, z = timeline.traits, NormalDist().inv_cdf(0.5 + level / 200)
        series = np.flatnonzero(timeline.number < traits.fitted)
        number, usual = timeline.number[series], usual[series]
        rows = []

        def amounts(effect: np.ndarray) -> np.ndarray:
            return (self.applied(usual, effect, number) - usual) * traits.scale[number]

        def add(
            name: str, kind: str, per: str, found: np.ndarray, reach: float, units: Any, note: Any
        ) -> None:
            used, unshrunk, error = found[number].T[:3]
            low, high = (
                np.minimum(unshrunk - reach * error, used),
                np.maximum(unshrunk + reach * error, used),
            )
            columns = {"effect": used + 0 * error, "low": low, "high": high}
            rows.append(
                pd.DataFrame({"series": series, "name": name, "kind": kind, "per": per})
                .assign(**{column: units(values) for column, values in columns.items()})
                .assign(note=note)
            )

        # Student's t for the jackknife's five degrees of freedom, by Cornish and Fisher's series.
        t = z + (z**3 + z) / 20 + (5 * z**5 + 16 * z**3 + 3 * z) / 2400
        for term, (column, code) in enumerate(self.terms):
            name, (least, most) = panel.covariates[column], self.seen[number, :, term].T
            span = (
                np.where(most > least, most - least, np.nan)
                * traits.covariate_scale[number, column]
            )
            per = "one more unit"
            if code >= 0:
                per = f"{panel.categories[name][code]}, against {panel.categories[name][0]}"

            def per_unit(
                slope: np.ndarray, ends: Any = (least, most), span: Any = span
            ) -> np.ndarray:
                return (amounts(slope * ends[1]) - amounts(slope * ends[0])) / span

            low, high = map(per_unit, self.slopes[number, term, 3:].T)
            curve = [
                f"This is an average: it is {a:+.3g} at low values, and {b:+.3g} at high ones."
                for a, b in zip(low, high, strict=True)
            ]
            note = np.where(
                np.abs(high - low) > np.maximum(np.abs(low), np.abs(high)) / 2, curve, ""
            )
            note = np.where(np.isnan(self.slopes[number, term, 2]), _NO_CONTRAST, note)
            add(
                name,
                "covariate",
                per,
                self.slopes[:, term],
                t,
                per_unit,
                np.where(most > least, note, _CONSTANT),
            )
        found = {
            (kind, name): one for (kind, name), one in zip(self.names, self.means, strict=True)
        }
        for kind, name in {**timeline.events, **found}:
            means = found.get((kind, name), np.full((traits.fitted, 3), np.nan))
            note = np.where(np.isnan(means[number, 2]), _NO_OCCASION, "")
            add(name, kind, "each step that it falls on", means, z, amounts, note)
        columns = ["series", "name", "kind", "per", "effect", "low", "high", "note"]
        table = pd.concat(rows) if rows else pd.DataFrame(columns=columns).astype({"series": int})
        return table.sort_values("series", kind="stable", ignore_index=True)

    def _response(self, timeline: Timeline, rows: slice) -> np.ndarray:
        """The values on the scale on which effects add."""
        series = timeline.series[rows]
        level, offset = self.level[series], self.offset[series]
        return (1 + offset) * np.log1p((timeline.values[rows] / level - 1) / (1 + offset))

    def _design(self, timeline: Timeline, series: int, nudge: float = 0) -> np.ndarray:
        """(rows, columns): the terms, and then as many further columns for each curved one."""
        rows = _rows_of(timeline, series)
        terms = self.term_values(timeline.covariates[rows], slice(None)) + np.float32(nudge)
        columns, count = [terms], np.arange(1, len(terms) + 1)
        for values in terms.T[self.curved]:
            more = [np.maximum(values - knot, 0) for knot in _KNOTS]
            if "hours" in timeline.traits.has:
                lately = RunningMean(values)(0 * count, count, timeline.cycles[series, 0])
                waves = timeline.waves(np.arange(rows.start, rows.stop), DAY, 2)
                more += [lately, np.maximum(lately, 0), *(values * wave for wave in waves)]
                more += [more[1] * wave for wave in waves[:2]]
            columns.append(np.stack(more, axis=1, dtype=np.float32))
        return np.hstack(columns)

    def _with_covariates(self, timeline: Timeline) -> Self:
        """A robust regression of changes on changes, for each series, shrunk towards them all."""
        every, terms = range(len(timeline.first)), len(self.terms)
        ordinary = ~np.isnan(timeline.values) & ~eventful(timeline)
        some = every[:: -(-len(every) // 8)]
        values = self.term_values(timeline.covariates[:: 1 + len(ordinary) // 50_000], slice(None))
        found = self

        def grams(effects: Self, which: Sequence[int]) -> Iterator[np.ndarray]:
            return (effects._grams(timeline, series, ordinary) for series in which)

        smooth = [term for term in range(terms) if len(np.unique(values[:, term])) > 8]
        if smooth:
            gram = reduce(np.add, grams(self, some)).sum(axis=0)
            likeness = np.abs(gram[-1]) / np.sqrt(np.diag(gram) + 1e-30)
            found = replace(self, curved=sorted(smooth, key=lambda t: -likeness[t])[:_MOST_CURVED])
        if (self.offset == _AS_SHARES).any():
            amounts = replace(found, offset=np.full_like(self.offset, _AS_AMOUNTS))
            left = [np.mean([_ridge(g)[1] for g in grams(one, some)]) for one in (found, amounts)]
            found = amounts if left[1] < left[0] - 0.02 else found

        together = reduce(np.add, grams(found, every[:: -(-len(every) // 500)]))
        shared = _ridge(together, series=min(len(every), 500))[0]
        weights = np.tile(shared, (len(every) + 1, 1))
        seen, slopes, strength = self.seen.copy(), self.slopes.copy(), np.zeros(terms)
        for series, gram in enumerate(grams(found, every)):
            if len(every) > 1:
                weights[series] = _ridge(gram, shared)[0]
            design = found._design(timeline, series)
            design = design[: -timeline.horizon]
            seen[series] = design[:, :terms].min(axis=0), design[:, :terms].max(axis=0)
            slopes[series] = found._slopes(timeline, series, design, gram, weights[series])
            spread = design[:, :terms].std(axis=0)
            strength += np.nan_to_num(np.abs(slopes[series, :, 3:]).mean(axis=1) * spread)
        seen[-1] = seen[:-1, 0].min(axis=0), seen[:-1, 1].max(axis=0)
        # What never varies in a series, as its region, has no effect here. It tells series apart.
        varies = seen[-1, 0] < seen[-1, 1]
        fixed = np.flatnonzero(varies & (seen[:-1, 0] == seen[:-1, 1]).all(axis=0)).tolist()
        least = 0.1 * strength.max() if terms > _MOST_SHOWN else -1
        strong = [t for t in np.argsort(-strength, kind="stable").tolist() if strength[t] > least]
        shown = [term for term in strong if varies[term] and term not in fixed][:_MOST_SHOWN]
        shown += fixed[: 2 * _MOST_SHOWN - len(shown)]
        return replace(found, weights=weights, seen=seen, slopes=slopes, shown=shown)

    def _grams(self, timeline: Timeline, series: int, ordinary: np.ndarray) -> np.ndarray:
        """(blocks, columns + 1, columns + 1) sums of products, with the response last.

        Each row is taken less the latest in its slot, which removes the level and the seasons.
        """
        rows = _rows_of(timeline, series)
        design, response = self._design(timeline, series), self._response(timeline, rows)
        usable = ordinary[rows]
        if 2 * usable.sum() < (present := ~np.isnan(response)).sum():
            usable = present
        # Effects drift, so of a long series only the latest year is used.
        usable = np.flatnonzero(usable)[
            -int(np.clip(YEAR / timeline.step[series], 9000, 110_000)) :
        ]
        slot = np.zeros(len(usable))
        for cycle, slots in zip(timeline.cycles[series], timeline.slots[rows].T, strict=True):
            slot = slots[usable] if 1 < cycle < len(usable) / 2.5 else slot
        order = np.argsort(slot, kind="stable")
        paired = np.flatnonzero(np.diff(slot[order]) == 0)
        paired = paired[np.argsort(order[paired + 1])]
        table = np.column_stack([design, response.astype(np.float32)])
        changes = table[usable[order[paired + 1]]] - table[usable[order[paired]]]
        if len(changes) < BLOCKS:
            return np.zeros((BLOCKS, table.shape[1], table.shape[1]))
        changes[:, -1] -= np.mean(changes[:, -1])  # a steady trend
        changes[:, :-1] -= np.mean(changes[:, :-1], axis=0)
        weighted = changes
        for _ in range(2):  # Huber's weights, in units of the noise, so that series can be pooled
            gram = (weighted.T @ weighted).astype(float)
            share = 1e-3 + len(gram) / len(changes)
            penalty = np.diag(share * np.diag(gram)[:-1] + 1e-12)
            weights = np.linalg.solve(gram[:-1, :-1] + penalty, gram[:-1, -1])
            miss = np.abs(changes @ np.append(-weights, 1).astype(np.float32))
            noise = miss.mean() + np.float32(1e-4)
            weighted = changes / np.sqrt(noise * np.maximum(miss, 1.5 * noise))[:, None]
        return np.array([block.T @ block for block in np.array_split(weighted, BLOCKS)], float)

    def _slopes(
        self,
        timeline: Timeline,
        series: int,
        design: np.ndarray,
        grams: np.ndarray,
        used: np.ndarray,
    ) -> np.ndarray:
        """Each term's mean slope. Its error is the jackknife's, over the blocks."""
        terms, total = len(self.terms), grams.sum(axis=0)
        others = np.concatenate([total[None], total - grams])
        penalty = np.diag(1e-4 * np.diag(total)[:-1] + 1e-12)
        unshrunk = np.linalg.solve(others[:, :-1, :-1] + penalty, others[:, :-1, -1:])[..., 0]
        contrasts = np.tile(np.eye(terms, len(used)), (3, 1, 1))  # overall, where low, where high
        if self.curved:
            rise = (self._design(timeline, series, 0.01)[: len(design)] - design) / 0.01
            columns = np.split(np.arange(terms, len(used)), len(self.curved))
            for term, own in zip(self.curved, columns, strict=True):
                ordered = rise[np.argsort(design[:, term])][:, own]
                fifth = 1 + len(ordered) // 5
                parts = ordered, ordered[:fifth], ordered[-fifth:]
                contrasts[:, term, own] = [part.mean(axis=0) for part in parts]
        estimates = unshrunk @ contrasts[0].T
        error = np.sqrt((BLOCKS - 1) * estimates[1:].var(axis=0))
        error[np.diag(total)[:terms] < 1e-9] = np.nan
        overall, low, high = contrasts @ used
        return np.column_stack([overall, estimates[0], error, low, high])

    def _with_dates(self, timeline: Timeline) -> Self:
        """Mean departures from like times nearby, each shrunk by its evidence."""
        dated = _dated(timeline, "months" in timeline.traits.has)
        if not dated:
            return self
        left, effect = np.empty(len(timeline.values), np.float32), self.on(timeline)
        special = eventful(timeline)
        for own, part in timeline.parts():
            response = self._response(timeline, own) - effect[own]
            left[own] = _departures(part, response.astype(np.float32), special[own])
        ordinary = ~special & ~np.isnan(left)
        counts = np.add.reduceat(ordinary, timeline.first, dtype=int)
        noise = np.add.reduceat(np.where(ordinary, np.abs(left), 0), timeline.first, dtype=float)
        noise = 1.25 * (noise + 0.1) / (counts + 0.1)
        names, tables, means = [], [], []
        hours = 24 if "hours" in timeline.traits.has else 1
        general = np.zeros_like(left)
        for name, rows in dated.items():
            by_month = name[0] == MONTH_DAY
            rows = rows[ordinary[rows] if by_month else ~np.isnan(left[rows])]
            if not len(rows):
                continue
            series, cells = timeline.series[rows], _cells(timeline, rows, 1 if by_month else hours)
            days = np.minimum(timeline.step[series] / DAY, 1)
            table = _shrunk_means(left[rows], series, cells, days, noise, hours, by_month)
            if by_month and not table.any():
                continue
            used, before = table[series, *cells], left[rows]
            left[rows] -= used
            if name == _ANY_HOLIDAY:
                general[rows] = used
            elif name[0] == "holiday":
                used, before = used + general[rows], before + general[rows]
            names.append(list(name))
            tables.append(table)
            means.append(_mean_effects(used, before, series, days, noise))
        return replace(self, names=names, tables=tables, means=means)


def eventful(timeline: Timeline) -> np.ndarray:
    """Whether each row has a holiday or an event."""
    found = np.zeros(len(timeline.values), bool)
    for rows in timeline.events.values():
        found[rows] = True
    return found


def _rows_of(timeline: Timeline, series: int) -> slice:
    return slice(timeline.first[series], timeline.now[series] + timeline.horizon)


def _ridge(
    grams: np.ndarray, prior: np.ndarray | None = None, series: int = 1
) -> tuple[np.ndarray, float]:
    """Weights, and the share of the squared error that they leave in blocks they did not see.

    The ridge is adaptive: a column that does little is penalised more, and so drops out.
    """
    total = grams.sum(axis=0)
    prior = np.zeros(len(total) - 1) if prior is None else prior
    if total[-1, -1] < 1e-9:
        return prior, 1
    others = np.concatenate([total - grams, total[None]])
    gram, size = others[:, :-1, :-1], np.diag(total)[:-1] + 1e-9
    aim = (others[:, :-1, -1] - gram @ prior)[..., None]
    rough = np.linalg.solve(gram + np.diag(0.02 * size), aim)[..., 0]
    penalty = (size / (rough**2 * size / total[-1, -1] + 1e-7))[..., None] * np.eye(len(size))
    weights = prior + np.linalg.solve(gram + _PENALTIES[:, None, None, None] * penalty, aim)[..., 0]
    misses = np.concatenate([weights[:, :-1], np.full((len(weights), BLOCKS, 1), -1)], axis=2)
    errors = (misses[..., None, :] @ grams @ misses[..., None]).sum(axis=(1, 2, 3))
    # Six blocks judge roughly, so each degree of freedom must also pay for itself.
    freedom = np.linalg.solve(gram[-1] + _PENALTIES[:, None, None] * penalty[-1], gram[-1])
    best = np.argmin(errors + 8 * np.sqrt(series) * np.trace(freedom, axis1=1, axis2=2))
    return weights[best, -1], errors[best] / total[-1, -1]


def _dated(timeline: Timeline, month_days: bool) -> Mapping[tuple[str, str], np.ndarray]:
    """The rows of each dated effect, the most general first."""
    dated = dict(sorted(timeline.events.items(), key=lambda pair: -len(pair[1])))
    if holidays := [rows for (kind, _), rows in dated.items() if kind == "holiday"]:
        dated = {_ANY_HOLIDAY: np.unique(np.concatenate(holidays))} | dated
    if month_days:
        fine = (timeline.step <= DAY)[timeline.series]
        days = timeline.wall // DAY
        earliest = days[fine].min(initial=0)
        days = np.where(fine, days - earliest, -1)
        _, day, left = month_and_day(DAY * np.arange(earliest, earliest + days.max() + 1))
        day = np.append(np.where(left, day, 0), 32).astype(np.int8)[days]
        parts = np.split(np.argsort(day, kind="stable"), np.bincount(day, minlength=32).cumsum())
        dated |= {(MONTH_DAY, f"day {n}" if n else "last day"): parts[n] for n in range(31)}
    return dated


def _cells(timeline: Timeline, rows: np.ndarray, hours: int) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row is at the weekend, and its hour."""
    hour = timeline.wall[rows] % DAY * hours // DAY * (timeline.step[timeline.series[rows]] < DAY)
    return (timeline.weekday(rows) > 4).astype(int), hour


def _departures(timeline: Timeline, values: np.ndarray, special: np.ndarray) -> np.ndarray:
    """Each value less its nearest ordinary ones: in the same slot, and then on the same days."""
    short, long = timeline.slots.T
    step = timeline.step[timeline.series]
    turns = np.where(step < DAY, [long, short], [short, 0 * short])
    seasonal = (timeline.cycles[:, 0] > 1)[timeline.series]
    for turn, slot in enumerate(turns):
        group = timeline.series.astype(np.int64) * (slot.max() + 1) + slot
        order = np.argsort(group, kind="stable")
        group, ordered = group[order], values[order]
        ordinary = ~special[order] & ~np.isnan(ordered)
        their_group = np.pad(group[ordinary], 2, constant_values=-1)
        theirs, through = np.pad(ordered[ordinary], 2), ordinary.cumsum()
        places = np.array([through - ordinary, through - ordinary + 1, through + 2, through + 3])
        near = np.sort(np.where(their_group[places] == group, theirs[places], np.nan), axis=0)
        count = np.count_nonzero(~np.isnan(near), axis=0)[None]
        middle = sum(np.take_along_axis(near, at, 0)[0] for at in ((count - 1) // 2, count // 2))
        values[order] -= np.where(seasonal[order] | (turn == 0), middle / 2, 0)
    return values


def _shrunk_means(
    left: np.ndarray,
    series: np.ndarray,
    cells: tuple[np.ndarray, np.ndarray],
    days: np.ndarray,
    noise: np.ndarray,
    hours: int,
    by_month: bool,
) -> np.ndarray:
    """(series + 1, 2, hours): from all the series to each, and from the whole day to its hours.

    `days` is the share of a day that each row is. Chance alone seldom clears the threshold, which
    is stricter for the days of the month, since nobody said that those matter.
    """
    table = np.zeros((len(noise) + 1, 2, 1 if by_month else hours), np.float32)
    weekend, hour = cells
    cuts = [(1, 1)] if by_month else [(1, 1), *[(1, hours)] * (hours > 1), (2, 1)]
    threshold, sharing = 14 if by_month else 2.5, len(np.unique(series))
    for kinds, parts in cuts:
        for count in {1: None, len(noise): None}:
            shape = count, kinds, parts
            cell = np.ravel_multi_index((series % count, weekend % kinds, hour % parts), shape)
            # Series share much of their noise, so many are not as many times the evidence.
            weight = (
                np.minimum(days * parts, 1) / noise[series] ** 2 / sharing ** (0.6 * (count == 1))
            )
            miss = left - table[series, weekend, hour]
            precision, total = (
                np.bincount(cell, weight * one, np.prod(shape)).reshape(shape) for one in (1, miss)
            )
            mean = total / (precision + 1e-30)
            evidence = (mean * total).sum(axis=2) / np.count_nonzero(precision, axis=2).clip(1)
            if by_month:  # one odd day must not become a rule, so the days must also agree
                scatter = np.bincount(cell, weight * (miss - mean.flat[cell]) ** 2, mean.size)
                held = np.bincount(cell, days, mean.size)
                evidence /= np.maximum(
                    scatter / (held + 1e-9) * sharing ** (0.6 * (count == 1)), 1
                )[:, None]
                evidence *= (held > 3.5)[:, None]
            trust = (1 - (threshold / (evidence + 1e-30)) ** 2).clip(0)
            table[: None if count == 1 else -1] += (mean * trust[..., None]).astype(np.float32)
    return table


def _mean_effects(
    used: np.ndarray, found: np.ndarray, series: np.ndarray, days: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """(series, 3): the mean effect as used, as found, and the latter's standard error."""
    count = np.bincount(series, days, len(noise))
    count[count == 0] = np.nan
    used, mean, square = (
        np.bincount(series, days * one, len(noise)) / count for one in (used, found, found**2)
    )
    spread = np.sqrt(np.maximum(square - mean**2, noise**2))
    return np.column_stack([used, mean, spread / np.sqrt(count.clip(1))])
