"""Running statistics of many series at once, which can be read off as of any reading.

Arrays hold every series' readings end to end, with no gaps. `first` is the number of a series'
first reading, and `end` is one past the last that may be used.
"""

from typing import Any

import numpy as np

_FEW, _MANY = 5, 12  # earlier cycles that make a slot's median, and its mean
_GRAINS = 2.0**22  # sums are kept in whole numbers of these to a unit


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
    young = number - first < np.maximum(2 * span, 12)
    reach = np.where(young, np.inf, 6 * usual + 0.3 * np.abs(middle))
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
        *usual, level = (one(places[0], places[1], self._cycles) for one in self._usual)
        found = [level + (slopes * (np.moveaxis(known, -1, 0) - usual)).sum(axis=0)]
        for count in (1, span):
            *gaps, miss = (gap(first, end, count) for gap in self._gaps)
            found.append(miss - (slopes * gaps).sum(axis=0))
        return found
