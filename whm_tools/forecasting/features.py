"""What the model is told about each step of a window. All of it is known at the window's anchor.

Features come from running sums over the readings, so they skip gaps, and one that does not exist
yet is 0. That is why neither a gap nor a short history refuses a forecast.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from whm_core.guidance.relevance import P
from whm_tools.forecasting.timeline import Timeline
from whm_tools.reading.clock import DAY, WEEK, YEAR

LARGEST = 30  # units; a feature or a surprise beyond this is cut down to it
NAMED_SERIES = 32  # up to this many, each series has a feature and a regression of its own
_YEARS = 5  # earlier years that are consulted
_FEW, _MANY = 5, 12  # earlier cycles that make a slot's median, and its mean
_GRAINS = 2.0**22  # sums are kept in whole numbers of these to a unit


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
    signed: np.ndarray  # (windows,): whether any of them was negative
    unfinished: np.ndarray  # (windows,): whether the last was set aside as an unfinished period


class RunningMean:
    """Means over any stretch of an array that has no gaps.

    The sums are integers, which never round, so nothing outside a stretch can move its mean.
    """

    def __init__(self, values: np.ndarray) -> None:
        self._total = np.zeros(len(values) + 1, np.int64)
        self._total[1:] = np.multiply(values, _GRAINS, dtype=np.float32).clip(-(2.0**56), 2.0**56)
        np.cumsum(self._total, out=self._total)

    def __call__(self, first: np.ndarray, end: np.ndarray, count: Any) -> np.ndarray:
        """Of the last `count` values before `end`, from `first` on. With none, it is 0."""
        start = np.minimum(np.maximum(first, end - count), end)
        total = (self._total[end] - self._total[start]).astype(np.float32)
        return total / (np.maximum(end - start, 1).astype(np.float32) * _GRAINS)


def median_of_five(a: Any, b: Any, c: Any, d: Any, e: Any) -> np.ndarray:
    """By comparisons, which is ten times as fast as sorting."""
    low = np.maximum(np.minimum(a, b), np.minimum(c, d))
    high = np.minimum(np.maximum(a, b), np.maximum(c, d))
    return np.maximum(np.minimum(low, high), np.minimum(np.maximum(low, high), e))


def without_spikes(
    values: np.ndarray, first: np.ndarray, span: np.ndarray, cycle: np.ndarray
) -> np.ndarray:
    """A reading far from the latest five's median is cut down, unless it was so a cycle before."""
    number = np.arange(len(values))
    lags = [values[np.maximum(number - back, first)] for back in range(5)]
    middle = median_of_five(*lags)
    gap = np.abs(values - middle)
    usual = RunningMean(np.sqrt(np.abs(values - lags[4])))(first, number, 14 * span) ** 2
    reach = np.where(
        number - first < np.maximum(2 * span, 12),
        np.inf,
        P("TAME", 6) * usual + 0.3 * np.abs(middle),
    )
    for back in (span, cycle):
        reach = np.maximum(reach, 1.5 * gap[np.maximum(number - np.maximum(back, 2), first)])
    moving = RunningMean(values != lags[1])(first, number, 14 * span) > 0.6
    return np.where(moving, values.clip(middle - reach, middle + reach), values).astype(np.float32)


