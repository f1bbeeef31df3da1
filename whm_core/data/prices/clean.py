"""One cleaning for every source, from a long table in which SPY and VIX are two more tickers."""

import hashlib

import numpy as np
import pandas as pd

from whm_core.data.prices.market import Market
from whm_core.errors import WhmError

SPY, VIX = INDEX = ("SPY", "^VIX")
FIRST_DAY, LAST_DAY = "2000-01-01", "2025-12-31"
VIX_CARRY = 3  # rows


def clean(table: pd.DataFrame, source: object) -> pd.DataFrame:
    """Drop missing closes, keep the last row of a ticker and date, and sort. Nothing is filled."""
    table = table[table["adj_close"].notna()]
    closes = pd.to_numeric(table["adj_close"], errors="coerce").to_numpy(np.float64)
    # As text, because a categorical column would sort in the order of its categories.
    codes, tickers = pd.factorize(table["ticker"].astype("string"), sort=True)
    dates = _days(table["date"])
    faults = {
        "no ticker": codes < 0,
        "a date that is not written as YYYY-MM-DD": np.isnat(dates),
        "a price that is not a positive, finite number": ~(np.isfinite(closes) & (closes > 0)),
    }
    for fault, rows in faults.items():
        if rows.any():
            ticker, date, close = table[["ticker", "date", "adj_close"]].iloc[rows.argmax()]
            raise WhmError(
                f"{source} has {fault} in {rows.sum()} row(s), first: {ticker}, {date}, {close}. "
                "Correct those rows, or leave them out."
            )
    order = np.lexsort((dates, codes))  # stable, so the last of equal rows stays last
    last = np.ones(len(order), bool)
    last[:-1] = (np.diff(codes[order]) != 0) | (np.diff(dates[order]).astype(np.int64) != 0)
    kept = order[last]
    names = tickers.astype(str).take(codes[kept])
    return pd.DataFrame({"ticker": names, "date": dates[kept], "adj_close": closes[kept]})


def _days(dates: pd.Series) -> np.ndarray:
    """The day as written, or NaT: zones are not converted, and no integer counts from 1970."""
    codes, distinct = pd.factorize(dates, use_na_sentinel=False)
    text = pd.Series(distinct).astype(str)
    digits = text.str.extract(r"^(\d{4})[-/]?(\d\d)[-/]?(\d\d)(?:$|[T ])")
    days = pd.to_datetime(digits[0] + digits[1] + digits[2], format="%Y%m%d", errors="coerce")
    return days.to_numpy("datetime64[s]")[codes]


def make_market(table: pd.DataFrame, *, name: str, origin: str) -> Market:
    """Split a cleaned table, which must hold SPY, VIX and a stock, into stocks and index."""
    in_index = table["ticker"].isin(INDEX)
    prices = table[~in_index].reset_index(drop=True)
    wide = table[in_index].pivot(index="date", columns="ticker", values="adj_close")
    wide = wide.dropna(subset=SPY)
    index = pd.DataFrame(
        {"spy_adj_close": wide[SPY], "vix_close": wide[VIX].ffill(limit=VIX_CARRY)}
    ).reset_index()
    return Market(name=name, prices=prices, index=index, sha256=_hash(prices, index), origin=origin)


def _hash(prices: pd.DataFrame, index: pd.DataFrame) -> str:
    """The same rows give the same hash, whatever file they came from."""
    codes, tickers = pd.factorize(prices["ticker"])
    digest = hashlib.sha256(repr((tickers.tolist(), np.bincount(codes).tolist())).encode())
    for table in (prices, index):
        digest.update(table["date"].to_numpy().astype("<i8").tobytes())
        numbers = table.select_dtypes("float").fillna(0)  # NaN has many bit patterns; no price is 0
        digest.update(numbers.to_numpy("<f8").tobytes())
    return digest.hexdigest()
