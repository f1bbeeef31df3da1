"""Intervals whose widths are set by how earlier forecasts, made out of sample, turned out."""

from dataclasses import dataclass, fields

import numpy as np

from whm_core.evaluation.metrics import quantiles

_POOLED = 100  # with this many forecasts, a step's own misses count as much as all steps' do


def with_peak_and_total(steps: np.ndarray) -> np.ndarray:
    """Two more columns on the last axis, so that all three kinds are treated alike."""
    extra = steps.max(axis=-1, keepdims=True), steps.sum(axis=-1, keepdims=True)
    return np.concatenate([steps, *extra], axis=-1)


@dataclass(frozen=True)
class Fan:
    """Paths in brief, a row a query and a column for each step, the peak and the total."""

    centre: np.ndarray
    below: np.ndarray  # how far the paths reach on either side
    above: np.ndarray

    @classmethod
    def of(cls, paths: np.ndarray) -> "Fan":
        ordered = np.sort(with_peak_and_total(paths), axis=1)
        low, centre, high = quantiles(ordered, np.array([0.1, 0.5, 0.9])).transpose(1, 0, 2)
        gaps = ordered - centre[:, None]
        # The mean gap keeps a side open where few paths leave the centre, as with rare sales.
        # Elsewhere gaps are capped, or one wild outcome among the paths would set the width.
        cap = np.where(high > low, 4 * (high - low), np.inf)[:, None]
        below, above = (1.5 * side.clip(0, cap).mean(axis=1) for side in (-gaps, gaps))
        return cls(centre, below + (centre - low) / 2, above + (high - centre) / 2)

    def __getitem__(self, rows: np.ndarray | slice) -> "Fan":
        return Fan(*(getattr(self, field.name)[rows] for field in fields(self)))

    def misses(self, truth: np.ndarray) -> np.ndarray:
        """Each miss in units of the reach on its side; NaN where all paths rightly agreed."""
        gap = with_peak_and_total(truth) - self.centre
        reach = np.where(gap > 0, self.above, self.below)
        reach = np.maximum(reach, 0.05 * (self.above + self.below) + 1e-6)
        certain = (self.above + self.below < 1e-6) & (np.abs(gap) < 1e-6)
        return np.where(certain, np.nan, np.abs(gap) / reach)


def widening(misses: np.ndarray, levels: np.ndarray, overlap: float) -> np.ndarray:
    """(levels, columns): the multiples of the reach that would have held these shares of misses."""
    # One more forecast is as likely to be the worst as each of these was. Those that overlap
    # count for less.
    shares = np.minimum(levels * (1 + overlap**0.5 / len(misses)), 1)

    def factor(part: np.ndarray) -> np.ndarray:
        part = part[~np.isnan(part)]
        return np.quantile(part, shares) if len(part) else np.zeros(len(levels))

    # Steps are pooled, once allowance is made for those at which misses run larger than elsewhere.
    steps = misses[:, :-2]
    counted, sizes = ~np.isnan(steps), np.nan_to_num(steps.clip(max=3))
    pooled = _POOLED * (sizes.sum() / max(counted.sum(), 1) + 1e-6)
    harder = (sizes.sum(axis=0) + pooled) / (counted.sum(axis=0) + _POOLED)
    by_step = factor(steps / harder)[:, None] * harder
    return np.column_stack([by_step, factor(misses[:, -2]), factor(misses[:, -1])])
