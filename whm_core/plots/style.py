"""One look for every figure, and one colour a method."""

from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import Locator, LogLocator, MaxNLocator

# From the colour-blind safe palettes of Okabe and Ito, and of Paul Tol. There are too many methods
# for colour alone, so every figure also names them in place.
_COLOURS = {
    "pattern": "#0072B2",
    "learned": "#D55E00",
    "shuffled": "#E69F00",
    "prior": "#009E73",
    "guided": "#882255",
    "guided_in_pool": "#CC79A7",
    "scenarios": "#332288",
    "anchored_l2": "#56B4E9",
    "anchored_l2_in_pool": "#44AA99",
    "raw_cosine": "#117733",
    "spectral": "#AA4499",
    "saraf": "#999933",
    "pattern_context": "#CC6677",
    "chronos": "#000000",
    "pfrp_encoder": "#117733",
    "dlinear": "#0072B2",
    "sparsetsf": "#D55E00",
    "patchtst": "#009E73",
    "timesnet": "#AA4499",
    "guide": "#882255",
}
NEUTRAL = "#666666"
THEME: list[Any] = [
    "seaborn-v0_8-whitegrid",
    {
        "font.family": "DejaVu Sans",
        "font.size": 10.2,
        "axes.titlesize": "medium",
        **dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], 9.35),
        "grid.color": "#EBEBEB",
        "legend.frameon": True,
        "text.parse_math": False,  # a $ in a series' name is only a $
    },
]


def colour(name: str) -> str:
    """A variant takes its method's colour."""
    return _COLOURS.get(name.partition("/")[0], NEUTRAL)


class _RoundTicks(Locator):
    """About five round numbers on a logarithmic axis, however little or much it spans."""

    def __call__(self) -> list[float]:
        assert self.axis is not None
        low, high = self.axis.get_view_interval()
        if high / low < 4:
            return list(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high))
        return list(LogLocator(subs=(1, 2, 5) if high / low < 200 else (1,)).tick_values(low, high))


def logarithmic_x(ax: Axes) -> None:
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(_RoundTicks())
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()


def panels(
    count: int, *, columns: int = 4, height: float = 3.0, width: float = 10, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes, in rows of at most `columns`."""
    style.use(THEME)
    columns = min(columns, count)
    rows = -(-count // columns)
    size = width, height * rows
    figure = Figure(size, layout="constrained")
    FigureCanvasAgg(figure)
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]
