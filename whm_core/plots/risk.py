"""How well retrieved futures describe what may happen."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from whm_core.evaluation.metrics import quantiles
from whm_core.evaluation.names import label
from whm_core.plots.labels import name_points
from whm_core.plots.style import colour, logarithmic_x, panels
from whm_core.protocol.retriever import Neighbours
from whm_core.protocol.windows import Windows


def plot_fan(ax: Axes, query: Windows, neighbours: Neighbours, name: str) -> None:
    """One query's 80% interval and median, and what happened."""
    paths = neighbours.forecasts
    low, median, high = quantiles(np.sort(paths, axis=1), np.array([0.1, 0.5, 0.9]))[0]
    ahead, past = np.arange(len(median)), query.past[0] - query.past[0, -1]
    ax.fill_between(ahead, low, high, color=colour(name), alpha=0.25, linewidth=0)
    ax.plot(ahead, median, color=colour(name))
    ax.plot(
        np.arange(-len(past), len(ahead)), [*past, *query.future[0]], color="black", linewidth=1.2
    )
    ax.set(title=label(name), xlim=(-min(len(past), len(ahead)), len(ahead) - 1))


def fan_figure(query: Windows, found: dict[str, Neighbours]) -> Figure:
    figure, axes = panels(len(found), sharex=True, sharey=True)
    for ax, (name, neighbours) in zip(axes, found.items(), strict=True):
        plot_fan(ax, query, neighbours, name)
    figure.suptitle("Median and 80% interval, and what happened (black)", size="medium")
    figure.supxlabel("steps from the anchor", size="medium")
    axes[0].set_ylabel("change (training std)")
    return figure


def plot_error_against_coverage(ax: Axes, points: pd.DataFrame, k: int) -> None:
    """`points` has a row for each method, with its `analog_mse` and `range_coverage`."""
    fair = 100 * (k - 1) / (k + 1)
    ax.axhline(
        fair, color="black", linestyle="--", linewidth=0.8, label=f"{k} fair draws: {fair:.0f}%"
    )
    places = np.column_stack([points["analog_mse"], 100 * points["range_coverage"]])
    ax.scatter(places[:, 0], places[:, 1], c=[colour(name) for name in points.index], zorder=3)
    logarithmic_x(ax)
    ax.margins(0.15)
    ax.set_xlabel("AnalogFutureMSE (left is better)")
    ax.set_ylabel("outcomes within the neighbours' range (%)")
    ax.legend(loc="lower right")
    name_points(ax, places, [label(name) for name in points.index])
