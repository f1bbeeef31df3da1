"""Downloading from Yahoo Finance, telling a symbol that it lacks from a failure."""

import hashlib
import re
from pathlib import Path
from time import sleep
from types import ModuleType

import pandas as pd
from tqdm import tqdm

from whm_core.data.catalog import Download
from whm_core.data.download import find_or_download
from whm_core.data.prices.market import (
    FIRST_DAY,
    INDEX,
    LAST_DAY,
    SPY,
    clean,
    read_columns,
    read_prices,
)
from whm_core.errors import DataUnavailable, WhmError

WAITS = (2, 8, 30)  # seconds before each retry
RATE_LIMIT_FACTOR = 10  # a rate limit takes minutes to lift
MEMBERS = Download(
    name="The list of S&P 500 members",
    paths=("finance/constituents.csv",),
    credit="Members in August 2026 (datasets/s-and-p-500-companies, PDDL)",
    url="https://raw.githubusercontent.com/datasets/s-and-p-500-companies/"
    "56509dd80619e4d8e1410c2260d68ddd3eab6068/data/constituents.csv",
    sha256="e5325068834c252d333c40c9ac02e3fadf14834c2edb62a024b6206c7a0d17d0",
)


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


def member_tickers() -> list[str]:
    path = find_or_download(MEMBERS)
    if (sha256 := hashlib.sha256(path.read_bytes()).hexdigest()) != MEMBERS.sha256:
        raise WhmError(
            f"{path} has SHA-256 {sha256}; the list at {MEMBERS.url} has {MEMBERS.sha256}. It was "
            "left as it is: move it away, and give a list of your own as `tickers`."
        )
    return sorted(map(yahoo_symbol, read_columns(path, ["Symbol"])["Symbol"]))


def yahoo_symbol(ticker: str) -> str:
    """A share class takes a dash (BRK-B), while an exchange keeps its dot (SAP.DE, VOD.L)."""
    return re.sub(r"\.([ABC])$", r"-\1", ticker.strip().upper())


def fetch_all(stocks: list[str], parts: Path) -> tuple[pd.DataFrame, dict[str, str]]:
    """The prices, and why any are missing. Each ticker is kept in `parts`, so a rerun resumes."""
    tables: list[pd.DataFrame] = []
    missing: dict[str, str] = {}
    may_lack = min(max(3, len(stocks) // 10), len(stocks) - 1)
    with tqdm([*INDEX, *stocks], "Yahoo Finance", unit="ticker") as tickers:
        for ticker in tickers:
            try:
                tables.append(_stored_or_fetched(ticker, parts))
            except NoPrices as error:
                missing[ticker] = str(error)
                if ticker in INDEX or len(missing) > may_lack:
                    raise DataUnavailable(
                        f"Yahoo has no prices for {', '.join(missing)} ({error}), and no snapshot "
                        "is made without so much. Check the symbols, or run again later."
                    ) from None
            except NoAnswer as error:  # going on would only prolong a rate limit
                raise DataUnavailable(
                    f"The download failed for {', '.join([*missing, ticker])} ({error}). Run again "
                    f"later: it resumes after the {len(tables)} tickers kept in {parts}."
                ) from None
    return pd.concat(tables, ignore_index=True), missing


def _stored_or_fetched(ticker: str, parts: Path) -> pd.DataFrame:
    path = parts / f"{ticker.encode().hex()}.parquet"  # not every symbol is a legal file name
    try:
        return read_prices(path)
    except WhmError:
        pass  # absent, or cut short, in which case it lacks Parquet's footer
    table = _fetch_closes(ticker)
    parts.mkdir(parents=True, exist_ok=True)
    table.to_parquet(path, index=False)
    return table


def _fetch_closes(ticker: str) -> pd.DataFrame:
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
