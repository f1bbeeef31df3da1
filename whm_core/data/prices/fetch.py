"""Downloading a whole snapshot, one ticker at a time, so that it can be resumed."""

import hashlib
import shutil
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from whm_core.data.download import data_dirs, download_dir, offline
from whm_core.data.prices.clean import INDEX
from whm_core.data.prices.files import read_prices
from whm_core.data.prices.members import member_tickers
from whm_core.data.prices.snapshot import FOLDER, INDEX_FILE, STOCKS_FILE, write_snapshot
from whm_core.data.prices.yahoo import NoAnswer, NoPrices, fetch_closes, import_yfinance
from whm_core.errors import DataUnavailable, WhmError


def download_snapshot(tickers: list[str] | None) -> Path:
    """SPY, VIX and these tickers, or the members if None. Returns the snapshot's folder."""
    if offline():
        wanted = "the S&P 500" if tickers is None else ", ".join(tickers or INDEX)
        raise DataUnavailable(
            f"No snapshot has prices of {wanted}, and WHM_OFFLINE=1 forbids downloading them. Put "
            f"{STOCKS_FILE} (date, ticker, adj_close) and {INDEX_FILE} (date, spy_adj_close, "
            f"vix_close), or a snapshot folder, in {data_dirs()[0] / FOLDER}; or give a "
            "`price_file` that includes the tickers SPY and ^VIX."
        )
    import_yfinance()  # before anything is fetched or written
    stocks = member_tickers() if tickers is None else tickers
    parent = download_dir(FOLDER) / FOLDER
    parts = parent / f".partial-{hashlib.sha256(repr(stocks).encode()).hexdigest()[:12]}"
    try:
        table, missing = _fetch_all(stocks, parts)
        folder = write_snapshot(parent, table, members=tickers is None, missing=missing)
    except OSError as error:
        raise DataUnavailable(
            f"Prices could not be stored in {parent}: {error}\nMake room there, or point "
            "WHM_DATA_DIR at another folder."
        ) from None
    shutil.rmtree(parts, ignore_errors=True)
    return folder


def _fetch_all(stocks: list[str], parts: Path) -> tuple[pd.DataFrame, dict[str, str]]:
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
    table = fetch_closes(ticker)
    parts.mkdir(parents=True, exist_ok=True)
    table.to_parquet(path, index=False)
    return table
