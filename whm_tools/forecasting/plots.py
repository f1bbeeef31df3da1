"""A series' forecast above the episodes that it rests on. The global style is left alone."""

import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib import dates, font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, FigureBase

from whm_tools.studies.plots import THEME, colour

_FORECAST, _EPISODE, _AHEAD = colour("scenarios"), colour("learned"), "#F3F3F3"
_IN_A_ROW = 5
# matplotlib's own font has no Chinese, Japanese or Korean. Linux, macOS and Windows have these.
_FONTS = ("DejaVu Sans", "Noto Sans CJK JP", "Arial Unicode MS", "Yu Gothic", "Malgun Gothic")
ROUNDING = 1e-6  # a series that varies by less than this share of its level is flat


class Comparison(NamedTuple):
    """An episode beside the present, in the episode's units."""

    steps: np.ndarray  # 0 is the last of the matched past
    episode: np.ndarray
    now: np.ndarray  # over the first of these steps, up to 0
    rescaled: bool


def compare(
    history: Mapping[str, pd.Series], analog: Mapping[str, Any], outcome: np.ndarray
) -> Comparison:
    """`analog` is a row of `analogs()`. Now is rescaled to another series, or another level."""
    own, source = history[analog["unique_id"]], history[analog["analog_id"]]
    first, last = (source.index.searchsorted(analog[name]) for name in ("start", "end"))
    rows = min(last + 1 - first, len(own), max(3 * len(outcome), 24))
    then, now = source.to_numpy()[last + 1 - rows : last + 1], own.to_numpy()[-rows:]
    (low, high), (floor, top) = extent(now), extent(then)
    rescaled = bool(source is not own or low > top or high < floor)
    if rescaled:  # by range, and not by mean and spread, so that zeros stay at the floor
        stretch = (top - floor) / (high - low) if top > floor and high > low else 1
        now = floor + (now - low) * stretch
    return Comparison(
        np.arange(1 - rows, len(outcome) + 1), np.append(then, outcome), now, rescaled
    )


def extent(values: np.ndarray) -> tuple[float, float]:
    """The least and the greatest, gaps aside."""
    return np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)


def by_series(history: pd.DataFrame) -> dict[str, pd.Series]:
    return dict(iter(history.set_index("ds").groupby("unique_id", sort=False, observed=True)["y"]))


def levels_of(forecast: pd.DataFrame) -> list[str]:
    """The levels of a table's intervals, narrowest first, as its columns spell them."""
    return sorted((name[3:] for name in forecast if name.startswith("lo-")), key=float)


def recent_rows(horizon: int) -> int:
    """How much of the past is drawn before a forecast."""
    return max(4 * horizon, 36)


