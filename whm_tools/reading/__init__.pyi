from .clock import Clock
from .options import ReadOptions
from .panel import Panel, UserSeries, as_panel
from .read import read_series, read_table, read_times

__all__ = [
    "Clock",
    "Panel",
    "ReadOptions",
    "UserSeries",
    "as_panel",
    "read_series",
    "read_table",
    "read_times",
]
