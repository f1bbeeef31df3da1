"""What a guide is told about a window. All of it is known at the window's anchor."""

import numpy as np

from whm_core.protocol.retriever import History

LONG_PAST = 2048
_DAY = 86_400
_CLOCKS = np.array([_DAY, _DAY / 2, _DAY / 3, _DAY / 4, 7 * _DAY, 3.5 * _DAY])


def describe(
    history: History, past: np.ndarray, channel: np.ndarray, time: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A guide's inputs, and the unit that they and its forecast are in.

    A past longer than the task's lookback also brings in its cycles and the calendar.
    """
    past = past / history.scale
    lookback, change = history.settings.lookback, past - past[:, -1:]
    unit = np.sqrt(np.square(change[:, -lookback:]).mean(axis=1, keepdims=True)) + 0.05
    levels = np.column_stack([past[:, -1], past[:, -lookback:].mean(axis=1)])
    columns = [change[:, -lookback:] / unit, np.arcsinh(levels), np.log(unit)]
    if past.shape[1] > lookback:
        angles = 2 * np.pi * history.calendar[time, None] / _CLOCKS
        columns += [np.arcsinh(cycle / unit) for cycle in _cycles(history, change)]
        columns += [np.log(volatility(past)) / 2 + 1, np.sin(angles), np.cos(angles)]
    columns.append(channel[:, None] == np.arange(len(history.values)))
    return np.hstack(columns, dtype=np.float32), unit * history.scale


def volatility(past: np.ndarray) -> np.ndarray:
    """The mean size of a step, over five ever longer stretches of the past."""
    steps = np.abs(np.diff(past[:, -1025:]))
    return np.column_stack([steps[:, -n:].mean(axis=1) for n in (4, 16, 64, 256, 1024)]) + 0.003


def _cycles(history: History, past: np.ndarray) -> list[np.ndarray]:
    """What happened in earlier days and weeks at the times that are about to come."""
    step = np.median(np.diff(history.calendar[:100]))
    day = max(1, round(_DAY / step))
    ahead = np.arange(-1, history.settings.horizon)

    def fold(period: int, most: int) -> np.ndarray:
        count = min(most, past.shape[1] // period)
        return past[:, -count * period :].reshape(len(past), count, period)

    columns = []
    if day <= past.shape[1]:
        period = day if day > 1 else 7
        cycles = fold(period, 28)
        columns += [cycles[:, -n:].mean(axis=1)[:, ahead % period] for n in (1, 7, 28)]
        columns += [cycles[:, -7:].std(axis=1)[:, ahead % period], cycles[:, -14:].mean(axis=2)]
    if 1 < day <= past.shape[1] // 28:
        columns.append(fold(7 * day, 4).mean(axis=1)[:, ahead % (7 * day)])
    return columns
