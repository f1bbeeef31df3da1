from .load import load_market
from .market import Market, read_prices, synthetic_market

__all__ = ["Market", "load_market", "read_prices", "synthetic_market"]
