"""The rolling backtest: what `fit`, `update` and `predict` would have said at earlier times."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from whm_core.cache import no_cache
from whm_core.errors import WhmError
from whm_core.workers import run_unit, run_units
from whm_tools.forecasting.fitted import Ahead, Fitted, Moments, Present, Setup, at_the_first
from whm_tools.forecasting.memory import MEDIAN, UNUSUAL, Forecast, Search
from whm_tools.forecasting.retrievers import RETRIEVERS
from whm_tools.forecasting.timeline import SHORTEST_PAST, Timeline, Traits, cycles_of
from whm_tools.forecasting.verdict import (
    DECILES,
    NAIVE,
    Backtest,
    forecast_columns,
    quantile_levels,
    quantile_loss,
)
from whm_tools.reading.clock import as_times, ticks_of
from whm_tools.reading.options import by_name
from whm_tools.reading.read import Panel

_SHARE = 0.4  # of a series' rows, at most, unless more windows are asked for
_MOST_WINDOWS, _FEWEST_WINDOWS = 365, 8
_MOST_FORECASTS, _MOST_ROWS_READ = 4000, 15_000_000  # over all the series and cutoffs
_MOST_BACKBONE_FORECASTS = 100
_GROWTH, _MOST_FITS = 1.25, 6  # a fresh fit, when the history has grown so much
_ROWS_WORTH_A_POOL = 50_000  # a worker takes seconds to start
_SCORES = "pinball", "error", "coverage_80"

Cutoffs = list[tuple[int, list[str]]]  # in order: a time in ticks, and the series forecast from it


@dataclass(frozen=True, kw_only=True)
class Plan:
    n_windows: int | None
    step_size: int | None
    refits: int | None
    levels: np.ndarray
    rank: bool  # whether the other retrievers are tried too


def backtest(
    panel: Panel, setup: Setup, search: Search, plan: Plan, names: Sequence[str], jobs: int | None
) -> Backtest:
    """The intervals that are judged are those at 80%, unless only others are asked for."""
    judged = plan.levels[0] if len(plan.levels) and 80 not in plan.levels else 80.0
    plan = replace(plan, levels=np.union1d(plan.levels, judged))
    cutoffs, skipped = _cutoffs(panel, setup, plan, names)
    blocks = _blocks(panel, cutoffs, plan.refits) if cutoffs else []
    ranked = max(blocks, key=len, default=None) if plan.rank else None
    units = [
        partial(_after_one_fit, panel, setup, search, replace(plan, rank=block is ranked), block)
        for block in blocks
    ]
    small = sum(len(one.values) for one in panel.series) < _ROWS_WORTH_A_POOL
    with no_cache():
        if small or jobs == 1 or len(units) < 2:
            found = [run_unit(unit) for unit in units]
        else:
            found = run_units(units, jobs=jobs, label="Backtesting")
    runs = [tables for block in found for tables in block]
    tested = {name for steps, _, _ in runs for name in steps["unique_id"].unique()}
    skipped |= {n: "no window has a reading" for n in names if n not in tested and n not in skipped}
    if not tested:
        raise WhmError(f"No series can be backtested. {by_name(skipped)}")
    steps, wholes, losses = map(pd.concat, zip(*runs, strict=True))
    ranking = _ranking(losses) if plan.rank else None
    return Backtest(_in_order(steps, panel), _in_order(wholes, panel), judged, skipped, ranking)


def _in_order(table: pd.DataFrame, panel: Panel) -> pd.DataFrame:
    """By series and cutoff, with ids in the caller's type."""
    order = {one.name: number for number, one in enumerate(panel.series)}
    series = table["unique_id"].map(order).to_numpy(int)
    rows = np.lexsort((ticks_of(pd.Index(table["cutoff"])), series))
    ids = panel.ids(order).take(series[rows])
    return table.iloc[rows].reset_index(drop=True).assign(unique_id=ids)


