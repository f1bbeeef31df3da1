from . import scoreboard
from .contents import FINANCE, FIRST_PAPER, GUIDED, PFRP, lay_out
from .page import Page
from .results import Results

__all__ = ["FINANCE", "FIRST_PAPER", "GUIDED", "PFRP", "Page", "Results", "lay_out", "scoreboard"]
