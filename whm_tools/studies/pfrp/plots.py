"""One PFRP forecast: its retrieved histories, their weights, and the parts that it fused."""

import numpy as np
from matplotlib.figure import Figure

from whm_tools.studies.plots import panels

_SHOWN = 5
_BANK, _LOCAL, _FUSED = "#009E73", "#0072B2", "#D55E00"


def fusion_figure(
    window: np.ndarray,
    histories: np.ndarray,
    weights: np.ndarray,
    forecasts: tuple[np.ndarray, np.ndarray, np.ndarray],
    trust: float,
) -> Figure:
    """`window` and each of `histories` hold a past and a future. `forecasts` are those from the
    bank, from the backbone, and fused.
    """
    figure, (main, retrieved, bars) = panels(3, height=3.4, width=11, width_ratios=[5, 4, 2.4])
    horizon = len(forecasts[0])
    steps = np.arange(horizon - len(window), horizon)
    main.plot(steps, window, color="black", linewidth=1.3, label="observed")
    names = f"from the bank ({trust:.0%})", f"backbone ({1 - trust:.0%})", "fused"
    for forecast, name, colour in zip(forecasts, names, (_BANK, _LOCAL, _FUSED), strict=True):
        main.plot(steps[-horizon:], forecast, color=colour, label=name, linewidth=1.1)
    main.legend(
        fontsize="small", loc="upper center", ncols=2, bbox_to_anchor=(0.5, -0.2), frameon=False
    )
    main.set(title="A test window with the median error", ylabel="training stds")

    heaviest = np.argsort(-weights, kind="stable")[:_SHOWN]
    for place, history in enumerate(histories[heaviest]):
        height = (history - history.mean()) / (np.ptp(history) + 1e-6)
        retrieved.plot(steps, 0.9 * height - place, color=_BANK, linewidth=1)
    retrieved.set_yticks(-np.arange(len(heaviest)), [f"{w:.1%}" for w in weights[heaviest]])
    retrieved.set(title="The heaviest histories, each on its own scale", ylabel="weight")
    for ax in (main, retrieved):
        ax.axvspan(-0.5, horizon - 1, color="#F2F2F2", zorder=0)
        ax.set(xlabel="steps from the anchor", xlim=(steps[0], steps[-1]))

    bars.bar(np.arange(len(weights)) + 1, 100 * weights, width=1, color=_BANK, linewidth=0.3)
    bars.set(title="All weights (%)", xlabel="rank by similarity")
    return figure
