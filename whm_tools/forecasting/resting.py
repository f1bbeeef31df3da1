"""Where a series rests, as at night or on the day that a shop is shut, it is forecast to rest.

The model adds seasons to a level, so its doubt about the busy hours spills into the quiet ones.
"""

from dataclasses import replace

import numpy as np

from whm_tools.forecasting.memory import LEVELS, MEDIAN, SCORES, Forecast
from whm_tools.forecasting.timeline import Timeline

_CYCLES, _FEWEST = 14, 10  # that are consulted, and that must have a reading in the slot
_RARE = np.minimum(LEVELS, 1 - LEVELS) < 1 / (2 * _CYCLES)  # so few cycles cannot rule these out
_LOW, _HIGH = LEVELS.searchsorted([0.099, 0.899])


def at_rest(forecast: Forecast, timeline: Timeline, readings: np.ndarray) -> Forecast:
    """With a quiet slot's own recent readings in place of the model's quantiles.

    A slot is quiet if their whole range is small beside the swing of nearly every cycle and beside
    the model's interval. That interval must be near them, or else something known ahead is at work.
    """
    earlier, swing = _in_the_same_slots(timeline, readings, forecast.anchor)
    least, most = np.fmin.reduce(earlier, axis=-1), np.fmax.reduce(earlier, axis=-1)
    low, high = forecast.quantiles[..., _LOW], forecast.quantiles[..., _HIGH]
    quiet = (4 * (most - least) < swing[:, None]) & (2 * (most - least) < high - low)
    quiet &= np.maximum(least - high, low - most) < high - low
    quiet &= np.isfinite(earlier).sum(axis=-1) >= _FEWEST
    own = earlier[quiet]
    own = np.nanmean(own, axis=1)[:, None] + 1.1 * np.nanstd(own, axis=1)[:, None] * SCORES

    # The model always keeps a sliver of doubt, which would show beside a value that never moves.
    past = timeline.past(forecast.anchor, readings)
    flat = np.where(np.ptp(past, axis=1) == 0, past[:, -1], np.nan)[:, None, None]
    sliver = 0.01 * timeline.traits.scale[timeline.number[timeline.series[forecast.anchor]]]

    def rested(quantiles: np.ndarray) -> np.ndarray:
        quantiles = np.where(np.abs(quantiles - flat) < sliver[:, None, None], flat, quantiles)
        tails = quantiles[quiet]
        wider = np.where(SCORES < 0, np.minimum(own, tails), np.maximum(own, tails))
        quantiles[quiet] = np.where(_RARE, wider, own)
        return quantiles

    # The guide rests too, so that the episodes are not credited with this.
    guide = rested(forecast.guide[..., None].repeat(len(LEVELS), axis=-1))[..., MEDIAN]
    quantiles, equal = rested(forecast.quantiles), rested(forecast.equal_weights)
    return replace(forecast, quantiles=quantiles, equal_weights=equal, guide=guide)


def _in_the_same_slots(
    timeline: Timeline, readings: np.ndarray, anchor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(queries, steps, cycles) of earlier readings, and a swing that nearly every cycle had."""
    series, steps = timeline.series[anchor], np.arange(timeline.horizon)[:, None]
    cycle, first = timeline.cycles[series, :1, None], timeline.first[series, None, None]
    starts = anchor[:, None, None] - cycle * np.arange(1, _CYCLES + 1)

    def read(rows: np.ndarray) -> np.ndarray:
        return np.where(rows >= first, readings[rows.clip(0)], np.nan)

    rows, slots = starts + steps % cycle, timeline.slots[:, 0]
    same = slots[rows.clip(0)] == slots[timeline.future(anchor), None]
    some = read(starts + np.arange(24)[:, None] * cycle // 24)
    swings = np.nan_to_num(np.fmax.reduce(some, axis=1) - np.fmin.reduce(some, axis=1))
    return np.where(same, read(rows), np.nan), np.sort(swings, axis=1)[:, _CYCLES // 5]
