"""From prices to a task. Only the anchors and the context differ from the benchmarks'."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from whm_core.data.prices.market import Market
from whm_core.errors import WhmError
from whm_core.protocol.settings import Settings, before_the_test
from whm_core.protocol.task import Task, build_task, with_own_memory
from whm_core.protocol.windows import EPSILON, pasts

_CONTEXTS = {"local": slice(0, 6), "global": slice(6, 16), "full": slice(0, 16)}
_HISTORY = 60  # rows that the features look back
_LOOKBACK = 21  # prices, which make 20 returns
_STRIDE = 5
_MIN_ROWS = 165
_MAX_GAP = np.timedelta64(10, "D")
# Yahoo marks each exchange outside the US by a suffix. These others are US share classes, units
# and warrants, and other vendors' marks for US exchanges.
_ABROAD = re.compile(r"\.(?!(?:[ABC]|U|WS|US|N|O|OQ)$)[A-Z]{1,3}$", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Stocks:
    """Every stock's log prices, from its own first row, and the anchors that are fit for use."""

    name: str
    tickers: tuple[str, ...]
    abroad: tuple[str, ...]  # those whose context takes SPY and VIX from the day before
    dates: np.ndarray  # the clock that all stocks share
    values: np.ndarray  # (stocks, rows), NaN after a stock's last row
    clock: np.ndarray  # (stocks, rows): each row's place in `dates`, or past their end
    channel: np.ndarray
    anchor: np.ndarray
    context: np.ndarray  # (anchors, 16), unscaled
    rows_to_gap: np.ndarray  # how many rows follow the past before a gap in the dates


def prepare(market: Market) -> Stocks:
    groups = market.prices.groupby("ticker", observed=True)
    stocks = {str(ticker): table for ticker, table in groups if len(table) >= _MIN_ROWS}
    if not stocks or len(market.index) <= _HISTORY:
        raise WhmError(f"{market.name} needs a stock with {_MIN_ROWS} prices, and SPY beside it.")
    dates = np.unique(market.prices["date"].to_numpy("datetime64[D]"))
    overall = _market_features(market.index)
    same_day = overall.reindex(dates)
    # Tokyo and Frankfurt close before New York, so the day's SPY and VIX are in their future.
    day_before = overall.reindex(dates - 1, method="ffill", tolerance=_MAX_GAP)
    holidays = _us_holidays(market.index)
    shape = len(stocks), max(map(len, stocks.values()))
    values, clock = np.full(shape, np.nan, np.float32), np.full(shape, len(dates))
    parts, abroad = [], []
    for number, (ticker, table) in enumerate(stocks.items()):
        days = table["date"].to_numpy("datetime64[D]")
        price = np.log(table["adj_close"].to_numpy(float))
        values[number, : len(days)] = price - price[0]
        clock[number, : len(days)] = np.searchsorted(dates, days)
        if _ABROAD.search(ticker) or np.isin(holidays, days).any():
            abroad.append(ticker)
        today = np.arange(_HISTORY, len(days) - _STRIDE, _STRIDE)
        seen = (day_before if ticker in abroad else same_day).iloc[clock[number, today]]
        before_gap = np.append(np.flatnonzero(np.diff(days) > _MAX_GAP), np.iinfo(np.int32).max)
        rows_to_gap = before_gap[np.searchsorted(before_gap, today - (_HISTORY - 1))] - today
        moves = np.ptp(pasts(values[[number]], 0 * today, today + 1, _LOOKBACK), axis=1) > 0
        fit = seen.notna().all(axis=1).to_numpy() & moves & (rows_to_gap >= 0)
        context = _stock_features(price, today[fit], seen[fit])
        parts.append((np.full(fit.sum(), number), today[fit] + 1, context, rows_to_gap[fit]))
    channel, anchor, context, rows_to_gap = map(np.concatenate, zip(*parts, strict=True))
    return Stocks(
        name=market.name,
        tickers=tuple(stocks),
        abroad=tuple(abroad),
        dates=dates,
        values=values,
        clock=clock,
        channel=channel,
        anchor=anchor,
        context=context,
        rows_to_gap=rows_to_gap,
    )


def _us_holidays(index: pd.DataFrame) -> np.ndarray:
    """Each Independence Day and Thanksgiving without SPY. Whatever traded then is not in the US."""
    days = pd.bdate_range(index["date"].min(), index["date"].max()).difference(index["date"])
    thanksgiving = (days.month == 11) & (days.day_of_week == 3) & days.day.isin(range(22, 29))
    return days[thanksgiving | ((days.month == 7) & (days.day == 4))].to_numpy("datetime64[D]")


