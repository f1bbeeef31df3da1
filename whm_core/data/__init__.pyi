from .catalog import BENCHMARKS
from .load import load_series
from .series import SENTINEL, Series, as_series, repair_sentinels
from .synthetic import synthetic_series

__all__ = [
    "BENCHMARKS",
    "SENTINEL",
    "Series",
    "as_series",
    "load_series",
    "repair_sentinels",
    "synthetic_series",
]
