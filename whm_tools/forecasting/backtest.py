"""The rolling backtest: what `fit`, `update` and `predict` would have said at earlier times."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from whm_core.errors import WhmError
from whm_tools.forecasting.choices import Choices, choose, rows_needed, whole_anchors
from whm_tools.forecasting.each import for_each_series, report
from whm_tools.forecasting.fitting import Setup, fit_series, make_track, readings
from whm_tools.forecasting.forecasting import UNUSUAL, Forecasting
from whm_tools.forecasting.outlook import look_out, memory_anchors
from whm_tools.forecasting.tables import forecast_columns, stacked
from whm_tools.forecasting.verdict import Backtest
from whm_tools.reading.panel import UserSeries

REFITS = 6
_SHARE = 0.4  # of the rows, at most, unless more windows are asked for
_MOST_WINDOWS = 365


def cutoffs(
    series: UserSeries, setup: Setup, n_windows: int | None, step_size: int | None
) -> np.ndarray:
    """The anchors to forecast from. The last horizon ends at the last reading, or within a cycle.

    By default they are whole cycles before now, so that they test the forecast that is wanted.
    """
    values, horizon = readings(series), setup.horizon
    rows, choices = len(values), choose(values, setup.clock, horizon, setup.lookback)
    whole = whole_anchors(values, choices.lookback, horizon)
    # The first fit needs its windows, and then their futures.
    needed = rows_needed(horizon, choices.lookback) - choices.lookback - horizon
    earliest = whole[needed] + horizon if needed < len(whole) else rows
    last = rows - horizon
    if last < earliest:
        raise WhmError(f"it has {rows} rows, and a backtest needs {earliest + horizon}")
    if n_windows is None:
        span = last - max(earliest, int((1 - _SHARE) * rows))
        step = step_size or _default_step(choices, span)
        last -= -horizon % step if choices.cycle % step == 0 else 0
        n_windows = min(_MOST_WINDOWS, max(span - (rows - horizon - last), 0) // step + 1)
    else:
        room = (last - max(earliest, rows // 2)) // max(n_windows - 1, 1)
        step = step_size or max(1, min(horizon, room))
        if (most := (last - earliest) // step + 1) < n_windows:
            raise WhmError(f"its {rows} rows hold {most} backtest windows, and not {n_windows}")
    return last - step * np.arange(n_windows)[::-1]


def _default_step(choices: Choices, span: int) -> int:
    for parts in range(1, 9) if choices.cycles else ():  # each point of the cycle needs a memory
        if choices.cycle % parts == 0 and span * parts >= 40 * choices.cycle:
            return choices.cycle // parts
    return max(1, min(choices.horizon, span // 100))


def backtest_each(
    series: Sequence[UserSeries],
    setup: Setup,
    levels: np.ndarray,
    skipped: dict[str, str],
    *,
    refits: int,
    jobs: int | None,
    **windows: Any,
) -> Backtest:
    """The intervals that are judged are those at 80%, unless only others are asked for."""
    judged = levels[0] if len(levels) and 80 not in levels else 80.0
    run = partial(
        backtest_series, setup=setup, levels=np.union1d(levels, judged), refits=refits, **windows
    )
    found, failed = for_each_series(run, series, jobs=jobs, label="Backtesting", fits=refits)
    report("backtested", found, skipped | failed)
    steps, wholes = (stacked({name: one[i] for name, one in found.items()}) for i in (0, 1))
    return Backtest(steps, wholes, judged, skipped | failed)


def backtest_series(
    given: UserSeries,
    setup: Setup,
    levels: np.ndarray,
    *,
    n_windows: int | None = None,
    step_size: int | None = None,
    refits: int = REFITS,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each step of each forecast, and a row for each forecast's peak and total."""
    series = given.observed
    anchors = cutoffs(series, setup, n_windows, step_size)
    parts = []
    for some in np.array_split(anchors, min(refits, len(anchors))):
        parts += _after_one_fit(series[: some[-1] + setup.horizon], setup, some, levels)
    if not parts:
        raise WhmError(f"each of its {len(anchors)} backtest windows has a gap")
    steps, wholes = (
        pd.concat(tables).sort_values("cutoff", kind="stable", ignore_index=True)
        for tables in zip(*parts, strict=True)
    )
    return steps, wholes


