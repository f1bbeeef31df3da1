"""The settings that suit a series: its cycle, look-back, stride and pool."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from whm_core.errors import WhmError
from whm_tools.forecasting.spikes import tamed, widest_jump
from whm_tools.reading.clock import SECOND, YEAR, Clock

SHORTEST_PAST = 8
_ENOUGH_CYCLES = 200  # with so many, windows at other points of the cycle are not needed


@dataclass(frozen=True, kw_only=True)
class Choices:
    horizon: int
    lookback: int  # the past that is matched and shown; the guide reads further back
    cycles: tuple[int, ...]  # in rows, shortest first
    by_calendar: bool  # whether the cycles are the calendar's, or were found in the values
    stride: int  # between candidates; those at the same point of the cycle always count
    pool: int  # the windows whose surprises make a forecast's paths
    spacing: int  # the least distance between episodes that are listed

    @property
    def cycle(self) -> int:
        return self.cycles[0] if self.cycles else 1

    @property
    def overlap(self) -> float:
        """How many candidates' futures hold any one step."""
        return max(1, self.horizon / self.stride)

    @property
    def aligned_only(self) -> bool:
        return self.stride == self.cycle > 1


def rows_needed(horizon: int, lookback: int | None = None) -> int:
    """Enough for a guide to be judged on windows whose futures it has not seen."""
    return (lookback or SHORTEST_PAST) + horizon + _windows_needed(horizon) - 1


def _windows_needed(horizon: int) -> int:
    return 2 * horizon + 12


def whole_anchors(values: np.ndarray, lookback: int, horizon: int) -> np.ndarray:
    """The anchors of the windows that have no gap."""
    missing, length = np.concatenate([[0], np.isnan(values).cumsum()]), lookback + horizon
    return lookback + np.flatnonzero(missing[length:] == missing[:-length])


def choose(values: np.ndarray, clock: Clock, horizon: int, lookback: int | None) -> Choices:
    rows, needed = np.count_nonzero(~np.isnan(values)), rows_needed(horizon, lookback)
    if rows < needed:
        past = f" with a look-back of {lookback}" if lookback else ""
        raise WhmError(f"it has {rows} rows, and a horizon of {horizon}{past} needs {needed}")
    if (size := np.nanmax(np.abs(values))) and not 1e-100 < size < 1e100:
        raise WhmError(f"its largest value, {size:.3g}, is too extreme to compute with")
    cycles, by_calendar = _cycles(values, clock)
    cycle = cycles[0] if cycles else 1
    lookback = lookback or _lookback(values, horizon, cycle)
    windows = len(whole_anchors(values, lookback, horizon))
    if windows < _windows_needed(horizon):
        raise WhmError(
            f"its {len(values) - rows} missing steps leave {windows} windows of "
            f"{lookback + horizon} steps with no gap, and {_windows_needed(horizon)} are needed"
        )
    stride = cycle
    if cycle == 1 or windows < _ENOUGH_CYCLES * cycle:
        stride = max(1, min(horizon // 2, windows // 400), windows // 20_000)
        stride -= stride == cycle > 1
    length = lookback + horizon
    return Choices(
        horizon=horizon,
        lookback=lookback,
        cycles=cycles,
        by_calendar=by_calendar,
        stride=stride,
        pool=int(np.clip(windows // stride // 4, 4, 100)),
        spacing=length if windows >= 8 * length else max(lookback, horizon),
    )


def _lookback(values: np.ndarray, horizon: int, cycle: int) -> int:
    """Twice the horizon, in whole cycles, or less where that would leave few windows."""
    unit = cycle if cycle <= 4 * max(horizon, 12) else 1
    for wanted, times in ((max(2 * horizon, 12), 9), (max(horizon, SHORTEST_PAST), 2)):
        lookback = -(-wanted // unit) * unit
        enough = max(times * (lookback + horizon), _windows_needed(horizon))
        if len(whole_anchors(values, lookback, horizon)) >= enough:
            return lookback
    return SHORTEST_PAST


def _cycles(values: np.ndarray, clock: Clock) -> tuple[tuple[int, ...], bool]:
    """The calendar's cycles, unless the values plainly follow another."""
    natural = tuple(cycle for cycle in clock.cycles if 2 * cycle <= len(values))
    dip = _dips(values)
    if not len(dip) or dip.min() > 0.6 or any(dip[c] < 0.9 for c in natural if c < len(dip)):
        return natural, bool(natural)
    first = np.argmax(dip <= min(0.6, dip.min() + 0.25))
    found = int(first + dip[first : first + first // 2 + 1].argmin())
    in_years = found * (clock.seconds or 0) * SECOND / YEAR
    if found == len(dip) - 1:  # still falling: the history is too short to show where it turns
        return natural, bool(natural)
    if natural and (abs(in_years - 1) < 0.1 or found % natural[0] == 0):
        return natural, True
    longer = found * np.arange(2, 8)
    longer = longer[longer < len(dip)]
    if len(longer) and dip[longer].min() < 0.8 * dip[found]:
        return (found, int(longer[dip[longer].argmin()])), False
    return (found,), False


def _dips(values: np.ndarray) -> np.ndarray:
    """For each lag, the mean squared change over it, as a share of the most over any shorter lag.

    It dips at a cycle's length, and stays near 1 for noise, a trend or a random walk.
    """
    recent = pd.Series(values[-50_000:]).ffill().dropna().to_numpy()
    rows = len(recent)
    if rows < 24 or not np.ptp(recent):
        return np.empty(0)
    recent = tamed(recent, widest_jump(recent) or np.inf)
    line = np.linspace(-1, 1, rows)
    variance = recent.var() or 1
    recent = recent - recent.mean() - line * (line @ recent) / (line @ line)
    lags = np.arange(rows // (4 if rows < 200 else 8) + 1)
    products = np.fft.irfft(np.abs(np.fft.rfft(recent, 2 * rows)) ** 2)[lags]
    squares = np.concatenate([[0], np.square(recent).cumsum()])
    change = (squares[rows - lags] + squares[-1] - squares[lags] - 2 * products) / (rows - lags)
    floor = 1e-9 * variance
    return (change.clip(0) + floor) / (np.maximum.accumulate(change.clip(0)) + floor)
