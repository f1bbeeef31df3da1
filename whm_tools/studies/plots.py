"""The look of every figure, and the figures that more than one notebook draws."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import Locator, LogLocator, MaxNLocator
from matplotlib.transforms import Bbox

from whm_core.evaluation.comparisons import select
from whm_core.evaluation.metrics import analog_mse
from whm_core.protocol.retriever import Neighbours
from whm_core.protocol.windows import Windows
from whm_tools.studies.names import METRIC_LABELS, label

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
    "relevance": "#6699CC",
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
THEME: dict[Any, Any] = {
    **sns.axes_style("whitegrid", {"grid.color": "#EBEBEB", "patch.force_edgecolor": False}),
    **sns.plotting_context("paper", font_scale=1.0625),
    "font.family": "DejaVu Sans",  # it comes with matplotlib, so figures are alike everywhere
    "text.parse_math": False,  # a $ in a series' name is only a $
}


def set_theme() -> None:
    """A notebook calls this once. Nothing else here changes matplotlib's global style."""
    sns.set_theme(palette="colorblind", rc=THEME)


def colour(name: str) -> str:
    """A variant takes its method's colour."""
    return _COLOURS.get(name.partition("/")[0], NEUTRAL)


def by_method(names: pd.Series) -> dict[str, Any]:
    """Keywords that make a seaborn plot colour each row by its method."""
    return {"hue": names, "palette": {name: colour(name) for name in names}, "legend": False}


class _RoundTicks(Locator):
    """About five round numbers on a logarithmic axis, however little or much it spans."""

    def __call__(self) -> list[float]:
        assert self.axis is not None
        low, high = self.axis.get_view_interval()
        if high / low < 4:
            return list(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high))
        steps = (1, 1.5, 2, 3, 5, 7) if high / low < 20 else (1, 2, 5) if high / low < 200 else (1,)
        return list(LogLocator(subs=steps).tick_values(low, high))


def logarithmic_x(ax: Axes) -> None:
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(_RoundTicks())
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()


