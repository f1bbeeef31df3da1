"""Each method's gain over a baseline, with its interval."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from whm_core.evaluation.comparisons import select
from whm_core.evaluation.names import METRIC_LABELS, label
from whm_core.plots.style import colour, logarithmic_x, panels


def plot_gains(ax: Axes, rows: pd.DataFrame) -> None:
    """Each row of a comparisons table as a ratio of errors, on a logarithmic axis."""
    ax.axvline(1, color="black", linewidth=0.8)
    for place, row in enumerate(rows.itertuples()):
        ratio, *ends = (1 - gain / 100 for gain in (row.gain_percent, row.gain_low, row.gain_high))
        ax.plot(ends, [place, place], color=colour(row.method), linewidth=2)
        ax.plot(ratio, place, "o", color=colour(row.method), markersize=5)
    logarithmic_x(ax)
    ax.set_yticks(range(len(rows)), [label(name) for name in rows["method"]])
    ax.set_ylim(len(rows) - 0.5, -0.5)


def gains_figure(
    comparisons: pd.DataFrame, baseline: str, scheme: str, metric: str = "analog_mse"
) -> Figure:
    """A panel a horizon, for one data set."""
    rows = select(comparisons, baseline=baseline, scheme=scheme, metric=metric)
    horizons = rows[rows["horizon"] != "mean"].groupby("horizon", sort=False)
    height = 1.1 + 0.28 * rows["method"].nunique()
    figure, axes = panels(horizons.ngroups, height=height, sharex=True, sharey=True)
    for ax, (horizon, part) in zip(axes, horizons, strict=True):
        plot_gains(ax, part)
        ax.set_title(f"{part['dataset'].iloc[0]}, H = {horizon}")
    measure = METRIC_LABELS.get(metric, metric)
    text = f"{measure} as a multiple of {label(baseline)}'s, with 95% intervals (left is better)"
    figure.supxlabel(text, size="medium")
    return figure
