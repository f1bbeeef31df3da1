"""The former home of `read_prices`."""

from whm_core.data.prices.market import read_prices

__all__ = ["read_prices"]