def panels(
    count: int, *, columns: int = 4, height: float = 3.0, width: float = 10, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes, in rows of at most `columns`."""
    columns = min(columns, count)
    rows = -(-count // columns)
    size = width, height * rows
    figure = Figure(size, layout="constrained")
    FigureCanvasAgg(figure)
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


_OFFSETS = [(x * 8, y * (14 * far - 5)) for far in (1, 2, 3, 4) for y in (1, -1) for x in (1, -1)]


def name_points(ax: Axes, places: np.ndarray, names: Sequence[str]) -> None:
    """Put each name at the nearest corner where it covers nothing, with a line to its point."""
    ax.figure.canvas.draw()
    pixels = ax.transData.transform(places)
    taken: list[Bbox] = []
    for place, name in zip(places, names, strict=True):
        for offset in _OFFSETS:
            text = ax.annotate(
                name,
                place,
                offset,
                textcoords="offset points",
                ha="left" if offset[0] > 0 else "right",
                va="bottom" if offset[1] > 0 else "top",
                size="small",
                bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.5, "alpha": 0.85},
            )
            box = text.get_window_extent()
            covers = box.count_overlaps(taken) or box.padded(5).count_contains(pixels)
            if offset == _OFFSETS[-1] or (
                not covers and ax.bbox.count_contains(box.corners()) == 4
            ):
                break
            text.remove()
        taken.append(box)
        line = {"arrowstyle": "-", "color": "#555555", "linewidth": 0.6, "shrinkA": 0}
        ax.annotate("", place, offset, textcoords="offset points", arrowprops=line)


def _plot_gains(ax: Axes, rows: pd.DataFrame) -> None:
    """Each method's comparison as a ratio of errors, on a logarithmic axis."""
    ratios = 1 - rows[["gain_percent", "gain_low", "gain_high"]].reset_index(drop=True) / 100
    names = pd.Series(rows.index)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.hlines(ratios.index, ratios["gain_low"], ratios["gain_high"], names.map(colour), linewidth=2)
    sns.scatterplot(x=ratios["gain_percent"], y=ratios.index, **by_method(names), zorder=3, ax=ax)
    logarithmic_x(ax)
    ax.set_yticks(ratios.index, names.map(label))
    ax.set(xlabel="", ylabel="", ylim=(len(rows) - 0.5, -0.5))


def gains_figure(
    comparisons: pd.DataFrame, baseline: str, scheme: str, metric: str = "analog_mse"
) -> Figure:
    """A panel a horizon, for one data set. The method with the best mean is at the top."""
    rows = select(comparisons, baseline=baseline, scheme=scheme, metric=metric)
    rows = rows[rows["horizon"] != "mean"]
    ranking = rows.groupby("method")["gain_percent"].mean().sort_values(ascending=False).index
    horizons = rows.groupby("horizon", sort=False)
    height = 1.1 + 0.28 * len(ranking)
    figure, axes = panels(horizons.ngroups, height=height, sharex=True, sharey=True)
    for ax, (horizon, part) in zip(axes, horizons, strict=True):
        _plot_gains(ax, part.set_index("method").reindex(ranking))
        ax.set_title(f"{part['dataset'].iloc[0]}, H = {horizon}")
    measure = METRIC_LABELS.get(metric, metric)
    text = f"{measure} as a multiple of {label(baseline)}'s, with 95% intervals (left is better)"
    figure.supxlabel(text, size="medium")
    return figure


def plot_windows(ax: Axes, windows: Windows, **style: Any) -> None:
    """A line for each window, shifted so that its past ends at zero."""
    lookback, horizon = windows.past.shape[1], windows.future.shape[1]
    changes = np.hstack([windows.past - windows.past[:, -1:], windows.future])
    window, step = np.indices(changes.shape).reshape(2, -1)
    sns.lineplot(x=step - lookback, y=changes.ravel(), units=window, estimator=None, ax=ax, **style)
    ax.set_xlim(-lookback, horizon - 1)


def _plot_neighbours(ax: Axes, query: Windows, neighbours: Neighbours, name: str) -> None:
    chosen = neighbours.memory[neighbours.index[0]]
    chosen = replace(chosen, past=chosen.past[:, -query.past.shape[1] :])
    ax.axvspan(-0.5, query.future.shape[1] - 1, color="#F2F2F2", zorder=0)
    plot_windows(ax, chosen, color=colour(name), linewidth=0.8, alpha=0.5)
    plot_windows(ax, query, color="black", linewidth=1.6)
    ax.set_title(f"{label(name)}: {analog_mse(neighbours.futures, query.future)[0]:.3g}")


def neighbours_figure(
    query: Windows, found: dict[str, Neighbours], *, unit: str = "training std"
) -> Figure:
    """A panel a method, from what `worked_example` returns."""
    columns = 2 if len(found) == 4 else 3
    figure, axes = panels(len(found), columns=columns, height=2.6, sharex=True, sharey=True)
    for ax, (name, neighbours) in zip(axes, found.items(), strict=True):
        _plot_neighbours(ax, query, neighbours, name)
    figure.suptitle("The query (black), its neighbours, and their AnalogFutureMSE", size="medium")
    figure.supxlabel("steps from the anchor (the future is shaded)", size="medium")
    figure.supylabel(f"change ({unit})", size="medium")
    return figure


_CORNERS = {
    "query-specific": (0.01, 0.99, "left", "top"),
    "mixed": (0.99, 0.99, "right", "top"),
    "unresolved": (0.01, 0.01, "left", "bottom"),
    "candidate-global": (0.99, 0.01, "right", "bottom"),
}


def regime_figure(regimes: pd.DataFrame, paper: pd.DataFrame) -> Figure:
    """Our horizon means with intervals on both axes, in front of the paper's points."""
    figure, (ax,) = panels(1, height=5.6, width=8.5)
    ax.axhline(0, color="black", linewidth=0.8)
    ax.axvline(0, color="black", linewidth=0.8)
    for name, (x, y, across, up) in _CORNERS.items():
        ax.text(
            x, y, name, transform=ax.transAxes, ha=across, va=up, style="italic", color="#555555"
        )
    ours = regimes[regimes["horizon"] == "mean"]
    place = {"x": "candidate", "y": "query", "ax": ax}
    sns.scatterplot(
        paper, **place, s=130, color="white", marker="D", edgecolor="#888888", label="paper"
    )
    ax.hlines(ours["query"], ours["candidate_low"], ours["candidate_high"], "black", linewidth=1)
    ax.vlines(ours["candidate"], ours["query_low"], ours["query_high"], "black", linewidth=1)
    sns.scatterplot(ours, **place, s=30, color="black", label="ours, with 95% intervals")
    ax.margins(0.16)
    ax.set_xlabel("candidate-level evidence: Candidate Prior's gain over Pattern (%)")
    ax.set_ylabel("query-specific evidence: Learned's gain over Shuffled (%)")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    named = pd.concat([ours, paper[~paper["dataset"].isin(ours["dataset"])]])
    name_points(ax, named[["candidate", "query"]].to_numpy(), list(named["dataset"]))
    return figure
