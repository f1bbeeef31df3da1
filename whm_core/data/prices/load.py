"""Reading a market by name, from a list of tickers or from a user's file."""

import re
import warnings
from pathlib import Path

import pandas as pd

from whm_core.data.catalog import MARKETS, dataset_name
from whm_core.data.prices.clean import INDEX, make_market
from whm_core.data.prices.fetch import download_snapshot
from whm_core.data.prices.files import read_prices
from whm_core.data.prices.market import Market
from whm_core.data.prices.members import covers_members, yahoo_symbol
from whm_core.data.prices.snapshot import find_snapshot, read_snapshot, with_index
from whm_core.data.prices.synthetic import synthetic_market
from whm_core.errors import WhmError


def load_market(
    dataset: str, *, tickers: list[str] | None = None, price_file: str | None = None
) -> Market:
    """With both `tickers` and `price_file`, those tickers are taken from that file."""
    members = tickers is None and price_file is None
    if dataset_name(dataset, known=MARKETS) == "synthetic_market":
        if not members:
            raise WhmError('`tickers` and `price_file` go with dataset "SP500", not a made-up one.')
        return synthetic_market()
    symbols = None if tickers is None else _symbols(tickers)
    if price_file is None:
        table = _choose(_snapshot(symbols), symbols, "The snapshot")
    else:
        table = _own_file(Path(price_file).expanduser(), symbols)
    if members:
        if covers_members(table):
            return make_market(table, name="SP500", origin="snapshot")
        warnings.warn(
            "The stored prices are not those of about 500 stocks from 2000 to 2025, so they are "
            "named own_prices and will not be judged against the paper's.",
            stacklevel=2,
        )
    return make_market(table, name="own_prices", origin="own")


def _symbols(tickers: list[str]) -> list[str]:
    if isinstance(tickers, str) or not all(
        isinstance(ticker, str) and re.fullmatch(r"[\w.^=&-]+", ticker.strip())
        for ticker in tickers
    ):
        raise WhmError(f'`tickers` must be a list such as ["AAPL", "BRK.B"], not {tickers!r}.')
    if symbols := sorted(set(map(yahoo_symbol, tickers)) - set(INDEX)):
        return symbols
    raise WhmError("`tickers` must name a stock. SPY and ^VIX are only the market's context.")


def _snapshot(symbols: list[str] | None) -> pd.DataFrame:
    table = find_snapshot(symbols)
    return read_snapshot(download_snapshot(symbols), symbols) if table is None else table


def _own_file(path: Path, symbols: list[str] | None) -> pd.DataFrame:
    table = read_prices(path)
    present = set(table["ticker"].unique())
    if absent := sorted(set(symbols or ()) - set(map(yahoo_symbol, present))):
        raise WhmError(f"{path} has no prices of {', '.join(absent)}. Take them out of `tickers`.")
    table = _choose(table, symbols, path)
    return table if present >= set(INDEX) else with_index(table, _snapshot([]))


def _choose(table: pd.DataFrame, symbols: list[str] | None, source: object) -> pd.DataFrame:
    stocks = [
        ticker
        for ticker in set(table["ticker"].unique()) - set(INDEX)
        if symbols is None or yahoo_symbol(ticker) in symbols
    ]
    if not stocks:
        wanted = ", ".join(symbols) if symbols else "a stock other than SPY and ^VIX"
        raise WhmError(f"{source} has no prices of {wanted}. Give other tickers or another file.")
    return table if symbols is None else table[table["ticker"].isin([*stocks, *INDEX])]
