"""Naming the points of a scatter plot legibly."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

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
