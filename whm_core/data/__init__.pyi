from .catalog import BENCHMARKS
from .load import load_series
from .series import SENTINEL, Series, repair_sentinels
from .synthetic import synthetic_series

__all__ = [
    "BENCHMARKS",
    "SENTINEL",
    "Series",
    "load_series",
    "repair_sentinels",
    "synthetic_series",
]
