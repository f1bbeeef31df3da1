"""The episodes that are listed for each query: the heaviest that lie apart, with the reasons."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from whm_core.retrieval.pattern import pattern_keys
from whm_tools.forecasting.fitted import Present
from whm_tools.forecasting.memory import Weighed
from whm_tools.forecasting.timeline import Timeline
from whm_tools.reading.clock import DAY, WEEK, YEAR

_COVARIATES_TOLD = 4


def number(value: float, scale: float, *, signed: bool = False) -> str:
    """With as many decimals as matter in a series that varies by `scale`."""
    decimals = max(0, 2 - math.floor(math.log10(scale)))
    return f"{round(value, decimals) + 0:{'+' * signed},.{decimals}f}".replace("-", "−")


@dataclass(frozen=True)
class Episodes:
    """An entry for each episode, in order of query and then of rank."""

    present: Present
    query: np.ndarray  # anchors
    rank: np.ndarray
    anchor: np.ndarray
    weight: np.ndarray
    rests_on: np.ndarray
    expected: np.ndarray  # (episodes, steps): by the guide, at the time

    @classmethod
    def of(cls, present: Present, weighed: Iterable[Weighed], k: int, spacing: int | None) -> Self:
        parts = []
        for one in weighed:
            query, column = _heaviest_apart(present.timeline, one, k, spacing)
            windows, anchor = one.pool.windows[column], one.queries.anchor[query]
            rank = 1 + np.arange(len(query)) - query.searchsorted(query)
            expected = present.memory.in_units(windows.centre, windows)
            weight, rests_on = one.shares[query, column], one.rests_on[query]
            parts.append((anchor, rank, windows.anchor, weight, rests_on, expected))
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = np.argsort(columns[0], kind="stable")
        return cls(present, *(column[order] for column in columns))

    def outcomes(self) -> pd.DataFrame:
        present, timeline = self.present, self.present.timeline
        rows, horizon = timeline.future(self.anchor), timeline.horizon
        return pd.DataFrame(
            {
                "unique_id": present.ids(timeline.series[self.query].repeat(horizon)),
                "rank": self.rank.repeat(horizon),
                "analog_id": present.ids(timeline.series[rows].ravel()),
                "step": np.tile(np.arange(1, horizon + 1), len(rows)),
                "ds": present.times(rows),
                "y": present.readings[rows].ravel(),
                "expected": self.expected.ravel(),
            }
        )

    def analogs(self) -> pd.DataFrame:
        present, timeline = self.present, self.present.timeline
        future = timeline.future(self.anchor)
        start = self.anchor - np.minimum(timeline.age(self.anchor), timeline.traits.lookback)
        (then, shape), (now, todays_shape) = self._pasts(self.anchor), self._pasts(self.query)
        table = pd.DataFrame(
            {
                "unique_id": present.ids(timeline.series[self.query]),
                "rank": self.rank,
                "analog_id": present.ids(timeline.series[self.anchor]),
                "start": present.times(start),
                "end": present.times(self.anchor - 1),
                "score": (self.weight * self.rests_on).astype(float),
                "weight": self.weight.astype(float),
                "rests_on": self.rests_on.astype(float),
                "outcome_start": present.times(self.anchor),
                "outcome_end": present.times(future[:, -1]),
                "day_type": _day_types(timeline, self.anchor),
                "level_gap": then - now,
                "likeness": np.einsum("er,er->e", shape, todays_shape, dtype=float).clip(-1, 1),
                "expected": self.expected.mean(axis=1),
                "happened": np.nanmean(present.readings[future], axis=1),
                "peak": np.nanmax(present.readings[future], axis=1),
            }
        )
        return table.assign(why=pd.array(self._reasons(table), str))

    def _pasts(self, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each one's mean, and its shape, in which a gap counts for nothing."""
        timeline = self.present.timeline
        past = timeline.past(anchors, timeline.values)
        with warnings.catch_warnings(action="ignore"):  # a past may be all gaps
            level = np.nanmean(past, axis=1)
        shape = pattern_keys(np.nan_to_num(past - level[:, None]))
        return timeline.in_units(level, anchors), shape

    def _reasons(self, table: pd.DataFrame) -> list[str]:
        present, timeline = self.present, self.present.timeline
        source, asking = timeline.series[self.anchor], timeline.series[self.query]
        moves, level = 3 * timeline.traits.scale, np.abs(timeline.traits.origin)
        scales = np.where(moves > 1e-6 * level, moves, level)[timeline.number[source]]
        today = _day_types(timeline, self.query)
        then, now = self._covariates(self.anchor), self._covariates(self.query)
        age, age_now = timeline.age(self.anchor), timeline.age(self.query)
        reasons = []
        for at, row in enumerate(table.itertuples()):
            why, scale = [], scales[at]
            if kind := str(row.day_type):
                since = ", as now" if kind == today[at] else f" (now: {today[at] or 'no event'})"
                why.append(kind[0].upper() + kind[1:] + since)
            if source[at] != asking[at]:
                why.append(f"From {present.names[source[at]]}")
                if age_now[at] < 2 * timeline.traits.lookback:
                    why[-1] += f", {age[at]} steps after it began (now: {age_now[at]})"
            elif not np.isnan(row.level_gap):
                why.append(f"Level {number(row.level_gap, scale, signed=True)} against now")
            why.append(f"Likeness of shape {number(row.likeness, 1)}")
            why += [f"{name} {then[name][at]} (now: {now[name][at]})" for name in then]
            expected, happened = number(row.expected, scale), number(row.happened, scale)
            why.append(f"Expected a mean of {expected}, and {happened} followed")
            reasons.append(". ".join(why) + ".")
        return reasons

    def _covariates(self, anchors: np.ndarray) -> dict[str, list[str]]:
        """The strongest few over each window's future: a number's range, or the words."""
        timeline, panel = self.present.timeline, self.present.fitted.panel
        effects, told = self.present.memory.model.effects, {}
        for column in list(dict.fromkeys(effects.terms[effects.shown, 0]))[:_COVARIATES_TOLD]:
            name = panel.covariates[column]
            values = timeline.covariates[timeline.future(anchors), column]
            if name in panel.categories:
                words = dict(enumerate(panel.categories[name]))
                each = [[words.get(code, "unknown") for code in row] for row in values.tolist()]
            else:
                mean, scale = timeline.covariate_units(anchors, column)
                ends = mean + scale * np.array([values.min(axis=1), values.max(axis=1)])
                each = [
                    [number(end, 10 * size) for end in pair]
                    for pair, size in zip(ends.T, scale, strict=True)
                ]
            between = ", " if name in panel.categories else " to "
            told[name] = [between.join(dict.fromkeys(some)) for some in each]
        return told


