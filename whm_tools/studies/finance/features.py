"""The finance study's context: six features of the stock, and ten of the market."""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from whm_core.protocol.windows import EPSILON

HISTORY = 60  # rows that the features look back
CONTEXTS = {"local": slice(0, 6), "global": slice(6, 16), "full": slice(0, 16)}


def _price_features(log_price: np.ndarray, rows: np.ndarray, ddof: int) -> dict[str, np.ndarray]:
    past = sliding_window_view(log_price, HISTORY + 1)[rows - HISTORY]
    last, returns = past[:, -1], np.diff(past[:, -21:])
    short, long = (np.sqrt(252) * returns[:, -days:].std(axis=1, ddof=ddof) for days in (5, 20))
    return {
        **{f"mom_{days}": last - past[:, -1 - days] for days in (5, 20, 60)},
        "rv_20": long,
        "ratio": short / (long + EPSILON),
        "drawdown": last - past[:, 1:].max(axis=1),
    }


def market_features(index: pd.DataFrame) -> pd.DataFrame:
    """The ten global features, on each date that has them all."""
    rows = np.arange(HISTORY, len(index))
    spy = _price_features(np.log(index["spy_adj_close"].to_numpy(float)), rows, ddof=1)
    trend = spy["mom_20"] / (spy["rv_20"] * np.sqrt(20 / 252) + EPSILON)
    vix = np.log(index["vix_close"].to_numpy(float))
    fear = {f"vix_change_{days}": vix[rows] - vix[rows - days] for days in (5, 20)}
    features = spy | {"trend": trend.clip(-10, 10), "log_vix": vix[rows]} | fear
    return pd.DataFrame(features, index["date"].to_numpy("datetime64[D]")[rows]).dropna()


def stock_features(log_price: np.ndarray, rows: np.ndarray, market: pd.DataFrame) -> np.ndarray:
    """Local and then global features. `market` holds the `market_features` of each of `rows`."""
    own = _price_features(log_price, rows, ddof=0)
    del own["mom_60"]
    relative = own["mom_20"] - market["mom_20"].to_numpy()
    return np.column_stack([*own.values(), relative, market.to_numpy()]).astype(np.float32)
