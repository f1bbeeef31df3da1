"""What covariates, holidays and events add to a series, so that the guide can see past them."""

from dataclasses import dataclass

import numpy as np

from whm_tools.forecasting.profiles import Profile, trailing_means
from whm_tools.forecasting.spikes import tamed, widest_jump
from whm_tools.forecasting.timeline import Timeline

_MOST_NAMES = 40


@dataclass(frozen=True)
class Effects:
    names: tuple[str, ...]  # the events that have an effect of their own
    knots: np.ndarray  # (3, covariates): the quartiles, at which a response may bend
    weights: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, covariates: np.ndarray, timeline: Timeline) -> "Effects":
        """Regress the change since the last like row on the change in what is known."""
        rows = len(values)
        counts = {name: np.count_nonzero(at < rows) for name, at in timeline.events.items()}
        names = sorted((name for name in counts if counts[name]), key=lambda name: -counts[name])
        quartiles = np.nanquantile(covariates[:rows], [0.25, 0.5, 0.75], axis=0)
        draft = cls(tuple(names[:_MOST_NAMES]), quartiles.reshape(3, -1), np.empty(0))
        if not names and not covariates.size:
            return draft
        slot = timeline.slots[-1] if timeline.slots else np.zeros(rows, int)
        # Only a glitch is left out: a large jump may be just what a covariate explains.
        glitch = (tamed(values, 10 * widest_jump(values) or np.inf) != values) & ~timeline.eventful[
            :rows
        ]
        values = np.where(glitch, np.nan, values)
        earlier = Profile(values, slot).previous_rows()[:rows]
        later = np.flatnonzero((earlier >= 0) & ~np.isnan(values))[-100_000:]
        basis = draft._basis(covariates, timeline)
        x, y = basis[later] - basis[earlier[later]], values[later] - values[earlier[later]]
        gram = (x.T @ x).astype(float)
        penalty = 0.5 * max(timeline.rows_a_day, 1) + 1e-3 * gram.diagonal()
        return cls(draft.names, draft.knots, np.linalg.solve(gram + np.diag(penalty), x.T @ y))

    def __call__(self, covariates: np.ndarray, timeline: Timeline) -> np.ndarray | None:
        if not len(self.weights):
            return None
        return self._basis(covariates, timeline) @ self.weights.astype(np.float32)

    def _basis(self, covariates: np.ndarray, timeline: Timeline) -> np.ndarray:
        rows, day = len(timeline.times), timeline.rows_a_day
        varying, steady = [], []  # whether the effect may vary with the time of day
        for column, knots in zip(covariates.T, self.knots.T, strict=True):
            lingering = trailing_means(column, max(day, 3))[:, 0]
            for x in (np.nan_to_num(column), lingering):
                varying += [x, *(np.maximum(x - knot, 0) for knot in knots)]
        if self.names:
            holiday = timeline.holiday
            varying += [holiday, timeline.eventful & ~holiday]
            steady += [np.isin(np.arange(rows), timeline.events.get(n, [])) for n in self.names]
            for flags in [holiday, *steady] if day else []:  # the day before, and the day after
                padded = np.pad(flags, day)
                steady += [padded[:rows] & ~flags, padded[2 * day :] & ~flags]
        if day > 1:
            angle = 2 * np.pi * timeline.phase / timeline.phases
            steady += [x * wave for wave in (np.sin(angle), np.cos(angle)) for x in varying]
        return np.array(varying + steady, np.float32).T
