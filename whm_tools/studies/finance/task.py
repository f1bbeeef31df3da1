"""From prices to a task. Only the windows differ from the benchmarks'; the rest is the core."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from whm_core.data.prices.market import Market
from whm_core.errors import WhmError
from whm_core.protocol.retriever import History, Phase
from whm_core.protocol.settings import Settings
from whm_core.protocol.task import SET_NAMES, Task, channel_means, set_spans
from whm_core.protocol.windows import RobustScaler, Windows, futures, pasts
from whm_tools.studies.finance.features import CONTEXTS, HISTORY, market_features, stock_features

_LOOKBACK = 21  # prices, which make 20 returns
_STRIDE = 5
_MIN_ROWS = 165
_MAX_GAP = np.timedelta64(10, "D")


@dataclass(frozen=True, kw_only=True)
class Stocks:
    """Every stock's log prices, from its own first row, and the anchors that are fit for use."""

    name: str
    tickers: tuple[str, ...]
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
    if not stocks or len(market.index) <= HISTORY:
        raise WhmError(f"{market.name} needs a stock with {_MIN_ROWS} prices, and SPY beside it.")
    dates = np.unique(market.prices["date"].to_numpy("datetime64[D]"))
    overall = market_features(market.index).reindex(dates)
    has_market = overall.notna().all(axis=1).to_numpy()
    shape = len(stocks), max(map(len, stocks.values()))
    values, clock = np.full(shape, np.nan, np.float32), np.full(shape, len(dates))
    parts = []
    for number, table in enumerate(stocks.values()):
        days, price = (
            table["date"].to_numpy("datetime64[D]"),
            np.log(table["adj_close"].to_numpy(float)),
        )
        values[number, : len(days)], clock[number, : len(days)] = (
            price - price[0],
            np.searchsorted(dates, days),
        )
        today = np.arange(HISTORY, len(days) - _STRIDE, _STRIDE)
        before_gap = np.append(np.flatnonzero(np.diff(days) > _MAX_GAP), np.iinfo(np.int32).max)
        rows_to_gap = before_gap[np.searchsorted(before_gap, today - (HISTORY - 1))] - today
        moves = np.ptp(pasts(values[[number]], 0 * today, today + 1, _LOOKBACK), axis=1) > 0
        fit = has_market[clock[number, today]] & moves & (rows_to_gap >= 0)
        today = today[fit]
        context = stock_features(price, today, overall.iloc[clock[number, today]])
        parts.append((np.full(len(today), number), today + 1, context, rows_to_gap[fit]))
    channel, anchor, context, rows_to_gap = map(np.concatenate, zip(*parts, strict=True))
    return Stocks(
        name=market.name,
        tickers=tuple(stocks),
        dates=dates,
        values=values,
        clock=clock,
        channel=channel,
        anchor=anchor,
        context=context,
        rows_to_gap=rows_to_gap,
    )


def cross_stock_task(
    stocks: Stocks,
    horizon: int,
    *,
    context: str = "local",
    split_years: Sequence[int] = (2009, 2014, 2019),
    gap_check_rows: int | None = None,
    pool_size: int = 100,
    k: int = 10,
) -> Task:
    """All test queries, retrieving from every stock. Each memory ends with one of `split_years`.

    A window is dropped if its future spans a gap in the dates. The paper looks for one in the next
    `gap_check_rows` = 5 rows, whatever the horizon.
    """
    clock = np.pad(stocks.clock, ((0, 0), (0, horizon)), constant_values=len(stocks.dates))
    time = clock[stocks.channel, stocks.anchor - 1] + 1
    end = clock[stocks.channel, stocks.anchor + horizon - 1]
    sound = stocks.rows_to_gap >= (gap_check_rows or horizon)
    new_years = np.array([f"{year + 1}-01-01" for year in split_years], "datetime64[D]")
    cuts = [*np.searchsorted(stocks.dates, new_years), len(stocks.dates)]
    spans = set_spans(cuts)
    members = [np.flatnonzero(sound & (time > first) & (end < last)) for first, last in spans]
    for name, rows in zip(SET_NAMES, members, strict=True):
        if not len(rows):
            raise WhmError(
                f"{stocks.name} runs from {stocks.dates[0]} to {stocks.dates[-1]}, which leaves no "
                f"window among the {name}. Set split_years to three years within that span."
            )
    features = stocks.context[:, CONTEXTS[context]]
    scale = RobustScaler.fit(features[members[0]])

    def cut(rows: np.ndarray) -> Windows:
        channel, anchor = stocks.channel[rows], stocks.anchor[rows]
        return Windows(
            channel=channel,
            anchor=anchor,
            time=time[rows],
            end=end[rows],
            past=pasts(stocks.values, channel, anchor, _LOOKBACK),
            context=scale(features[rows]),
            future=futures(stocks.values, channel, anchor, horizon),
        )

    def mean_future(rows: np.ndarray) -> np.ndarray:
        future = futures(stocks.values, stocks.channel[rows], stocks.anchor[rows], horizon)
        return channel_means(future, stocks.channel[rows], len(stocks.tickers))

    sets = list(map(cut, members))
    history = History(
        settings=Settings(
            horizon=horizon,
            lookback=_LOOKBACK,
            stride=_STRIDE,
            pool_size=pool_size,
            k=k,
            scope="cross",
            pattern="from_start",
        ),
        train=Phase(sets[0], sets[1]),
        validation=Phase(sets[2], sets[3]),
        memory=sets[4],
        values=np.where(stocks.clock < cuts[2], stocks.values, np.nan),
        train_end=int(cuts[1]),
        calendar=stocks.dates.astype("datetime64[s]").astype(np.int64),
        train_mean_future=mean_future(members[1]),
        mean_future=mean_future(np.concatenate([members[1], members[3]])),
        scale=10 * float(np.diff(sets[0].past).std()),
        aligned=False,
    )
    return Task(
        dataset=stocks.name,
        variant="all_queries",
        channels=stocks.tickers,
        history=history,
        queries=sets[5],
        values=stocks.values,
    )


def same_stock_task(cross: Task) -> Task:
    """Each query keeps to its own stock. Those with fewer than k windows there are left out."""
    history, k = cross.history, cross.settings.k

    def eligible(queries: Windows, memory: Windows) -> Windows:
        own = np.bincount(memory.channel, minlength=len(cross.channels))[queries.channel]
        if not (own >= k).any():
            raise WhmError(f"No stock of {cross.dataset} has {k} windows before its queries.")
        return queries[own >= k]

    train, validation = (
        Phase(phase.memory, eligible(phase.queries, phase.memory))
        for phase in (history.train, history.validation)
    )
    settings = replace(cross.settings, scope="same", min_pool=k)
    return replace(
        cross,
        variant="same",
        history=replace(history, settings=settings, train=train, validation=validation),
        queries=eligible(cross.queries, history.memory),
    )


def with_settings(task: Task, variant: str, **changes: Any) -> Task:
    """The same windows under another name, with another k or pool."""
    history = replace(task.history, settings=replace(task.settings, **changes))
    return replace(task, variant=variant, history=history)
