"""One query, and the histories that were retrieved for it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from whm_core.evaluation.metrics import analog_mse
from whm_core.evaluation.names import label
from whm_core.plots.style import colour, panels
from whm_core.protocol.retriever import Neighbours
from whm_core.protocol.windows import Windows


def plot_neighbours(ax: Axes, query: Windows, neighbours: Neighbours, name: str) -> None:
    """Every window is shifted so that its past ends at zero."""
    lookback, horizon = query.past.shape[1], query.future.shape[1]
    steps = np.arange(-lookback, horizon)
    chosen = neighbours.memory[neighbours.index[0]]

    def whole(windows: Windows) -> np.ndarray:
        past = windows.past[:, -lookback:]
        past = np.pad(past, ((0, 0), (lookback - past.shape[1], 0)), constant_values=np.nan)
        return np.hstack([past - past[:, -1:], windows.future]).T

    ax.axvspan(-0.5, horizon - 1, color="#F2F2F2", zorder=0)
    ax.plot(steps, whole(chosen), color=colour(name), linewidth=0.8, alpha=0.5)
    ax.plot(steps, whole(query), color="black", linewidth=1.6)
    error = analog_mse(neighbours.futures, query.future)[0]
    ax.set(title=f"{label(name)}: {error:.3g}", xlim=(-lookback, horizon - 1))


def neighbours_figure(
    query: Windows, found: dict[str, Neighbours], *, unit: str = "training std"
) -> Figure:
    columns = 2 if len(found) == 4 else 3
    figure, axes = panels(len(found), columns=columns, height=2.6, sharex=True, sharey=True)
    for ax, (name, neighbours) in zip(axes, found.items(), strict=True):
        plot_neighbours(ax, query, neighbours, name)
    figure.suptitle("The query (black), its neighbours, and their AnalogFutureMSE", size="medium")
    figure.supxlabel("steps from the anchor (the future is shaded)", size="medium")
    figure.supylabel(f"change ({unit})", size="medium")
    return figure
