from .calendars import UserSeries
from .clock import Clock
from .options import ReadOptions
from .read import Panel, as_panel, read_series, read_table, read_times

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
