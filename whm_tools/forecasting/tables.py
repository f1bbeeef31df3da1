"""Forecasts as the frames that a user is given."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from whm_core.errors import WhmError
from whm_tools.forecasting.forecasting import Forecast

Level = Iterable[float] | float | None


def checked_levels(level: Level) -> np.ndarray:
    """Percentages, in rising order."""
    given = [] if level is None else list(level) if isinstance(level, Iterable) else [level]
    if not all(isinstance(one, Real) and 1 <= float(one) < 100 for one in given):
        raise WhmError(f"level takes percentages from 1 to under 100, as [80, 95], not {level!r}.")
    return np.unique(np.array(given, float))


def bounds(level: float) -> list[str]:
    """The names of an interval's two columns."""
    return [f"lo-{level:g}", f"hi-{level:g}"]


def forecast_columns(forecast: Forecast, levels: np.ndarray, columns: slice) -> dict[str, Any]:
    """`forecast`, and `lo-80`, `hi-80` and so on, for each query in turn."""
    found = {"forecast": forecast.centre[:, columns].ravel()}
    for number, level in enumerate(levels):
        for name, side in zip(bounds(level), (forecast.low, forecast.high), strict=True):
            found[name] = side[:, number, columns].ravel()
    return found


def stacked(parts: Mapping[str, Any], columns: tuple[str, ...] | None = None) -> pd.DataFrame:
    """One frame of each series' part, under its `unique_id`."""
    frames = [pd.DataFrame(part, columns=columns) for part in parts.values()]
    table = pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)
    table.insert(0, "unique_id", np.repeat(list(parts), [len(frame) for frame in frames]))
    return table
