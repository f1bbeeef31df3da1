"""Tables of prices: reading and cleaning them, their validated form, and a synthetic market.

Every source gives a long table of `ticker`, `date` and `adj_close`, in which SPY and VIX are two
more tickers.
"""

import hashlib
import warnings
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from whm_core.errors import WhmError

SPY, VIX = INDEX = ("SPY", "^VIX")
FIRST_DAY, LAST_DAY = "2000-01-01", "2025-12-31"
_VIX_CARRY = 3  # rows
_NO_CLOSE = ["", "NA", "N/A", "#N/A", "NaN", "nan", "null", "NULL", "None"]
_SYNTHETIC = [f"SYN{number:02}" for number in range(1, 13)]
_LISTED = {"SYN11": "2012-05-01", "SYN12": "2021-03-01"}


@dataclass(frozen=True, kw_only=True)
class Market:
    name: str  # "SP500", "synthetic_market", or "own_prices" for other tickers or another file
    prices: pd.DataFrame  # ticker, date, adj_close: sorted so, positive, one row a ticker and date
    index: pd.DataFrame  # date, spy_adj_close, vix_close: on SPY's dates; VIX may be NaN
    sha256: str  # of the content of both tables
    origin: str  # "snapshot" (of the S&P 500's members, 2000 to 2025), "own" or "synthetic"


def read_prices(path: Path) -> pd.DataFrame:
    return clean(read_columns(path, ["date", "ticker", "adj_close"]), path)


def read_columns(path: Path, columns: list[str]) -> pd.DataFrame:
    """Exactly these columns: another, such as an unadjusted close, never stands in for one."""
    if not path.exists():
        raise WhmError(f"There is no file {path.absolute()}. Check the path.")
    try:
        table = _parse(path)
    except (ValueError, OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise WhmError(
            f"{path} could not be read: {error}\nIt was left as it is: put a whole CSV or Parquet "
            "file there."
        ) from None
    if absent := [column for column in columns if column not in table]:
        raise WhmError(
            f"{path} has no column {', '.join(absent)}. It has: {', '.join(map(str, table))}. "
            f"Give it the columns {', '.join(columns)}."
        )
    return table[columns]


def _parse(path: Path) -> pd.DataFrame:
    if path.suffix.lower() in (".parquet", ".pq"):
        table = pd.read_parquet(path)
        return table.reset_index([name for name in table.index.names if name and name not in table])
    return pd.read_csv(
        path,
        dtype={"ticker": str, "date": str},
        keep_default_na=False,  # "NA" is a ticker
        na_values={"adj_close": _NO_CLOSE, "ticker": [""]},
    )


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
        "a price that is not a number": np.isnan(closes),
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


def usable(table: pd.DataFrame, source: object) -> pd.DataFrame:
    """Leave out, by name, each stock that has a zero, negative or infinite close.

    Yahoo serves these where an adjustment has failed, which spoils the stock's other closes too.
    Nothing can be run without SPY and VIX, so they lose only those rows.
    """
    bad, in_index = ~table["adj_close"].between(0, np.inf, "neither"), table["ticker"].isin(INDEX)
    if not bad.any():
        return table
    kept = table[~bad & (in_index | ~table["ticker"].isin(table["ticker"][bad]))]
    named = ", ".join(
        f"{ticker}{' on those days' * (ticker in INDEX)} ({close} on {date:%Y-%m-%d})"
        for ticker, date, close in table[bad].drop_duplicates("ticker").to_numpy()
    )
    if not set(kept["ticker"].unique()) > set(INDEX):
        raise WhmError(
            f"{source} has closes that are not positive and finite, and too little is left without "
            f"{named}. Give other tickers or another file."
        )
    warnings.warn(f"Left out, for closes that are not positive and finite: {named}.", stacklevel=3)
    return kept


def make_market(table: pd.DataFrame, *, name: str, origin: str) -> Market:
    """Split a cleaned table, which must hold SPY, VIX and a stock, into stocks and index."""
    in_index = table["ticker"].isin(INDEX)
    prices = table[~in_index].reset_index(drop=True)
    wide = table[in_index].pivot(index="date", columns="ticker", values="adj_close")
    wide = wide.dropna(subset=SPY)
    index = pd.DataFrame(
        {"spy_adj_close": wide[SPY], "vix_close": wide[VIX].ffill(limit=_VIX_CARRY)}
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


def synthetic_market(*, seed: int = 0) -> Market:
    """A market with a known truth: the size of a move can be foreseen, and its sign cannot."""
    rng = np.random.default_rng(seed)
    days = np.arange(np.datetime64(FIRST_DAY), np.datetime64(LAST_DAY) + np.timedelta64(1, "D"))
    days = days[np.is_busday(days)]
    # Column 0 is the market's. Volatility ignores the returns, so log prices are martingales.
    volatility = 0.01 * np.exp(0.4 * _slow_noise(rng, len(days), 1 + len(_SYNTHETIC)))
    shocks = volatility * rng.normal(size=volatility.shape)
    beta, own = rng.uniform(0.6, 1.5, (2, len(_SYNTHETIC)))
    returns = np.column_stack([beta * shocks[:, :1] + own * shocks[:, 1:], shocks[:, 0]])
    vix = 100 * np.sqrt(252) * volatility[:, 0] * rng.lognormal(0.1, 0.03, len(days))
    closes = pd.DataFrame(
        np.column_stack([100 * np.exp(returns.cumsum(axis=0)), vix]),
        pd.Index(days, name="date"),
        [*_SYNTHETIC, *INDEX],
    )
    for ticker, day in _LISTED.items():
        closes.loc[closes.index < day, ticker] = np.nan
    table = closes.reset_index().melt("date", var_name="ticker", value_name="adj_close")
    name = "synthetic_market"
    return make_market(clean(table, name), name=name, origin="synthetic")


def _slow_noise(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    """Noise of unit variance with a half-life of about 35 rows."""
    weights = 0.98 ** np.arange(400)
    weights /= np.linalg.norm(weights)
    white = rng.normal(size=(columns, rows + len(weights) - 1))
    return np.column_stack([np.convolve(column, weights, "valid") for column in white])
