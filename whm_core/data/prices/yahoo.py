"""One ticker's closes from Yahoo Finance, telling a symbol that it lacks from a failure."""

from time import sleep
from types import ModuleType

import pandas as pd
from tqdm import tqdm

from whm_core.data.prices.clean import FIRST_DAY, LAST_DAY, SPY, clean
from whm_core.errors import WhmError

WAITS = (2, 8, 30)  # seconds before each retry
RATE_LIMIT_FACTOR = 10  # a rate limit takes minutes to lift


class NoPrices(Exception):
    """Yahoo is answering, and has no prices for the symbol."""


class NoAnswer(Exception):
    """A rate limit, a network failure or an outage, which says nothing about the symbol."""


def import_yfinance() -> ModuleType:
    try:
        import yfinance
    except ImportError:
        raise WhmError('Downloading prices needs yfinance: pip install ".[finance]"') from None
    return yfinance


def fetch_closes(ticker: str) -> pd.DataFrame:
    """A cleaned table with at least one row. "Possibly delisted" is said of live symbols too."""
    errors = import_yfinance().exceptions
    for wait in (*WAITS, None):
        try:
            return clean(_history(ticker), f"Yahoo's history of {ticker}")
        except WhmError:
            raise
        except Exception as error:  # a bad reply comes out of yfinance as almost any type
            failure = error
        if wait is not None:
            wait *= RATE_LIMIT_FACTOR if isinstance(failure, errors.YFRateLimitError) else 1
            tqdm.write(f"{ticker}: {failure} Trying again in {wait} s.")
            sleep(wait)
    # An outage can be worded as a missing symbol, so one that must exist is the control.
    if isinstance(failure, errors.YFTickerMissingError) and _answers(SPY):
        raise NoPrices(failure.rationale)
    raise NoAnswer(f"{type(failure).__name__}: {failure}")


def _answers(ticker: str) -> bool:
    try:
        _history(ticker)
    except Exception:
        return False
    return True


def _history(ticker: str) -> pd.DataFrame:
    yfinance = import_yfinance()
    # yfinance remembers error replies too, and would answer a retry from memory.
    yfinance.data.YfData.cache_get.cache_clear()
    hidden, yfinance.config.debug.hide_exceptions = yfinance.config.debug.hide_exceptions, False
    try:  # not `download`, which only logs failures and returns NaN for them
        history = yfinance.Ticker(ticker).history(
            start=FIRST_DAY,
            end=str(pd.Timestamp(LAST_DAY).date() + pd.Timedelta(days=1)),  # exclusive
            interval="1d",
            auto_adjust=True,
            actions=False,
            repair=False,
            timeout=30,
        )
    finally:
        yfinance.config.debug.hide_exceptions = hidden
    closes = history["Close"].dropna()
    if closes.empty:
        raise yfinance.exceptions.YFPricesMissingError(ticker, "")
    return pd.DataFrame({"ticker": ticker, "date": closes.index, "adj_close": closes.to_numpy()})