def _heaviest_apart(
    timeline: Timeline, weighed: Weighed, k: int, spacing: int | None
) -> tuple[np.ndarray, ...]:
    """Queries, and their candidates in turn. Within a series none is near another, or the query."""
    theirs, lookback = weighed.pool.windows.anchor, timeline.traits.lookback
    series, whole = timeline.series[theirs], lookback + timeline.horizon
    roomy = (timeline.now - timeline.first)[series] >= 9 * whole
    apart = spacing or np.where(roomy, whole, max(lookback, timeline.horizon))
    left, taken, picks = weighed.shares.copy(), weighed.queries.anchor, []
    for _ in range(min(k, len(theirs))):
        near = np.abs(theirs - taken[:, None]) < apart
        left[near & (series == timeline.series[taken, None])] = 0
        if not left.any():
            break
        best = left.argmax(axis=1)
        picks.append(np.where(left[np.arange(len(left)), best] > 0, best, -1))
        taken = theirs[best]
    picked = np.array(picks, int).reshape(-1, len(left)).T
    return np.nonzero(picked >= 0)[0], picked[picked >= 0]


def _day_types(timeline: Timeline, anchors: np.ndarray) -> list[str]:
    """The kind of time that each future is: "Saturday", "weekday to Saturday" or "from March"."""
    last, steps = anchors + timeline.horizon - 1, timeline.step[timeline.series[anchors]]
    start, end = (pd.DatetimeIndex(timeline.wall[at].astype("M8[us]")) for at in (anchors, last))
    # Where a day has many rows, Monday to Friday count as one kind.
    days = [
        np.where((steps < DAY) & (at.day_of_week < 5), "weekday", at.day_name())
        for at in (start, end)
    ]
    kinds = np.select(
        [steps > 0.9 * YEAR, steps >= WEEK, (end - start).days >= 6, days[0] == days[1]],
        ["", "from " + start.month_name(), "from a " + start.day_name(), days[0]],
        days[0].astype(object) + " to " + days[1].astype(object),
    ).tolist()
    events: dict[int, list[str]] = {}
    for (_, name), rows in timeline.events.items():
        for at in np.flatnonzero(timeline.meets(anchors, rows)).tolist():
            events.setdefault(at, []).append(name)
    for at, names in events.items():
        kinds[at] += ", with " * bool(kinds[at]) + " and ".join(names)
    return kinds