def _after_one_fit(
    series: UserSeries, setup: Setup, anchors: np.ndarray, levels: np.ndarray
) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
    """Fit on the rows before the first anchor, and forecast from each."""
    before = series[: anchors[0]]
    fit, _ = fit_series(before, setup)
    track, horizon = make_track(series, fit, setup), setup.horizon
    anchors = np.intersect1d(anchors, whole_anchors(track.values, fit.choices.lookback, horizon))
    # With every window in it, one memory serves each point of the cycle.
    phases = track.timeline.phase[anchors] * (fit.choices.stride > 1)
    season = _best_season(before.values, fit.choices)
    usual = np.nanquantile(before.values, [0.05, 0.95])
    calm = np.quantile(track.inputs.volatility(np.arange(1, len(before.values)))[:, 0], 0.9)
    parts = []
    for phase in np.unique(phases):
        queries = look_out(track, fit, anchors[phases == phase])
        memory = look_out(track, fit, memory_anchors(track, fit, phase))
        forecast = Forecasting(memory, fit, setup.retriever, queries)(queries, levels / 100)
        rows = queries.anchor[:, None] + np.arange(horizon)
        y, cutoff = series.values[rows], series.times[queries.anchor - 1]
        level = queries.past.mean(axis=1, dtype=float) * fit.scale[0] + fit.centre[0]
        of_each = {
            "no_change": series.values[queries.anchor - 1],
            "median": np.full(len(y), np.nanmedian(before.values)),
            "no_precedent": forecast.novelty >= UNUSUAL,
            "extreme_level": ((level < usual[0]) | (level > usual[1])) & fit.level_matters,
            "turbulent": track.inputs.volatility(queries.anchor)[:, 0] > calm,
        }
        steps = {
            "ds": series.times[rows.ravel()],
            "cutoff": cutoff.repeat(horizon),
            "y": y.ravel(),
            **forecast_columns(forecast, levels, slice(-2)),
            "step": np.tile(np.arange(1, horizon + 1), len(y)),
            "guide": forecast.guide.ravel(),
            "seasonal_naive": _seasonal_naive(
                series.values, queries.anchor, horizon, season
            ).ravel(),
            **{name: column.repeat(horizon) for name, column in of_each.items()},
            "event": track.timeline.eventful[rows].ravel(),
        }
        wholes = {
            "cutoff": cutoff.repeat(2),
            "quantity": ["peak", "total"] * len(y),
            "y": np.column_stack([y.max(axis=1), y.sum(axis=1)]).ravel(),
            **forecast_columns(forecast, levels, slice(-2, None)),
        }
        parts.append((pd.DataFrame(steps), pd.DataFrame(wholes)))
    return parts


def _best_season(values: np.ndarray, choices: Choices) -> int:
    """Of the day and the week, the one that has been the better thing to repeat."""
    anchors = whole_anchors(values, choices.lookback, choices.horizon)[-1000:]
    truth = values[anchors[:, None] + np.arange(choices.horizon)]

    def error(season: int) -> float:
        return np.abs(_seasonal_naive(values, anchors, choices.horizon, season) - truth).mean()

    return min(choices.cycles or (1,), key=error)


def _seasonal_naive(
    values: np.ndarray, anchors: np.ndarray, horizon: int, season: int
) -> np.ndarray:
    """The latest season, repeated. Over a gap it takes an earlier one, or else the last value."""
    forecast = np.repeat(values[anchors - 1, None], horizon, axis=1)
    for back in (3, 2, 1):
        rows = anchors[:, None] - back * season + np.arange(horizon) % season
        earlier = np.where(rows >= 0, values[rows.clip(0)], np.nan)
        forecast = np.where(np.isnan(earlier), forecast, earlier)
    return forecast
