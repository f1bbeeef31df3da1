"""Chronos-Bolt as a frozen backbone."""

import numpy as np

from whm_core.cache import Arrays, cached
from whm_core.guidance.chronos import chronos_fingerprint, chronos_quantiles

_BLOCK = 64  # the steps that it was trained to forecast at once


def chronos_forecasts(pasts: np.ndarray, horizon: int) -> np.ndarray:
    """Its median, with each block of steps added to the past to forecast the next."""
    known = np.array(pasts)
    while known.shape[1] < pasts.shape[1] + horizon:
        known = np.hstack([known, _chronos_block(known, chronos_fingerprint())["median"]])
    return known[:, pasts.shape[1] :][:, :horizon]


@cached
def _chronos_block(pasts: np.ndarray, fingerprint: str) -> Arrays:
    return {"median": chronos_quantiles(pasts, _BLOCK)[:, 4] + pasts[:, -1:]}
