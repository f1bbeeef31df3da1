"""A user's series: its forecast, an episode, its history and its backtest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from whm_tools.studies.plots import NEUTRAL, colour

FORECAST, EPISODE = colour("scenarios"), colour("learned")
_AHEAD = "#F3F3F3"


def plot_forecast(ax: Axes, past: pd.Series, forecast: pd.DataFrame, paths: np.ndarray) -> None:
    """`forecast` is indexed by time, with `predict`'s columns. `paths` is (paths, steps)."""
    behind, ahead = _wall(past.index), _wall(past.index[-1:].append(forecast.index))

    def joined(values: np.ndarray) -> np.ndarray:
        return np.append(past.iloc[-1], values)

    ax.axvspan(ahead[0], ahead[-1], color=_AHEAD, zorder=0)
    ax.plot(behind, past.to_numpy(), color="black", linewidth=1.3, label="observed")
    ax.plot(
        ahead, joined(forecast["forecast"]), color=FORECAST, linewidth=2, label="forecast", zorder=4
    )
    levels = [name[3:] for name in forecast if name.startswith("lo-")]
    for number, level in enumerate(levels):
        low, high = (joined(forecast[f"{side}-{level}"]) for side in ("lo", "hi"))
        ax.fill_between(
            ahead,
            low,
            high,
            label=f"{level}% interval",
            color=FORECAST,
            alpha=0.22 / (1 + number),
            lw=0,
        )
    for number, path in enumerate(paths):
        label = None if number else "sample paths"
        ax.plot(ahead, joined(path), color=FORECAST, linewidth=0.5, alpha=0.4, label=label)
    _axes(ax, behind[0], ahead[-1])


def plot_episode(
    ax: Axes, course: pd.Series, expected: np.ndarray, now: np.ndarray, label: str
) -> None:
    """An episode's past and outcome, with what was expected of it and the present's past."""
    times, turn = _wall(course.index), len(now) - 1
    ax.axvspan(times[turn], times[-1], color=_AHEAD, zorder=0)
    ax.plot(times[: turn + 1], now, color="black", linewidth=1, label=label)
    ax.plot(
        times,
        course.to_numpy(),
        color=EPISODE,
        linewidth=1.6,
        label="the episode, and what followed",
    )
    dashed: dict[str, Any] = {"color": FORECAST, "linewidth": 1.1, "linestyle": "--"}
    ax.plot(
        times[turn:],
        np.append(course.iloc[turn], expected),
        label="what was expected then",
        **dashed,
    )
    _axes(ax, times[0], times[-1], ticks=4)


def plot_history(ax: Axes, history: pd.Series, marks: Sequence[tuple[str, int, int, int]]) -> None:
    """`marks` holds each stretch's label, first row, anchor and end. The last is the present."""
    times, values = _wall(history.index), history.to_numpy()
    if len(values) > 3000:  # more points than pixels: each bin's range says as much
        edges = np.linspace(0, len(values), 900, endpoint=False).astype(int)
        low, high = (extreme.reduceat(values, edges) for extreme in (np.fmin, np.fmax))
        ax.fill_between(times[edges], low, high, color="#B5B5B5", linewidth=0.5)
    else:
        ax.plot(times, values, color="#999999", linewidth=0.8)
    room = 1.03  # labels are placed from the right, and each keeps clear of the last
    for label, first, anchor, end in sorted(marks, key=lambda mark: -mark[1]):
        shade, turn = "black" if anchor == marks[-1][2] else EPISODE, times[anchor - 1]
        ax.plot(times[first:end], values[first:end], color=shade, linewidth=1.2, zorder=2 + anchor)
        ax.axvline(turn, color=shade, linewidth=0.6, alpha=0.5)
        at = (turn - times[0]) / (times[-1] - times[0])
        place = min(at, room - 0.007 * len(label))
        room = place - 0.007 * len(label) - 0.004
        ax.annotate(
            label,
            (at, 1),
            (place, 1.08),
            "axes fraction",
            color=shade,
            ha="center",
            weight="bold",
            arrowprops={"arrowstyle": "-", "color": shade, "lw": 0.6, "shrinkA": 0, "shrinkB": 0},
        )
    _axes(ax, times[0], times[-1])


def plot_error_by_step(ax: Axes, by_step: pd.DataFrame) -> None:
    lines = {
        "forecast": ("forecast", FORECAST, "-"),
        "guide": ("guide alone", colour("anchored_l2"), "--"),
        "seasonal_naive": ("last cycle", colour("shuffled"), "-"),
        "no_change": ("no change", NEUTRAL, ":"),
    }
    for column, (label, shade, style) in lines.items():
        marker = "o" if len(by_step) == 1 else None
        ax.plot(by_step["step"], by_step[column], style, color=shade, label=label, marker=marker)
    ax.set(title="Mean absolute error", xlabel="steps ahead", ylim=(0, None))
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend(frameon=False, fontsize="small", ncols=2)


def plot_coverage_by_step(ax: Axes, by_step: pd.DataFrame, level: float) -> None:
    ax.axhline(level, color="black", linestyle="--", linewidth=0.8)
    ax.plot(
        by_step["step"],
        by_step["coverage"],
        color=FORECAST,
        marker="o" if len(by_step) < 30 else None,
        markersize=3,
    )
    ax.set(
        title=f"Outcomes inside the {level:g}% interval (%)", xlabel="steps ahead", ylim=(0, 102)
    )
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))


def _wall(times: pd.Index) -> np.ndarray:
    return (times.tz_localize(None) if isinstance(times, pd.DatetimeIndex) else times).to_numpy()


class _SpacedDates(dates.AutoDateLocator):
    """Days are counted afresh from each 1st, so a month's last tick may crowd the next."""

    def __call__(self) -> list[float]:
        ticks = np.asarray(super().__call__())
        gaps = np.diff(ticks)
        return list(np.delete(ticks, np.flatnonzero(gaps <= gaps.max(initial=0) / 2)))


def _axes(ax: Axes, first: np.generic, last: np.generic, ticks: int = 9) -> None:
    ax.set_xlim(first, last)  # type: ignore[arg-type]
    if isinstance(first, np.datetime64):
        ticks = min(ticks, round(ax.get_position().width * 14) + 2)
        locator = _SpacedDates(minticks=2 if ticks < 7 else 4, maxticks=ticks + 1)
        locator.intervald[dates.DAILY] = [1, 2, 4, 7, 14, 31]
        short = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"]
        starts = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(
            dates.ConciseDateFormatter(
                locator, formats=short, zero_formats=starts, show_offset=False
            )
        )
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(ticks - 1, integer=True))
    ax.yaxis.set_major_formatter(lambda value, _: f"{round(value, 12) + 0:,.10g}".replace("-", "−"))
