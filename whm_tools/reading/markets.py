"""Recognising an exchange by the days on which it was closed."""

from functools import cache

import holidays
import numpy as np

_MARKETS = ("XNYS", "XLON", "XETR", "XECB", "XFED", "XSIF", "XTSE", "XJPX", "XHKG", "XSHG", "XASX")


@cache
def closures(market: str, first_year: int, last_year: int) -> np.ndarray:
    """The weekdays on which it is closed."""
    closed = holidays.financial_holidays(market, years=range(first_year, last_year + 1))
    days = np.array(sorted(closed), "M8[D]")
    return days[np.is_busday(days)]


def closures_within(market: str | None, days: np.ndarray) -> np.ndarray:
    if market is None:
        return days[:0]
    first, last = days.min(), days.max()
    closed = closures(market, first.item().year, last.item().year)
    return closed[(closed >= first) & (closed <= last)]


def market_of(open_days: np.ndarray) -> str | None:
    """The market whose holidays explain most of the absent weekdays, and were seldom open."""
    span = np.arange(open_days.min(), open_days.max())
    absent = np.setdiff1d(span[np.is_busday(span)], open_days)
    if len(absent) < 2:
        return None
    best, most = None, 1
    for market in filter(holidays.list_supported_financial().__contains__, _MARKETS):
        closed = closures_within(market, open_days)
        explained = np.isin(closed, absent).sum()
        if explained > most and explained >= 0.95 * len(closed):
            best, most = market, explained
    return best
