"""A built-in market with a known truth: the size of a move can be foreseen, and its sign cannot."""

import numpy as np
import pandas as pd

from whm_core.data.prices.clean import FIRST_DAY, INDEX, LAST_DAY, clean, make_market
from whm_core.data.prices.market import Market

STOCKS = [f"SYN{number:02}" for number in range(1, 13)]
LISTED = {"SYN11": "2012-05-01", "SYN12": "2021-03-01"}


def synthetic_market(*, seed: int = 0) -> Market:
    rng = np.random.default_rng(seed)
    days = np.arange(np.datetime64(FIRST_DAY), np.datetime64(LAST_DAY) + np.timedelta64(1, "D"))
    days = days[np.is_busday(days)]
    # Column 0 is the market's. Volatility ignores the returns, so log prices are martingales.
    volatility = 0.01 * np.exp(0.4 * _slow_noise(rng, len(days), 1 + len(STOCKS)))
    shocks = volatility * rng.normal(size=volatility.shape)
    beta, own = rng.uniform(0.6, 1.5, (2, len(STOCKS)))
    returns = np.column_stack([beta * shocks[:, :1] + own * shocks[:, 1:], shocks[:, 0]])
    vix = 100 * np.sqrt(252) * volatility[:, 0] * rng.lognormal(0.1, 0.03, len(days))
    closes = pd.DataFrame(
        np.column_stack([100 * np.exp(returns.cumsum(axis=0)), vix]),
        pd.Index(days, name="date"),
        [*STOCKS, *INDEX],
    )
    for ticker, day in LISTED.items():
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