def _cutoffs(
    panel: Panel, setup: Setup, plan: Plan, names: Sequence[str]
) -> tuple[Cutoffs, dict[str, str]]:
    """Each series' are counted back from its own end. Also, why any series has none."""
    traits, wanted = Traits.of(panel, setup.horizon, setup.lookback), set(names)
    forecasts = _MOST_FORECASTS if setup.backbone is None else _MOST_BACKBONE_FORECASTS
    most = min(forecasts // len(names), _MOST_ROWS_READ // traits.length.sum())
    most = int(np.clip(most, _FEWEST_WINDOWS if setup.backbone is None else 2, _MOST_WINDOWS))
    found: dict[int, list[str]] = {}
    skipped = {}
    for one, cycles in zip(panel.series, traits.cycles, strict=True):
        if one.name not in wanted:
            continue
        try:
            cycle = cycles_of(one.clock, cycles)[0]
            ages = _ages(len(one.values), setup.horizon, cycle, plan, most)
        except WhmError as why:
            skipped[one.name] = str(why)
            continue
        read = np.flatnonzero(~np.isnan(one.values))  # a cutoff in a gap moves to its start
        for tick in np.unique(ticks_of(one.times)[read[read.searchsorted(ages) - 1]]).tolist():
            found.setdefault(tick, []).append(one.name)
    return sorted(found.items()), skipped


def _ages(rows: int, horizon: int, cycle: int, plan: Plan, most: int) -> np.ndarray:
    """How many rows come before each forecast. The last ends within a cycle of the last reading.

    By default they are whole cycles before now, so that they test the forecast that is wanted.
    """
    last, count, step = rows - horizon, plan.n_windows, plan.step_size
    if last < SHORTEST_PAST:
        raise WhmError(f"it has {rows} rows, and a backtest needs {SHORTEST_PAST + horizon}")
    if count is None:
        span = max(0, last - max(SHORTEST_PAST, int((1 - _SHARE) * rows)))
        if step is None:
            unit = cycle if span >= min(40, most) * cycle else 1
            step = unit * max(1, -(-span // (most * unit)), min(horizon, span // 100) // unit)
            aside = -horizon % unit
            last, span = last - aside, span - aside
        count = min(most, span // step + 1)
    else:
        span = last - max(SHORTEST_PAST, rows // 2)
        step = step or max(1, min(horizon, span // max(count - 1, 1)))
        if (room := (last - SHORTEST_PAST) // step + 1) < count:
            raise WhmError(f"its {rows} rows hold {room} backtest windows, and not {count}")
    return last - step * np.arange(count)[::-1]


def _blocks(panel: Panel, cutoffs: Cutoffs, refits: int | None) -> list[Cutoffs]:
    """The cutoffs that share each fit."""
    starts = [0]
    if refits is None:
        ticks = np.array([tick for tick, _ in cutoffs])
        rows = np.zeros(len(ticks), int)
        for one in panel.series:
            rows += ticks_of(one.times).searchsorted(ticks, "right")
        while (start := np.searchsorted(rows, _GROWTH * rows[starts[-1]])) < len(rows):
            starts.append(int(start))
    if refits or len(starts) > _MOST_FITS:
        parts = np.array_split(np.arange(len(cutoffs)), min(refits or _MOST_FITS, len(cutoffs)))
        starts = [part[0] for part in parts]
    return [cutoffs[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]


def _after_one_fit(
    panel: Panel, setup: Setup, search: Search, plan: Plan, cutoffs: Cutoffs
) -> list[tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]]:
    """Rows for the steps, for the peaks and totals, and for the retrievers' losses."""
    tables = []
    for present, moments in _runs(panel, setup, cutoffs):
        forecast = present.forecast(moments, search)
        y = _outcomes(panel, present, forecast.anchor)
        steps, wholes = _tables(present, forecast, y, plan.levels, moments[0][1])
        losses = _losses(present, moments, search, y, steps) if plan.rank else pd.DataFrame()
        tables.append((steps.dropna(subset="y"), wholes.dropna(subset="y"), losses))
    return tables


def _runs(panel: Panel, setup: Setup, cutoffs: Cutoffs) -> Iterator[tuple[Present, Moments]]:
    """The rows up to each cutoff are read afresh, so that not even a calendar is known too soon.

    For as long as each timeline continues the one before, the last serves them all, since no
    feature of a window reads a later row.
    """
    like, fitted, last = panel.series[0].times, None, None
    run: list[tuple[np.ndarray, np.ndarray]] = []  # the series asked, and every series' age

    def finished(fitted: Fitted, ahead: Ahead, timeline: Timeline) -> tuple[Present, Moments]:
        moments = [((timeline.first + ages)[asked], timeline.first + ages) for asked, ages in run]
        return fitted.present(ahead, timeline), moments

    for tick, names in cutoffs:
        then = panel.before(as_times(np.array([tick]), like)[0], setup.horizon)
        fitted = Fitted.of(then, setup) if fitted is None else fitted.extended(then)
        timeline = fitted.timeline(ahead := then.ahead(setup.horizon))
        if last and run and not timeline.continues(last[2]):
            yield finished(*last)
            run = []
        last, wanted = (fitted, ahead, timeline), set(names)
        asked = np.array([one.name in wanted for one in then.series])
        if (asked := asked & (timeline.time[timeline.now - 1] == tick)).any():
            run.append((asked, timeline.now - timeline.first))
    if last and run:
        yield finished(*last)


def _outcomes(panel: Panel, present: Present, anchors: np.ndarray) -> np.ndarray:
    """(queries, steps): the readings at the times that were forecast, or NaN."""
    timeline, whole = present.timeline, {one.name: one for one in panel.series}
    y = np.empty((len(anchors), timeline.horizon))
    for series, rows in timeline.by_series(anchors):
        one = whole[present.names[series]]
        at = one.clock.match(present.times(timeline.future(anchors[rows])), one.times)
        y[rows] = np.where(at < 0, np.nan, one.values[at]).reshape(-1, timeline.horizon)
    return y


def _tables(
    present: Present, forecast: Forecast, y: np.ndarray, levels: np.ndarray, standing: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    timeline, anchor, horizon = present.timeline, forecast.anchor, present.timeline.horizon
    rows, cutoff = timeline.future(anchor), present.times(anchor - 1)
    names = present.names[timeline.series[anchor]]
    wanted, equal = quantile_levels(levels), replace(forecast, quantiles=forecast.equal_weights)
    by_step = {
        "guide": forecast.finished(forecast.guide),
        "equal_weights": equal.at(np.array([0.5])),
        "loss": quantile_loss(forecast.at(DECILES), y),
        "equal_weights_loss": quantile_loss(equal.at(DECILES), y),
        "no_precedent": (forecast.novelty >= UNUSUAL).repeat(horizon),
        "event": present.memory.history.eventful[rows],
        **_naive(present, anchor, standing),
    }
    if forecast.backbone.size:  # where it failed, it is credited with the episodes' forecast
        alone = np.where(
            np.isnan(forecast.backbone), forecast.quantiles[..., MEDIAN], forecast.backbone
        )
        by_step["backbone"] = forecast.finished(alone)
    steps = {
        "unique_id": names.repeat(horizon),
        "ds": present.times(rows),
        "cutoff": cutoff.repeat(horizon),
        "y": y.ravel(),
        **forecast_columns(forecast.at(wanted), levels),
        "step": np.tile(np.arange(1, horizon + 1), len(y)),
        **{name: column.ravel() for name, column in by_step.items()},
    }
    wholes = {
        "unique_id": names.repeat(2),
        "cutoff": cutoff.repeat(2),
        "quantity": ["peak", "total"] * len(y),
        "y": np.column_stack([y.max(axis=1), y.sum(axis=1)]).ravel(),
        **forecast_columns(forecast.peak_and_total(wanted), levels),
    }
    return pd.DataFrame(steps), pd.DataFrame(wholes)


def _naive(present: Present, anchors: np.ndarray, standing: np.ndarray) -> dict[str, np.ndarray]:
    """(queries, steps) of the naive forecasts, and of two kinds of unusual start."""
    timeline, horizon = present.timeline, present.timeline.horizon
    kinds = dict.fromkeys(NAIVE, "f8") | {"extreme_level": "?", "turbulent": "?"}
    found = {name: np.empty((len(anchors), horizon), kind) for name, kind in kinds.items()}
    for own, rows in timeline.by_series(anchors):
        values = present.readings[timeline.first[own] : timeline.now[own]]
        ages, before = timeline.age(anchors[rows]), values[: standing[own] - timeline.first[own]]
        season = _best_season(before, timeline.cycles[own], horizon)
        found["no_change"][rows] = repeated = values[ages - 1, None]
        for back in (3, 2, 1):  # over a gap it takes an earlier season, or else the last value
            at = ages[:, None] - back * season + np.arange(horizon) % season
            earlier = np.where(at >= 0, values[at.clip(0)], np.nan)
            repeated = np.where(np.isnan(earlier), repeated, earlier)
        found["seasonal_naive"][rows], found["median"][rows] = repeated, np.nanmedian(before)
        span = max(timeline.cycles[own, 0], 4)
        level = _trailing_means(values, span)
        moves = _trailing_means(np.abs(np.diff(values, prepend=np.nan)), span)
        low, high = np.quantile(level[: len(before)], [0.05, 0.95])
        found["extreme_level"][rows] = ((level < low) | (level > high))[ages - 1, None]
        found["turbulent"][rows] = moves[ages - 1, None] > np.quantile(moves[: len(before)], 0.9)
    return found


def _trailing_means(values: np.ndarray, span: int) -> np.ndarray:
    total = np.convolve(np.nan_to_num(values), np.ones(span))[: len(values)]
    count = np.convolve(~np.isnan(values), np.ones(span))[: len(values)]
    return total / np.maximum(count, 1)


def _best_season(values: np.ndarray, cycles: Iterable[int], horizon: int) -> int:
    """Of the day and the week, the one that has been the better thing to repeat."""

    def error(season: int) -> float:
        lag = season * -(-(horizon + 1) // (2 * season))
        changes = np.abs(values[lag:] - values[:-lag])
        return np.nanmean(changes) if np.isfinite(changes).any() else np.inf

    return min([cycle for cycle in cycles if 1 < cycle <= len(values)] or [1], key=error)


def _losses(
    present: Present, moments: Moments, search: Search, y: np.ndarray, steps: pd.DataFrame
) -> pd.DataFrame:
    """Each retriever's losses at each step, from the memory of the first moment."""
    tried = {name: name for name in RETRIEVERS}
    if not isinstance(search.retriever, str):
        tried[type(search.retriever).__name__] = search.retriever
    naive = steps[list(NAIVE)].sub(steps["y"], axis=0).abs().assign(unique_id=steps["unique_id"])

    def losses(retriever: Any) -> dict[str, Any]:
        try:
            own = present.own_forecast(at_the_first(moments), replace(search, retriever=retriever))
        except WhmError as error:
            return {"note": str(error)} | dict.fromkeys(_SCORES, np.nan)
        deciles = own.at(DECILES)
        held = np.where(np.isnan(y), np.nan, (deciles[..., 0] <= y) & (y <= deciles[..., -1]))
        scores = quantile_loss(deciles, y), np.abs(deciles[..., 4] - y), 100 * held
        return {"note": ""} | dict(zip(_SCORES, map(np.ravel, scores), strict=True))

    return pd.concat(naive.assign(retriever=name, **losses(one)) for name, one in tried.items())


def _ranking(losses: pd.DataFrame) -> pd.DataFrame:
    """Best first. Losses are shares of the best naive rule's error, averaged over the series."""
    scores = list(_SCORES)
    means = losses.groupby(["retriever", "unique_id"], sort=False)[[*scores, *NAIVE]].mean()
    naive = means[list(NAIVE)].min(axis=1)
    means[scores[:2]] = means[scores[:2]].div(naive.where(naive > 0), axis=0)
    table = means.groupby("retriever", sort=False)[scores].mean()
    table["note"] = losses.groupby("retriever")["note"].max()
    table.loc[table["note"] != "", scores] = np.nan  # a mean over fewer forecasts is no rival
    return table.reset_index().sort_values("pinball", kind="stable", ignore_index=True)