def _price_features(log_price: np.ndarray, rows: np.ndarray, ddof: int) -> dict[str, np.ndarray]:
    past = sliding_window_view(log_price, _HISTORY + 1)[rows - _HISTORY]
    last, returns = past[:, -1], np.diff(past[:, -21:])
    short, long = (np.sqrt(252) * returns[:, -days:].std(axis=1, ddof=ddof) for days in (5, 20))
    return {
        **{f"mom_{days}": last - past[:, -1 - days] for days in (5, 20, 60)},
        "rv_20": long,
        "ratio": short / (long + EPSILON),
        "drawdown": last - past[:, 1:].max(axis=1),
    }


def _market_features(index: pd.DataFrame) -> pd.DataFrame:
    """The ten global features, on each date that has them all."""
    rows = np.arange(_HISTORY, len(index))
    spy = _price_features(np.log(index["spy_adj_close"].to_numpy(float)), rows, ddof=1)
    trend = spy["mom_20"] / (spy["rv_20"] * np.sqrt(20 / 252) + EPSILON)
    vix = np.log(index["vix_close"].to_numpy(float))
    fear = {f"vix_change_{days}": vix[rows] - vix[rows - days] for days in (5, 20)}
    features = spy | {"trend": trend.clip(-10, 10), "log_vix": vix[rows]} | fear
    return pd.DataFrame(features, index["date"].to_numpy("datetime64[D]")[rows]).dropna()


def _stock_features(log_price: np.ndarray, rows: np.ndarray, market: pd.DataFrame) -> np.ndarray:
    """Six local features, and then the global ones, which `market` holds for each of `rows`."""
    own = _price_features(log_price, rows, ddof=0)
    del own["mom_60"]
    relative = own["mom_20"] - market["mom_20"].to_numpy()
    return np.column_stack([*own.values(), relative, market.to_numpy()]).astype(np.float32)


def cross_stock_task(
    stocks: Stocks,
    horizon: int,
    *,
    context: str = "local",
    split_years: Sequence[int] = (2009, 2014, 2019),
    holdout: Literal["test", "validation"] = "test",
    gap_check_rows: int | None = None,
    pool_size: int = 100,
    k: int = 10,
) -> Task:
    """All test queries, retrieving from every stock. Each memory ends with one of `split_years`.

    A window is dropped if its future spans a gap in the dates. The paper looks for one in the next
    `gap_check_rows` = 5 rows, whatever the horizon.
    """
    new_years = np.array([f"{year + 1}-01-01" for year in split_years], "datetime64[D]")
    ends = [*np.searchsorted(stocks.dates, new_years), len(stocks.dates)]
    if holdout == "validation":
        ends = [*before_the_test(ends[0], max(1, ends[1])), ends[2]]
    settings = Settings(
        horizon=horizon,
        lookback=_LOOKBACK,
        stride=_STRIDE,
        pool_size=pool_size,
        k=k,
        scope="cross",
        pattern="from_start",
        holdout=holdout,
        cache=True,  # the study asks for each model several times
        memory_cap=sys.maxsize,
        query_caps=(sys.maxsize,) * 3,
    )
    sound = stocks.rows_to_gap >= (gap_check_rows or horizon)
    task = build_task(
        stocks.values,
        stocks.channel[sound],
        stocks.anchor[sound],
        ends,
        settings,
        dataset=stocks.name,
        channels=stocks.tickers,
        calendar=stocks.dates,
        clock=stocks.clock,
        context=stocks.context[sound, _CONTEXTS[context]],
        margin=1,  # the paper dates a query by its last price, and not by its future's first
        remedy=f"It runs from {stocks.dates[0]} to {stocks.dates[-1]}. Set split_years to three "
        "years within that span.",
    )
    large_move = 10 * float(np.diff(task.history.train.memory.past).std())
    return replace(task, variant="all_queries", history=replace(task.history, scale=large_move))


def same_stock_task(cross: Task) -> Task:
    """Each query keeps to its own stock. Those with fewer than k windows there are left out."""
    return with_own_memory(with_settings(cross, "same", scope="same", min_pool=cross.settings.k))


def ablation_task(
    stocks: Stocks, horizon: int, variant: str, context: str, size: int, **options: Any
) -> Task:
    """The common queries, with another context and pool size. Pools up to 200 share one search."""
    task = cross_stock_task(stocks, horizon, context=context, **options)
    task = replace(task, queries=same_stock_task(task).queries)
    return with_settings(task, variant, pool_size=size, search_depth=200)


def with_settings(task: Task, variant: str, **changes: Any) -> Task:
    """The same windows under another name, with another k or pool."""
    history = replace(task.history, settings=replace(task.settings, **changes))
    return replace(task, variant=variant, history=history)
