from .calendars import UserSeries
from .clock import Clock
from .options import ReadOptions
from .panel import Panel, as_panel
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
