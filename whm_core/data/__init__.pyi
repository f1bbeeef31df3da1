from .catalog import BENCHMARKS
from .load import load_series, synthetic_series
from .series import SENTINEL, Series, as_series, repair_sentinels

__all__ = [
    "BENCHMARKS",
    "SENTINEL",
    "Series",
    "as_series",
    "load_series",
    "repair_sentinels",
    "synthetic_series",
]
