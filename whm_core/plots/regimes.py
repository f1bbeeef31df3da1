"""The regime map: the paper's Figure 2."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from whm_core.plots.labels import name_points
from whm_core.plots.style import panels

_CORNERS = {
    "query-specific": (0.01, 0.99, "left", "top"),
    "mixed": (0.99, 0.99, "right", "top"),
    "unresolved": (0.01, 0.01, "left", "bottom"),
    "candidate-global": (0.99, 0.01, "right", "bottom"),
}


def plot_regime_map(ax: Axes, regimes: pd.DataFrame, paper: pd.DataFrame) -> None:
    """Our horizon means with intervals on both axes, in front of the paper's points."""
    ax.axhline(0, color="black", linewidth=0.8)
    ax.axvline(0, color="black", linewidth=0.8)
    for name, (x, y, across, up) in _CORNERS.items():
        ax.text(
            x, y, name, transform=ax.transAxes, ha=across, va=up, style="italic", color="#555555"
        )
    ours = regimes[regimes["horizon"] == "mean"]
    ax.scatter(
        paper["candidate"],
        paper["query"],
        130,
        "white",
        marker="D",
        edgecolors="#888888",
        label="paper",
    )
    ax.hlines(ours["query"], ours["candidate_low"], ours["candidate_high"], "black", linewidth=1)
    ax.vlines(ours["candidate"], ours["query_low"], ours["query_high"], "black", linewidth=1)
    ax.scatter(ours["candidate"], ours["query"], 22, "black", label="ours, with 95% intervals")
    ax.margins(0.16)
    ax.set_xlabel("candidate-level evidence: Candidate Prior's gain over Pattern (%)")
    ax.set_ylabel("query-specific evidence: Learned's gain over Shuffled (%)")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    named = pd.concat([ours, paper[~paper["dataset"].isin(ours["dataset"])]])
    name_points(ax, named[["candidate", "query"]].to_numpy(), list(named["dataset"]))


def regime_figure(regimes: pd.DataFrame, paper: pd.DataFrame) -> Figure:
    figure, (ax,) = panels(1, height=5.6, width=8.5)
    plot_regime_map(ax, regimes, paper)
    return figure
