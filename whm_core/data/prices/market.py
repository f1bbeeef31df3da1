"""The validated form of a set of prices."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, kw_only=True)
class Market:
    name: str  # "SP500", "synthetic_market", or "own_prices" for other tickers or another file
    prices: pd.DataFrame  # ticker, date, adj_close: sorted so, positive, one row a ticker and date
    index: pd.DataFrame  # date, spy_adj_close, vix_close: on SPY's dates; VIX may be NaN
    sha256: str  # of the content of both tables
    origin: str  # "snapshot" (of the S&P 500's members, 2000 to 2025), "own" or "synthetic"