class _Picture(Figure):
    """A figure that a notebook shows, whether or not pyplot has been loaded."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=100)
        return buffer.getvalue()


def forecast_and_episodes(
    name: Any,
    history: pd.DataFrame,
    forecast: pd.DataFrame,
    analogs: pd.DataFrame,
    outcomes: pd.DataFrame,
) -> Figure:
    """`history` holds every series. The other frames hold only this one."""
    pasts = by_series(history[history["unique_id"].isin([name, *analogs["analog_id"]])])
    heights = [3.3, 0.3 + 2.2 * max(1, -(-len(analogs) // _IN_A_ROW))]
    fonts = [font for font in _FONTS if font in font_manager.get_font_names()]
    with matplotlib.style.context(THEME | {"font.family": fonts}):
        figure = _Picture((11, sum(heights)), layout="constrained")
        FigureCanvasAgg(figure)
        grid = figure.add_gridspec(2, height_ratios=heights)
        ax = figure.add_subfigure(grid[0]).subplots()
        _forecast(ax, pasts[name].iloc[-recent_rows(len(forecast)) :], forecast)
        ax.set_title(_short(name, 60), loc="left", weight="bold")
        _episodes(figure.add_subfigure(grid[1]), pasts, analogs, outcomes)
        for ax in figure.axes:
            low, high = ax.get_ylim()
            if high - low < ROUNDING * abs(high):
                ax.set_ylim(low - abs(low) / 10, high + abs(high) / 10)
            ax.yaxis.set_major_formatter(_tick)
            ax.get_xticklabels(), ax.get_yticklabels()  # ticks are styled when first asked for
    return figure


def _forecast(ax: Axes, past: pd.Series, forecast: pd.DataFrame) -> None:
    behind, ahead = _wall(past.index), _wall(past.index[-1:].append(pd.Index(forecast["ds"])))

    def joined(column: str) -> np.ndarray:
        return np.append(past.iloc[-1], forecast[column])

    ax.axvspan(ahead[0], ahead[-1], color=_AHEAD, zorder=0)
    ax.plot(behind, past.to_numpy(), ".-", color="black", lw=1.3, ms=1.5, label="observed")
    ax.plot(ahead, joined("forecast"), color=_FORECAST, lw=2, label="forecast", zorder=4)
    for number, level in enumerate(levels_of(forecast)):
        band = joined(f"lo-{level}"), joined(f"hi-{level}")
        alpha = 0.24 / (1 + 0.6 * number)
        ax.fill_between(
            ahead, *band, label=f"{level}% interval", color=_FORECAST, alpha=alpha, lw=0
        )
    ax.set_xlim(behind[0], ahead[-1])
    if isinstance(past.index, pd.DatetimeIndex):
        ax.xaxis.set_major_locator(locator := _SpacedDates(minticks=5, maxticks=12))
        short = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"]
        starts, years = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"], ["", "", *["%Y"] * 4]
        ax.xaxis.set_major_formatter(
            dates.ConciseDateFormatter(locator, None, short, years, starts)
        )
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(8, integer=True))
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=7, frameon=False)


def _episodes(
    figure: FigureBase,
    pasts: Mapping[str, pd.Series],
    analogs: pd.DataFrame,
    outcomes: pd.DataFrame,
) -> None:
    if analogs.empty:
        figure.text(0.5, 0.5, "There is no episode to show.", ha="center")
        return
    shape, as_it_is = (-(-len(analogs) // _IN_A_ROW), min(len(analogs), _IN_A_ROW)), None
    for number, analog in enumerate(analogs.to_dict("records"), start=1):
        outcome = outcomes[outcomes["rank"] == analog["rank"]]
        steps, episode, now, rescaled = compare(pasts, analog, outcome["y"].to_numpy())
        ax = figure.add_subplot(*shape, number, sharey=None if rescaled else as_it_is)
        as_it_is = as_it_is or (None if rescaled else ax)
        ax.axvspan(0, steps[-1], color=_AHEAD, zorder=0)
        ax.plot(steps, episode, color=_EPISODE, lw=2.2, label="the episode, and what followed")
        ax.plot(steps[: len(now)], now, color="black", lw=1, label="now", zorder=4)
        expected = np.append(episode[len(now) - 1], outcome["expected"])
        ahead = steps[len(now) - 1 :]
        ax.plot(ahead, expected, "--", color=_FORECAST, lw=1.1, label="what was expected then")
        about = [f"{analog['weight']:.1%} of the forecast"]
        if analog["analog_id"] != analog["unique_id"]:
            about.append(_short(analog["analog_id"], 24))
        when = pd.Index([analog["outcome_start"], *outcome["ds"]]).astype(str)[0]
        ax.set_title("\n".join([f"{analog['rank']}. {when[:16]}", *about]), size="small")
        ax.set_xlim(steps[0], steps[-1])
        ax.set_xlabel("steps; now is rescaled" if rescaled else "steps", size="x-small")
        ax.xaxis.set_major_locator(ticker.MaxNLocator(4, integer=True))
        ax.tick_params(labelsize="x-small")
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )


class _SpacedDates(dates.AutoDateLocator):
    """Days are counted afresh from each 1st, so a month's last tick may crowd the next."""

    def __call__(self) -> list[float]:
        ticks = np.asarray(super().__call__())
        gaps = np.diff(ticks)
        return list(np.delete(ticks, np.flatnonzero(gaps <= gaps.max(initial=0) / 2)))


def _wall(times: pd.Index) -> np.ndarray:
    return (times.tz_localize(None) if isinstance(times, pd.DatetimeIndex) else times).to_numpy()


def _tick(value: float, _: float) -> str:
    return f"{round(value, 12) + 0:,.10g}".replace("-", "−")


def _short(unique_id: Any, most: int) -> str:
    name = " ".join(str(unique_id).split())
    return name if len(name) <= most else name[: most - 1] + "…"