class Season:
    """One cycle of each series: how readings in the same slot stood against their cycle's mean."""

    def __init__(
        self,
        values: np.ndarray,
        slot: np.ndarray,
        first: np.ndarray,
        cycle: np.ndarray,
        size: np.ndarray,
    ) -> None:
        """Arrays have an entry a reading. Departures are shares of `size`, and so grow with it."""
        self.values, self.level = values, RunningMean(values)
        number = np.arange(len(values))
        self.order = np.argsort(slot.astype(np.min_scalar_type(slot.max())), kind="stable")
        self._keys = slot[self.order].astype(np.int64) * (len(values) + 1) + self.order
        # A cycle centred on a reading is past by the next reading in its slot, unless gaps came
        # between. So each departure keeps to the readings before that next one.
        following = np.full(len(values), len(values))
        following[self.order[:-1]] = self.order[1:]
        last = np.searchsorted(first, first, "right")
        end = np.minimum(np.maximum(number + cycle // 2 + 1, first + cycle), last)
        end = np.where(following > number, np.minimum(end, following), end)
        self._end = end
        self._departure = (values - self.level(first, end, cycle)) * (cycle > 1)
        self._size = size[end - 1]
        self._departures = RunningMean(self._departure[self.order])
        self._sizes = RunningMean(self._size[self.order])
        place = np.empty_like(number)
        place[self.order] = number
        begins = np.diff(slot[self.order], prepend=-1) | np.diff(first[self.order], prepend=-1)
        start = np.maximum.accumulate(np.where(begins, number, 0))[place]
        self.earlier = start, place  # the stretch of `order` that came before each in its slot
        usual = self._departures(start, place, _MANY)
        usual *= self._growth(size[np.maximum(number - 1, first)], self._sizes(start, place, _MANY))
        self._agreement = RunningMean(usual * self._departure), RunningMean(usual**2)
        # The first cycle has no earlier one, and is adjusted by nothing.
        trust = self.trust(first, number, cycle)
        self.adjusted = (values - trust * usual).astype(np.float32)

    @staticmethod
    def _growth(now: np.ndarray, then: np.ndarray) -> np.ndarray:
        return np.minimum((now + 1e-9) / (then + 1e-9), 4)

    def trust(
        self, first: np.ndarray, end: np.ndarray, cycle: np.ndarray, cycles: int = 40
    ) -> np.ndarray:
        """From 0 to 1: how much of the usual departures has come true."""
        settled = np.maximum(end - cycle // 2 - 1, first)
        product, square = (part(first, settled, cycles * cycle) for part in self._agreement)
        evidence = np.maximum(settled - first - cycle, 0)
        share = np.clip(1.15 * product / (square + 1e-18), 0, 1)
        return (evidence * share + 3 * 0.7) / (evidence + 3)

    def places(
        self, slot: np.ndarray, first: np.ndarray, end: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The stretch of `order` that holds each slot's readings from `first` up to `end`."""
        key = slot.astype(np.int64) * (len(self.values) + 1)
        return np.searchsorted(self._keys, key + first), np.searchsorted(self._keys, key + end)

    def ahead(
        self,
        slot: np.ndarray,
        first: np.ndarray,
        end: np.ndarray,
        cycle: np.ndarray,
        size: np.ndarray,
    ) -> dict[str, np.ndarray]:
        """What the readings before `end` say of a coming slot."""
        start, stop = self.places(slot, first, end)
        back = np.arange(1, _FEW + 1)[:, None, None]
        count = stop - start
        # A slot with fewer readings repeats them.
        reading = self.order[np.maximum(stop - 1 - (back - 1) % np.maximum(count, 1), 0)]
        departure, level = self._departure[reading], self.level(first, end, cycle)
        unsettled = self._end[reading] > end
        departure = np.where(unsettled, self.values[reading] - level, departure) * (count > 0)
        scaled = departure * self._growth(size, np.where(unsettled, size, self._size[reading]))
        median = median_of_five(*scaled)
        spread = np.abs(scaled - median)
        reach = 3 * median_of_five(*spread) * (count > 2) + 1e9 * (count <= 2)
        older = np.maximum(stop - 1, start)
        usual = self._departures(start, older, _MANY - 1)
        usual *= self._growth(size, self._sizes(start, older, _MANY - 1))
        tamed = scaled.clip(median - reach, median + reach)
        share = 1 / np.clip(count, 1, _MANY)
        return {
            "at": reading[0],
            "usual": usual + share * (tamed[0] - usual),
            "latest": tamed[0],
            "added": departure[:3].mean(axis=0),
            "recent": tamed[:3].mean(axis=0),
            "median": median,
            "reading": np.where(count > 0, self.values[reading[0]], level) - level,
            "typical": np.where(count > 0, median_of_five(*self.values[reading]), level) - level,
            "second": departure[1],
            "spread": spread.mean(axis=0),
        }


class LocalRegression:
    """How the readings have lately answered a few covariates, whose effects may have drifted."""

    def __init__(
        self, season: Season, known: np.ndarray, first: np.ndarray, span: np.ndarray, cycles: int
    ) -> None:
        """Each column is taken less its mean in the same slot of the latest `cycles`."""
        self._cycles, table = cycles, np.column_stack([known, season.values])
        self._usual = [RunningMean(column[season.order]) for column in table.T]
        start, place = season.earlier
        gaps = (table.T - [usual(start, place, cycles) for usual in self._usual]) * (place > start)
        self._gaps = [RunningMean(gap) for gap in gaps]
        # An outlier would rule a short regression, so it counts for less.
        miss, number = np.abs(gaps[-1]), np.arange(len(table))
        usual = RunningMean(miss)(first, number + 1, 4 * cycles * span)
        gaps = gaps * np.sqrt((usual + 1e-6) / np.maximum(miss, usual + 1e-6))
        self._pairs = np.triu_indices(len(gaps))
        self._products = [RunningMean(gaps[i] * gaps[j]) for i, j in zip(*self._pairs, strict=True)]

    def __call__(
        self, known: np.ndarray, places: Any, first: np.ndarray, end: np.ndarray, span: np.ndarray
    ) -> list[np.ndarray]:
        """Its forecast at rows with these covariates and slots, and then its latest errors."""
        gram = np.empty((len(end), len(self._gaps), len(self._gaps)))
        readings = np.maximum(2 * self._cycles * span, 50)
        products = np.hstack([product(first, end, readings) for product in self._products])
        gram[:, *self._pairs] = gram[:, *self._pairs[::-1]] = products
        ridge = (
            np.eye(len(self._gaps) - 1) * (0.01 + 3 / np.minimum(end - first, readings))[..., None]
        )
        slopes = np.linalg.solve(gram[:, :-1, :-1] + ridge, gram[:, :-1, -1:]).transpose(1, 0, 2)
        *usual, level = (one(*places, self._cycles) for one in self._usual)
        found = [level + (slopes * (np.moveaxis(known, -1, 0) - usual)).sum(axis=0)]
        for count in (1, span):
            *gaps, miss = (gap(first, end, count) for gap in self._gaps)
            found.append(miss - (slopes * gaps).sum(axis=0))
        return found


class Summaries:
    """Running summaries of every series, from which any window is described."""

    def __init__(
        self, timeline: Timeline, values: np.ndarray, known: np.ndarray, effect: np.ndarray | None
    ) -> None:
        """`values` are less the `effect` of what is known ahead, and `known` describes that."""
        self._timeline, self._known, self._effect = timeline, known, effect
        present = ~np.isnan(values)
        self._seen = np.concatenate([[0], present.cumsum()])  # readings before each row
        self._rows = np.flatnonzero(present)
        series, values = timeline.series[present], values[present].clip(-1e12, 1e12).astype("f4")
        self._first = self._seen[timeline.first]
        first, number = self._first[series], np.arange(len(values))
        short, long = timeline.cycles.T
        self._span = np.where(short > 1, short, 4)
        span = self._span[series]

        self._zeros = RunningMean(timeline.values[present] == 0)
        self._negatives = np.concatenate([[0], (timeline.values[present] < 0).cumsum()])
        signed = self._negatives[1:] > self._negatives[first]
        untamed = values
        values = without_spikes(values, first, span, np.maximum(short, long)[series])
        self._spike, self._plain = untamed - values, RunningMean(values)
        size = np.where(signed, 1, np.abs(self._plain(first, number + 1, span)))
        size = self._size = size + 0.1 * RunningMean(size)(first, number + 1, 12 * span)
        self._seasons, tamed = [], values
        for name, slot, cycle in zip(
            ("short", "long"), timeline.slots.T, (short, long), strict=True
        ):
            if f"{name} cycle" in timeline.traits.has:
                season = Season(values, slot[present], first, cycle[series], size)
                self._seasons.append((season, slot, cycle))
                values = season.adjusted
        self._level = RunningMean(values)

        # A fall that is far larger than any of late may be a period that is not over.
        expected = values[np.maximum(number - 1, first)] + tamed - values
        fall, surprise = expected - untamed, RunningMean(np.abs(expected - untamed))
        fell = (fall > 0.2 * expected) & (fall > 5 * surprise(first, number, 12 * span)) & ~signed
        rare = RunningMean(fall > 0.2 * expected)(first, number, 12 * span) < 0.04
        self._unfinished = fell & rare & (number - first > np.maximum(span, 7)) & (expected > 0)
        if effect is not None:
            self._mean_effect = RunningMean(effect)
            earlier = np.maximum(number - span, first)
            x, y = (one - one[earlier] for one in (effect[present], values))
            self._response = RunningMean(x * y), RunningMean(x * x)

        self._regressions = []
        if known.shape[1] and self._seasons:
            weekday = timeline.weekday(np.arange(len(known)))
            weekend = [weekday == 5, weekday == 6] * ("hours" in timeline.traits.has)
            self._regressors = np.column_stack([known[:, :3], *weekend])
            self._regressions = [
                LocalRegression(self._seasons[0][0], self._regressors[present], first, span, cycles)
                for cycles in (P("LC1", 6), P("LC2", 21))
            ]

        # How well each of three levels has foretold the next reading, and one further ahead.
        self._lag = max(2, timeline.horizon // 2)
        self._misses: list[list[RunningMean]] = [[], []]
        for count in (1, span, 6 * span):
            level = self._level(first, number + 1, count).astype(np.float32)
            for misses, lag in zip(self._misses, (1, self._lag), strict=True):
                miss = np.abs(values - level[np.maximum(number - lag, first)])
                misses.append(RunningMean(miss))
                if self._seasons and count is span and lag == 1:
                    self._slot_misses = RunningMean(miss[self._seasons[0][0].order])

    def describe(self, anchor: np.ndarray, step: np.ndarray) -> Features:
        """`anchor` holds each window's first coming row, and `step` counts from 0 in each."""
        timeline, anchor = self._timeline, anchor[:, None]
        series, row = timeline.series[anchor], anchor + step
        first, end, span = self._first[series], self._seen[anchor], self._span[series]
        unfinished = self._unfinished[end - 1]
        end = end - unfinished
        ahead = row - self._rows[end - 1]  # steps since the last reading
        count, size = end - first, self._size[end - 1]

        def level(readings: Any, back: Any = 0) -> np.ndarray:
            return self._level(first, np.maximum(end - back, first + 1), readings)

        def miss(which: RunningMean, readings: Any) -> np.ndarray:
            return which(first + 1, end, readings)

        # The unit is the series' own recent error so far ahead.
        memory = np.maximum(4 * span, 2 * timeline.horizon)
        lasting = [np.array([miss(one, 8 * memory) for one in some]) for some in self._misses]
        recent = [np.array([miss(one, memory) for one in some]) for some in self._misses]
        floor = 1e-3 * np.abs(level(span)) * (count < 3) * 100 + 1e-4 + 0.02 * lasting[1][1]
        near, far = (
            0.7 * now[:2].mean(axis=0) + 0.3 * ever[:2].mean(axis=0) + floor
            for now, ever in zip(recent, lasting, strict=True)
        )
        unit = near * (far / near) ** (np.log(np.minimum(ahead, 4 * self._lag)) / np.log(self._lag))
        context = [1 / np.sqrt(ahead), np.log(far / near), np.log(unit / near)]
        for errors, size_of in (
            (recent[0], near),
            (recent[1], far),
            (lasting[0], near),
            (lasting[1], far),
        ):
            context += list(np.log((errors + floor) / size_of))
        for readings in (2, span):
            context += [
                np.log((miss(one, readings) + floor) / near + 0.1) for one in self._misses[0][:2]
            ]

        # The base is a blend of those levels, by their record, plus the usual seasons.
        levels = np.array([level(1), level(span), level(6 * span)])
        near_share = 1 / np.sqrt(ahead)
        blends = []
        for errors in lasting:
            weight = ((errors.min(axis=0) + floor) / (errors + floor)) ** 6
            blends.append((weight * levels).sum(axis=0) / weight.sum(axis=0))
        centre = near_share * blends[0] + (1 - near_share) * blends[1]
        forecasts = [one - centre for one in levels]
        forecasts += [
            level(n) - centre for n in (2, 3, span // 2 + 2, 2 * span, 3 * span, 24 * span, count)
        ]
        latest = np.maximum(end - 1 - np.arange(7)[:, None, None] * (1 + span // 8), first)
        forecasts.append(np.median(self._level(latest, latest + 1, 1), axis=0) - centre)
        for readings, damping in ((span // 4, 4), (span, 1), (3 * span, 1)):
            back = np.maximum(np.minimum(readings, count // 2), 1)
            slope = (level(back) - level(back, back)) / back
            forecasts.append(slope * ahead / (1 + ahead / (4 * damping * back)) / 2)
        since = np.maximum(count - span, 0)
        forecasts.append((level(span) - level(span, since)) / np.maximum(since, 1) * ahead)

        seasonal, spreads, regressed = 0 * unit, [], []
        for number, (season, slot, cycle) in enumerate(self._seasons):
            cycle = cycle[series]
            said, trust = (
                season.ahead(slot[row], first, end, cycle, size),
                season.trust(first, end, cycle),
            )
            usual = trust * said["usual"]
            own_level = season.level(first, end, cycle)
            forecasts += [usual, own_level - centre, season.values[end - 1] - centre - usual]
            forecasts += [
                said[name] - usual
                for name in ("usual", "latest", "added", "recent", "median", "second")
            ]
            forecasts += [
                own_level + said[name] - centre - usual for name in ("reading", "typical")
            ]
            seasonal = seasonal + usual
            lately = season.trust(first, end, cycle, 3)
            context += [trust, lately]
            forecasts.append(lately * said["usual"] - usual)
            spreads.append(said["spread"])
            if number == 0:
                # The readings on either side of the slot's latest, and the latest cycle's extremes.
                beside = [
                    season.values[np.clip(said["at"] + side, first, end - 1)] for side in (-1, 1)
                ]
                forecasts.append(
                    np.where(cycle > 1, (beside[0] + beside[1]) / 2 - centre - usual, 0)
                )
                some = season.values[
                    np.maximum(end - 1 - np.arange(12)[:, None, None] * cycle // 12, first)
                ]
                forecasts += [extreme(some, axis=0) - own_level for extreme in (np.min, np.max)]
                start, stop = season.places(slot[row], first, end)
                for regression in self._regressions:
                    local, *misses = regression(
                        self._regressors[row], (start, stop), first, end, span
                    )
                    local = np.where(stop > start, local - centre - usual, 0)
                    regressed += [local, local + misses[1], local + misses[0]]
                held = np.minimum(stop - start, 28)
                overall = miss(self._misses[0][1], 28 * span) + floor
                share = (self._slot_misses(start, stop, 28) + floor) / overall
                share = np.where(cycle > 1, (held * share + 2) / (held + 2), 1)
                unit = unit * share**0.7
                context.append(np.log(share))
        base = centre + seasonal
        forecasts += [one - usual * (len(self._seasons) > 1) for one in regressed]
        forecasts += [self._spike[end - 1], unfinished * -level(1)]
        if self._effect is not None:
            effect, start = self._effect, timeline.first[series]
            mean = self._mean_effect
            earlier = np.maximum(row - (step // span + 1) * span, start)
            forecasts += [effect[row] - mean(start, anchor, n) for n in (1, span, 6 * span)]
            forecasts += [
                effect[row] - effect[earlier],
                mean(start, np.minimum(row + span // 2, anchor + timeline.horizon), span)
                - mean(start, anchor, span),
            ]
            product, square = (one(first, end, 14 * span) for one in self._response)
            forecasts.append(
                (product / (square + 1e-9)).clip(-1, 1) * (effect[row] - effect[earlier])
            )
        forecasts += self._earlier_years(anchor, row, first, end)
        signed = self._negatives[end] > self._negatives[first]
        forecasts.append(np.where(signed, 0, -base).clip(-3 * unit, 3 * unit))

        context += [np.log(spread / unit + 0.1) for spread in spreads]
        context += [
            np.log(ahead),
            ahead / timeline.horizon,
            np.log(np.minimum(count, 8 * memory)),
            self._zeros(first, end, span),
            self._zeros(first, end, 6 * span),
            np.where(signed, 6, np.arcsinh(base / unit)),
        ]
        has, fitted = timeline.traits.has, timeline.traits.fitted
        if "hours" in has:
            context += timeline.waves(row, DAY, 2) + timeline.waves(anchor, DAY)
        if "weekdays" in has:
            context += list(timeline.weekday(row) == np.array([0, 4, 5, 6])[:, None, None])
        if "seasons" in has:
            context += timeline.waves(row, YEAR)
        if 1 < fitted <= NAMED_SERIES:
            context += [timeline.number[series] == number for number in range(fitted)]
        for column in self._known.T:
            before = np.mean(
                [
                    column[np.maximum(anchor - 1 - n * span // 6, timeline.first[series])]
                    for n in range(6)
                ],
                axis=0,
            )
            earlier = np.maximum(row - (step // span + 1) * span, timeline.first[series])
            context += [
                column[row],
                column[row] - before,
                column[row] - column[earlier],
                column[anchor - 1] - before,
            ]

        inputs = np.empty((len(forecasts) + len(context), *row.shape), np.float32)
        for number, feature in enumerate(forecasts + context):
            inputs[number] = feature
        inputs[: len(forecasts)] /= unit.astype(np.float32)
        inputs = np.ascontiguousarray(inputs.clip(-LARGEST, LARGEST).transpose(1, 2, 0))
        usual_unit = lasting[1][:2].mean(axis=0) + floor
        return Features(
            inputs=inputs,
            forecasts=len(forecasts),
            base=base,
            unit=unit,
            usual_unit=usual_unit,
            outline=self._outline(first, end, usual_unit, far),
            readings=count[:, 0],
            signed=signed[:, 0],
            unfinished=unfinished[:, 0],
        )

    def _outline(
        self, first: np.ndarray, end: np.ndarray, usual: np.ndarray, lately: np.ndarray
    ) -> np.ndarray:
        """What a reader would compare in two pasts. A gap of 1 in any column is a plain one."""
        lookback, count = self._timeline.traits.lookback, end - first
        edges = np.maximum(end - np.arange(7) * lookback // 6, first + 1)
        course = self._plain(first, edges[:, :-1], np.maximum(-np.diff(edges), 1))
        level = course.mean(axis=1, keepdims=True)
        shape = (course - level) / (course.std(axis=1, keepdims=True) + usual / 2) / np.sqrt(6)
        standing = np.arcsinh((level - self._plain(first, end, 26 * lookback)) / usual) / 2
        age = 2 * np.log(np.minimum(count, 3 * lookback))
        return np.hstack([shape, standing, np.log(lately / usual), age])

    def _earlier_years(
        self, anchor: np.ndarray, row: np.ndarray, first: np.ndarray, end: np.ndarray
    ) -> list[np.ndarray]:
        """How the level moved over the same days in earlier years, and how each stood against it.

        Only the years' median and a tamed mean are given, so that one strange spell is not repeated.
        """
        timeline = self._timeline
        if "earlier years" not in timeline.traits.has:
            return []
        series = timeline.series[anchor]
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
