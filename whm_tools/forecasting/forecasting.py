"""From episodes to a forecast: paths, calibrated intervals, and how unusual the present is."""

from dataclasses import dataclass

import numpy as np

from whm_core.errors import WhmError
from whm_core.protocol.windows import admissible
from whm_tools.forecasting.calibration import Fan, widening, with_peak_and_total
from whm_tools.forecasting.fitting import Fit
from whm_tools.forecasting.outlook import Outlook, is_flat
from whm_tools.forecasting.paths import at_a_limit, guided_paths
from whm_tools.forecasting.retrievers import Search

_RECORD = 150, 450  # the latest forecasts, by which intervals are calibrated: fewest and most
SHORTEST_RECORD = 10
UNUSUAL = 0.95  # now has no close precedent if this share of earlier queries had a closer one
_ROUNDING = 1e-6  # an exact forecast's interval must still hold its outcome
_LEEWAY = 3  # times the largest miss or path, at most, for an interval away from any limit
_STEPS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Record:
    """How forecasts made at earlier anchors turned out, in time order."""

    end: np.ndarray
    misses: np.ndarray  # in units of the paths' reach
    errors: np.ndarray  # their plain sizes
    distance: np.ndarray
    flat: np.ndarray
    length: int

    def before(self, time: int) -> slice:
        """The latest of those whose outcomes were known by then."""
        count = np.count_nonzero(admissible(np.array(time), self.end))
        return slice(max(0, count - self.length), count)


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """A row a query, in the user's units. Columns are the steps, then the peak and the total."""

    centre: np.ndarray
    low: np.ndarray  # (queries, levels, columns)
    high: np.ndarray
    guide: np.ndarray  # (queries, steps)
    paths: np.ndarray  # (queries, pool, steps)
    novelty: np.ndarray  # the share of earlier queries that had a closer precedent, or NaN


class Forecasting:
    """Forecasts from one memory of one series."""

    def __init__(self, memory: Outlook, fit: Fit, retriever: str, first: Outlook) -> None:
        """`first` begins with the earliest query that will be asked."""
        self.search = Search(memory, fit, retriever, by_level=fit.level_matters)
        self._fit, self._with_guide, choices = fit, retriever == "scenarios", fit.choices
        self._flat = is_flat(memory.past)
        # The record's windows are evenly spaced, and each is forecast from those before it alone.
        even = memory.anchor % choices.stride == 0
        if choices.aligned_only:
            even = memory.phase == first.phase[0]
        rows = np.flatnonzero(even & (np.searchsorted(memory.end, memory.time) >= choices.pool))
        length = int(np.clip(25 * choices.horizon // choices.stride, *_RECORD))
        rows = rows[max(0, np.searchsorted(memory.end[rows], first.time[0]) - length) :]
        size = max(1, _STEPS_AT_ONCE // (choices.pool * choices.horizon))
        misses, distances = [np.empty((0, choices.horizon + 2), np.float32)], [np.empty(0)]
        errors = misses.copy()
        for start in range(0, len(rows), size):
            asked = memory[rows[start : start + size]]
            paths, distance = self._paths(asked)
            fan = Fan.of(paths)
            misses.append(fan.misses(asked.future))
            errors.append(np.abs(with_peak_and_total(asked.future) - fan.centre))
            distances.append(distance)
        self.record = Record(
            memory.end[rows],
            np.vstack(misses),
            np.vstack(errors),
            np.concatenate(distances),
            self._flat[rows],
            length,
        )

    def __call__(self, queries: Outlook, levels: np.ndarray) -> Forecast:
        """`levels` are shares, such as 0.8."""
        paths, distance = self._paths(queries)
        fan, novelty = Fan.of(paths), np.full(len(queries), np.nan)
        factors = np.empty((len(queries), len(levels) + 1, fan.centre.shape[1]))
        furthest = np.abs(with_peak_and_total(paths) - fan.centre[:, None]).max(axis=1)
        for row, time in enumerate(queries.time):
            known = self.record.before(time)
            if len(earlier := self.record.distance[known]) >= SHORTEST_RECORD:
                novelty[row] = np.mean(earlier < distance[row] - 1e-4)
            alike = self.record.flat[known] == is_flat(queries.past[row])
            misses, errors = self.record.misses[known][alike], self.record.errors[known][alike]
            if len(misses) >= SHORTEST_RECORD:
                furthest[row] = np.maximum(furthest[row], errors.max(axis=0))
            else:  # the paths themselves are all that there is to go by
                misses = fan[row : row + 1].misses(paths[row])
            factors[row] = widening(misses, np.append(levels, 0.8), self._fit.choices.overlap)
        centre, last = fan.centre[:, None], queries.past[:, -1, None, None]
        # Where most paths rest on a limit, as rare sales do, a miss is a vast multiple of their
        # reach. So no interval passes both the furthest path and the largest miss on record, and
        # the paths are not stretched.
        middle = centre[..., :-2]
        resting = at_a_limit(middle + last, self._fit)
        furthest[~resting.any(axis=(1, 2))] *= _LEEWAY
        below, above = (
            np.minimum(factors[:, :-1] * side[:, None], furthest[:, None]) + _ROUNDING
            for side in (fan.below, fan.above)
        )
        stretched = np.where(resting, 1, factors[:, -1:, :-2]) * (paths - middle)
        paths = middle + stretched.clip(-furthest[:, None, :-2], furthest[:, None, :-2])
        return Forecast(
            centre=self._in_units(centre, last)[:, 0],
            low=self._in_units(centre - below, last),
            high=self._in_units(centre + above, last),
            guide=self._in_units(queries.expected[:, None], last)[:, 0],
            paths=self._in_units(paths, last),
            novelty=novelty,
        )

    def _paths(self, queries: Outlook) -> tuple[np.ndarray, np.ndarray]:
        """Each query's paths, and how far it is from its three closest precedents."""
        memory, search = self.search.memory, self.search
        if not search.available(queries):
            raise WhmError("no earlier window at this point of its cycle is free of gaps")
        chosen = search.best(queries, self._fit.choices.pool).index
        gaps = search.state(memory)[chosen[:, :10]] - search.state(queries)[:, None]
        distance = np.sort(np.linalg.norm(gaps, axis=2), axis=1)[:, :3].mean(axis=1)
        if not self._with_guide:
            return memory.future[chosen], distance
        alike = self._flat[chosen] == is_flat(queries.past)[:, None]
        return guided_paths(queries, memory, chosen, alike, self._fit), distance

    def _in_units(self, changes: np.ndarray, last: np.ndarray) -> np.ndarray:
        horizon = self._fit.choices.horizon
        count = np.append(np.ones(horizon + 1), horizon)[: changes.shape[-1]]  # steps in each sum
        return self._fit.in_units(changes + count * last, count)
