"""From a guide's past surprises to paths, for the studies and for a user's forecasts alike."""

from dataclasses import replace

import numpy as np

from whm_core.guidance.crossfit import Examples, Forecaster, fit_one
from whm_core.protocol.guide import Guide


def fit_sizes(guide: Guide, examples: Examples, surprise: np.ndarray) -> Forecaster:
    """A forecast of how large a surprise to expect at each step."""
    fitted = fit_one(guide, replace(examples, future=np.abs(surprise)))
    return Forecaster([(1, fitted)], surprise.shape[1])


def hard_limits(values: np.ndarray) -> np.ndarray:
    """Each channel's floor and ceiling: an extreme at which it often rests, as solar power at 0."""
    extremes = np.array([values.min(axis=1), values.max(axis=1)])
    count = (values == extremes[:, :, None]).sum(axis=2)
    rests = (count > 0.01 * values.shape[1]) & (count > 2)
    return np.where(rests, extremes, np.array([[-np.inf], [np.inf]], np.float32))


def scenario_paths(
    forecast: np.ndarray, spread: np.ndarray, shocks: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """Each query's forecast plus its episodes' surprises, rescaled to the size expected now.

    `shocks` is (queries, k, horizon), in units of each episode's own spread. `limits` is
    (2, queries), measured from the past's last value as the forecast is.
    """
    low, high = limits[:, :, None, None]
    return (forecast[:, None] + spread[:, None] * shocks).clip(low, high)
