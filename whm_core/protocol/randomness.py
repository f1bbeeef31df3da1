"""Random numbers that belong to a query, whichever other queries are asked with it."""

import numpy as np

from whm_core.protocol.windows import Queries


def query_uniforms(queries: Queries, seed: int, count: int) -> np.ndarray:
    """(queries, count) draws from [0, 1), each a hash of the seed, channel, anchor and column."""
    state = _mix(np.full((1, 1), seed, np.uint64))
    for part in (queries.channel[:, None], queries.anchor[:, None], np.arange(count)):
        state = _mix(state + part.astype(np.uint64))
    return (state >> np.uint64(11)) / 2.0**53


def _mix(state: np.ndarray) -> np.ndarray:
    """One step of SplitMix64 (Steele, Lea and Flood 2014)."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return state ^ (state >> np.uint64(31))
