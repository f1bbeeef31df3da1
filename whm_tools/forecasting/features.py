"""What the model is told about each step of a window. All of it is known at the window's anchor.

Features come from running sums over the readings, so they skip gaps, and one that does not exist
yet is 0. That is why neither a gap nor a short history refuses a forecast.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from whm_tools.forecasting.running import LocalRegression, RunningMean, Season, without_spikes
from whm_tools.forecasting.timeline import Timeline
from whm_tools.reading.clock import DAY, WEEK, YEAR

LARGEST = 30  # units; a feature or a surprise beyond this is cut down to it
NAMED_SERIES = 32  # up to this many, each series has a feature and a regression of its own
_YEARS = 5  # earlier years that are consulted
_REGRESSED, _LOCAL_CYCLES = 3, (6, 21)  # the covariates, and the cycles, of the local regressions


@dataclass(frozen=True, kw_only=True)
class Features:
    """Arrays of (windows, steps). A value is modelled as (value − base) / unit."""

    inputs: np.ndarray  # (windows, steps, features): simple forecasts, nearness, and context
    forecasts: int  # how many of those are simple forecasts
    base: np.ndarray
    unit: np.ndarray
    usual_unit: np.ndarray  # (windows, 1): the series' unit over a long time
    outline: np.ndarray  # (windows, features): the past's shape, level, age and volatility
    readings: np.ndarray  # (windows,): how many came before
    unfinished: np.ndarray  # (windows,): whether the last was set aside as an unfinished period


@dataclass(frozen=True, kw_only=True)
class _Steps:
    """Some steps of some windows. Arrays are (windows, steps), or (windows, 1)."""

    anchor: np.ndarray
    row: np.ndarray
    series: np.ndarray
    start: np.ndarray  # the series' first row
    first: np.ndarray  # the readings that may be used are from this one...
    end: np.ndarray  # ...up to this one
    span: np.ndarray  # the short cycle, or 4 where there is none
    ahead: np.ndarray  # steps since the last of those readings

    @property
    def count(self) -> np.ndarray:
        return self.end - self.first

    @property
    def earlier(self) -> np.ndarray:
        """The latest row before the anchor that is a whole number of spans before each."""
        spans = (self.row - self.anchor) // self.span + 1
        return np.maximum(self.row - spans * self.span, self.start)

    def mean(self, of: RunningMean, readings: Any, back: Any = 0) -> np.ndarray:
        return of(self.first, np.clip(self.end - back, self.first + 1, self.end), readings)

    def error(self, of: RunningMean, readings: Any) -> np.ndarray:
        """The first reading had no forecast."""
        return of(self.first + 1, self.end, readings)


class Summaries:
    """Running summaries of every series, from which any window is described."""

    def __init__(
        self, timeline: Timeline, values: np.ndarray, known: np.ndarray, effect: np.ndarray | None
    ) -> None:
        """`values` are less the `effect` of what is known ahead, and `known` describes that."""
        self._timeline, self._known, self._effect = timeline, known, effect
        present = ~np.isnan(values)
        self._seen = np.concatenate([[0], present.cumsum()])  # readings before each row
        self._rows, self._first = np.flatnonzero(present), self._seen[timeline.first]
        series, untamed = timeline.series[present], values[present].clip(-1e12, 1e12).astype("f4")
        self._span = np.where(timeline.cycles[:, 0] > 1, timeline.cycles[:, 0], 4)
        first, number, span = self._first[series], np.arange(len(series)), self._span[series]

        self._zeros = RunningMean(timeline.values[present] == 0)
        negatives = np.concatenate([[0], (timeline.values[present] < 0).cumsum()])
        self._signed = negatives[1:] > negatives[first]  # whether any reading so far was negative
        values = tamed = without_spikes(untamed, first, span, timeline.cycles.max(axis=1)[series])
        self._spike, self._plain = untamed - tamed, RunningMean(tamed)
        size = np.where(self._signed, 1, np.abs(self._plain(first, number + 1, span)))
        self._size = size + 0.1 * RunningMean(size)(first, number + 1, 12 * span)
        self._seasons = []
        for which, name in enumerate(("short cycle", "long cycle")):
            if name in timeline.traits.has:
                slot, cycle = timeline.slots[:, which], timeline.cycles[:, which]
                season = Season(values, slot[present], first, cycle[series], self._size)
                self._seasons.append((season, slot, cycle))
                values = season.adjusted
        self._level = RunningMean(values)

        # A fall that is far larger than any of late may be a period that is not over.
        expected = values[np.maximum(number - 1, first)] + tamed - values
        fall, fell = expected - untamed, expected - untamed > 0.2 * expected
        far = fall > 5 * RunningMean(np.abs(fall))(first, number, 12 * span)
        rare = RunningMean(fell)(first, number, 12 * span) < 0.04
        settled = (number - first > np.maximum(span, 7)) & (expected > 0) & ~self._signed
        self._unfinished = fell & far & rare & settled

        # How well each of three levels has foretold the next reading, and one further ahead.
        self._lags = 1, max(2, timeline.horizon // 2)
        levels = [self._level(first, number + 1, count) for count in (1, span, 4 * span)]
        errors = [
            [np.abs(values - level[np.maximum(number - lag, first)]) for level in levels]
            for lag in self._lags
        ]
        self._errors = [[RunningMean(error) for error in some] for some in errors]

        self._regressions: list[LocalRegression] = []
        if self._seasons:
            season = self._seasons[0][0]
            self._slot_errors = RunningMean(errors[0][1][season.order])
            if known.shape[1]:
                weekday = timeline.weekday(np.arange(len(known)))
                weekend = [weekday == 5, weekday == 6] * ("hours" in timeline.traits.has)
                self._regressors = np.column_stack([known[:, :_REGRESSED], *weekend])
                self._regressions = [
                    LocalRegression(season, self._regressors[present], first, span, cycles)
                    for cycles in _LOCAL_CYCLES
                ]
        if effect is not None:
            self._mean_effect = RunningMean(effect)
            x, y = (
                one - one[np.maximum(number - span, first)] for one in (effect[present], values)
            )
            self._response = RunningMean(x * y), RunningMean(x * x)

    def describe(self, anchor: np.ndarray, step: np.ndarray) -> Features:
        """`anchor` holds each window's first coming row, and `step` counts from 0 in each."""
        timeline, anchor = self._timeline, anchor[:, None]
        series, unfinished = timeline.series[anchor], self._unfinished[self._seen[anchor] - 1]
        end = self._seen[anchor] - unfinished
        at = _Steps(
            anchor=anchor,
            row=anchor + step,
            series=series,
            start=timeline.first[series],
            first=self._first[series],
            end=end,
            span=self._span[series],
            ahead=anchor + step - self._rows[end - 1],
        )
        memory = np.maximum(4 * at.span, 2 * timeline.horizon)
        # (next reading or further, level, windows, 1): mean errors, of late and for long.
        recent, lasting = (
            np.array([[at.error(one, readings) for one in some] for some in self._errors])
            for readings in (memory, 8 * memory)
        )
        floor = 0.1 * np.abs(at.mean(self._level, 2)) * (at.count < 3) + 0.02 * lasting[1, 1] + 1e-4
        # A first sale is one unit's surprise, however long there were none.
        floor += 0.3 * (timeline.traits.grain / timeline.traits.scale)[timeline.number[series]]
        # The unit is the series' own error so far ahead.
        near, far = (0.7 * recent + 0.3 * lasting)[:, :2].mean(axis=1) + floor
        reach = np.log(np.minimum(at.ahead, 4 * self._lags[1])) / np.log(self._lags[1])
        unit, usual_unit = near * (far / near) ** reach, lasting[1, :2].mean(axis=0) + floor
        context = [1 / np.sqrt(at.ahead), np.log(far / near), np.log(unit / near)]
        for errors in (recent, lasting):
            context += [*np.log((errors[0] + floor) / near), *np.log((errors[1] + floor) / far)]
        for readings in (2, at.span):
            latest = [at.error(one, readings) for one in self._errors[0][:2]]
            context += list(np.log((np.array(latest) + floor) / near + 0.1))

        # The base is a level, plus the usual seasons. Simple forecasts are departures from it.
        level = self._blended_level(at, floor, 32 * memory)
        base, forecasts = level, [one - level for one in self._levels(at)] + self._slopes(at)
        for season, slot, cycle in self._seasons:
            usual, more, trusts, spread = self._season(at, season, slot, cycle[series], level)
            if season is self._seasons[0][0]:
                places = season.places(slot[at.row], at.first, end)
                share = self._share_of_error(at, places, floor) ** (cycle[series] > 1)
                unit, context = unit * share**0.7, [*context, np.log(share)]
            base, forecasts = base + usual, forecasts + more
            context += [*trusts, np.log(spread / unit + 0.1)]
        for regression in self._regressions:
            local, *misses = regression(self._regressors[at.row], places, at.first, end, at.span)
            local = np.where(places[1] > places[0], local - base, 0)
            forecasts += [local, local + misses[0], local + misses[1]]
        signed = self._signed[end - 1]
        forecasts += [
            self._spike[end - 1],
            unfinished * -at.mean(self._level, 1),
            np.where(signed, 0, -base).clip(-3 * unit, 3 * unit),
            *self._effect_gaps(at),
            *self._earlier_years(at),
        ]
        context += [
            np.log(at.ahead),
            at.ahead / timeline.horizon,
            np.log(np.minimum(at.count, 8 * memory)),
            at.mean(self._zeros, at.span),
            at.mean(self._zeros, 6 * at.span),
            np.where(signed, 6, np.arcsinh(base / unit)),
            *self._known_ahead(at),
        ]

        inputs = np.empty((len(forecasts) + len(context), *at.row.shape), np.float32)
        for number, feature in enumerate(forecasts + context):
            inputs[number] = feature
        inputs[: len(forecasts)] /= unit.astype(np.float32)
        return Features(
            inputs=np.ascontiguousarray(inputs.clip(-LARGEST, LARGEST).transpose(1, 2, 0)),
            forecasts=len(forecasts),
            base=base,
            unit=unit,
            usual_unit=usual_unit,
            outline=self._outline(at, usual_unit, far),
            readings=at.count[:, 0],
            unfinished=unfinished[:, 0],
        )

    def _blended_level(self, at: _Steps, floor: np.ndarray, record: np.ndarray) -> np.ndarray:
        """The three levels, weighed by their errors: the more sharply, the longer their record."""
        levels = np.array([at.mean(self._level, count) for count in (1, at.span, 4 * at.span)])
        blends = []
        for some, lag in zip(self._errors, self._lags, strict=True):
            errors = np.array([at.error(one, record) for one in some]) + floor
            sharpness = np.clip(0.8 * np.sqrt(np.minimum(at.count, record) / lag), 2, 12)
            weight = (errors.min(axis=0) / errors) ** sharpness
            blends.append((weight * levels).sum(axis=0) / weight.sum(axis=0))
        return blends[1] + (blends[0] - blends[1]) / np.sqrt(at.ahead)

    def _levels(self, at: _Steps) -> list[np.ndarray]:
        counts = 1, 2, 3, at.span // 2 + 2, *(n * at.span for n in (1, 2, 3, 6, 24)), at.count
        latest = [at.mean(self._level, 1, n * (1 + at.span // 8)) for n in range(7)]
        return [*(at.mean(self._level, count) for count in counts), np.median(latest, axis=0)]

    def _slopes(self, at: _Steps) -> list[np.ndarray]:
        """Three recent slopes, damped, and the drift since the series began."""
        found = []
        for readings, damping in ((at.span // 4, 4), (at.span, 1), (3 * at.span, 1)):
            back = np.maximum(np.minimum(readings, at.count // 2), 1)
            slope = (at.mean(self._level, back) - at.mean(self._level, back, back)) / back
            found.append(slope * at.ahead / (1 + at.ahead / (4 * damping * back)) / 2)
        since = np.maximum(at.count - at.span, 0)
        rise = at.mean(self._level, at.span) - at.mean(self._level, at.span, since)
        return [*found, rise / np.maximum(since, 1) * at.ahead]

    def _season(
        self, at: _Steps, season: Season, slot: np.ndarray, cycle: np.ndarray, level: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray], np.ndarray]:
        """The slot's usual departure, other forecasts, how far to trust them, and their spread."""
        first, end = at.first, at.end
        said = season.ahead(slot[at.row], first, end, cycle, self._size[end - 1])
        trust, lately = season.trust(first, end, cycle), season.trust(first, end, cycle, 3)
        usual, own_level = trust * said["usual"], season.level(first, end, cycle)
        departures = [
            said[name] for name in ("usual", "latest", "added", "recent", "median", "second")
        ]
        departures.append(lately * said["usual"])
        readings = [
            season.values[end - 1],
            own_level + said["reading"],
            own_level + said["typical"],
        ]
        forecasts = [usual, own_level - level]
        if season is self._seasons[0][0]:
            # The readings on either side of the slot's latest, and the latest cycle's extremes.
            beside = sum(season.values[np.clip(said["at"] + n, first, end - 1)] for n in (-1, 1))
            readings.append(np.where(cycle > 1, beside / 2, level + usual))
            some = [season.values[np.maximum(end - 1 - n * cycle // 12, first)] for n in range(12)]
            forecasts += [np.min(some, axis=0) - own_level, np.max(some, axis=0) - own_level]
        forecasts += [one - usual for one in departures] + [one - level - usual for one in readings]
        return usual, forecasts, [trust, lately], said["spread"]

    def _share_of_error(self, at: _Steps, places: Any, floor: np.ndarray) -> np.ndarray:
        """How large the errors in each step's slot have been, against those in any."""
        held = np.minimum(places[1] - places[0], 28)
        overall = at.error(self._errors[0][1], 28 * at.span) + floor
        return (held * (self._slot_errors(places[0], places[1], 28) + floor) / overall + 2) / (
            held + 2
        )

    def _effect_gaps(self, at: _Steps) -> list[np.ndarray]:
        """The effect at each step against that of late, so that the guide can correct its size."""
        if self._effect is None:
            return []
        now, mean = self._effect[at.row], self._mean_effect
        lately = [mean(at.start, at.anchor, rows) for rows in (1, at.span, 6 * at.span)]
        known_to = np.minimum(at.row + at.span // 2, at.anchor + self._timeline.horizon)
        product, square = (at.mean(one, 14 * at.span) for one in self._response)
        change = now - self._effect[at.earlier]
        return [
            *(now - one for one in lately),
            mean(at.start, known_to, at.span) - lately[1],
            change,
            (product / (square + 1e-9)).clip(-1, 1) * change,
        ]

    def _known_ahead(self, at: _Steps) -> list[np.ndarray]:
        """The calendar, which series it is, and the covariates against their latest values."""
        timeline, found = self._timeline, []
        has, fitted = timeline.traits.has, timeline.traits.fitted
        if "hours" in has:
            found += timeline.waves(at.row, DAY, 2) + timeline.waves(at.anchor, DAY)
        if "weekdays" in has:
            found += list(timeline.weekday(at.row) == np.array([0, 4, 5, 6])[:, None, None])
        if "seasons" in has:
            found += timeline.waves(at.row, YEAR)
        if 1 < fitted <= NAMED_SERIES:
            found += [timeline.number[at.series] == number for number in range(fitted)]
        latest = np.array(
            [np.maximum(at.anchor - 1 - n * at.span // 6, at.start) for n in range(6)]
        )
        for column in self._known.T:
            now, lately = column[at.row], column[latest].mean(axis=0)
            found += [now, now - lately, now - column[at.earlier], column[at.anchor - 1] - lately]
        return found

    def _outline(self, at: _Steps, usual: np.ndarray, lately: np.ndarray) -> np.ndarray:
        """What a reader would compare in two pasts. A gap of 1 in any column is a plain one."""
        lookback = self._timeline.traits.lookback
        edges = np.arange(7) * lookback // 6
        course = at.mean(self._plain, np.diff(edges), edges[:-1])
        level = course.mean(axis=1, keepdims=True)
        shape = (course - level) / (course.std(axis=1, keepdims=True) + usual / 2) / np.sqrt(6)
        standing = np.arcsinh((level - at.mean(self._plain, 26 * lookback)) / usual) / 2
        age = 2 * np.log(np.minimum(at.count, 3 * lookback))
        return np.hstack([shape, standing, np.log(lately / usual), age])

    def _earlier_years(self, at: _Steps) -> list[np.ndarray]:
        """How the level moved over the same days in earlier years, and how each stood against it.

        Only the years' median is given, and the part of it that they agree on. So one strange
        spell is not forecast again.
        """
        timeline = self._timeline
        if "earlier years" not in timeline.traits.has:
            return []
        anchor, row, series, first, end = at.anchor, at.row, at.series, at.first, at.end
        week = np.maximum(np.rint(WEEK / timeline.step[series]), 1).astype(int)
        wide = np.maximum(week, 3)
        found = []
        for years in range(1, _YEARS + 1):
            shift = round(years * YEAR / WEEK) * WEEK
            then, before = (self._seen[timeline.row_before(at, shift)] for at in (row, anchor))
            usable = (before - first >= wide) & (then + 1 <= end) & (timeline.step[series] <= WEEK)
            if not usable.any():
                break
            then = np.minimum(then, end - 1)
            around = self._level(first, np.minimum(then + wide // 2 + 1, end), wide)
            season = self._level(first, np.minimum(then + 3 * wide, end), 6 * wide)
            day = self._level(first, np.minimum(then + week // 14 + 1, end), week // 7 + 1)
            moves = (
                around - self._level(first, before, wide),
                season - self._level(first, before, 4 * wide),
            )
            found.append(np.where(usable, [*moves, day - around], np.nan))
        if not found:
            return [np.zeros((1, 1))] * 6
        ordered = np.sort(found, axis=0)  # gaps go last
        count = (~np.isnan(ordered)).sum(axis=0, keepdims=True)
        low, high = (
            np.nan_to_num(np.take_along_axis(ordered, at.clip(0), 0)[0])
            for at in ((count - 1) // 2, count // 2)
        )
        agreed = np.where(low * high > 0, np.where(low > 0, low, high), 0)
        return [*((low + high) / 2 * (count[0] > 1)), *agreed]
