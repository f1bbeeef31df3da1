"""The figures of an analysis. They leave matplotlib's global style as it was."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, FigureBase

from whm_tools.forecasting import plots as forecasts
from whm_tools.forecasting.episodes import Found
from whm_tools.forecasting.tables import forecast_columns
from whm_tools.forecasting.verdict import NAIVE
from whm_tools.forecasting.wording import when
from whm_tools.studies.plots import THEME

_WIDTH = 11
_IN_A_ROW = 5


class Picture(Figure):
    """A figure that a notebook shows, whether or not pyplot has been loaded."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=100)
        return buffer.getvalue()


@contextmanager
def _picture(height: float) -> Iterator[Picture]:
    with matplotlib.style.context(THEME):
        figure = Picture((_WIDTH, height), layout="constrained")
        FigureCanvasAgg(figure)
        yield figure
        for ax in figure.axes:  # ticks take their style when they are first asked for
            ax.get_xticklabels(), ax.get_yticklabels()


def forecast_and_episodes(found: Found, levels: np.ndarray) -> Picture:
    rows = max(1, -(-len(found.episodes) // _IN_A_ROW))
    with _picture(3.3 + 2.6 * rows) as figure:
        grid = figure.add_gridspec(2, height_ratios=[3.3, 2.6 * rows])
        above, below = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        _forecast(ax := above.subplots(), found, levels)
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=5, frameon=False, borderaxespad=0)
        _episodes(below, found)
    return figure


def overview(founds: Sequence[Found], levels: np.ndarray) -> Picture:
    """Several series' forecasts, side by side."""
    columns = 2 if len(founds) in (2, 4) else 3 if len(founds) in (3, 5, 6, 9) else 4
    rows = -(-len(founds) // columns)
    with _picture(2.1 * rows) as figure:
        for number, found in enumerate(founds, start=1):
            _forecast(figure.add_subplot(rows, columns, number), found, levels, small=True)
    return figure


def history(found: Found) -> Picture:
    """The whole series, with its own episodes and the present marked."""
    series, choices = found.model.series, found.model.fit.choices
    marks = [
        (str(rank), one.anchor - choices.lookback, one.anchor, one.anchor + choices.horizon)
        for rank, one in enumerate(found.episodes, start=1)
        if one.source is found.model
    ]
    rows = len(series.values)
    marks.append(("now", rows - choices.lookback, rows, rows))
    with _picture(2.4) as figure:
        forecasts.plot_history(figure.subplots(), pd.Series(series.values, series.times), marks)
    return figure


def backtest(by_step: pd.DataFrame, level: float) -> Picture:
    """From one series' rows of `Backtest.by_step`."""
    with _picture(2.7) as figure:
        errors, coverage = figure.subplots(1, 2)
        if by_step[list(NAIVE)].mean().idxmin() == "median":  # else it may dwarf the rest
            errors.plot("step", "median", "k.-.", data=by_step, label="the past's median")
        forecasts.plot_error_by_step(errors, by_step)
        forecasts.plot_coverage_by_step(coverage, by_step, level)
    return figure


def _forecast(ax: Axes, found: Found, levels: np.ndarray, *, small: bool = False) -> None:
    series, choices, present = found.model.series, found.model.fit.choices, found.present
    shown = slice(
        -(choices.lookback if small else max(choices.lookback, 4 * choices.horizon)), None
    )
    forecast = present.forecasting(present.query, levels / 100)
    table = pd.DataFrame(forecast_columns(forecast, levels, slice(-2)), present.times)
    past = pd.Series(series.values[shown], series.times[shown])
    forecasts.plot_forecast(ax, past, table, forecast.paths[0, : 0 if small else 5])
    ax.set_title(
        _short(series.name, 28 if small else 45), loc="left", weight="bold", parse_math=False
    )


def _episodes(figure: FigureBase, found: Found) -> None:
    model, episodes = found.model, found.episodes
    if not episodes:
        figure.text(0.5, 0.5, "No episode meets the filters.", ha="center")
        return
    lookback, horizon = model.fit.choices.lookback, model.setup.horizon
    as_it_is = model.fit.level_matters and all(one.source is model for one in episodes)
    rows, first = -(-len(episodes) // _IN_A_ROW), None
    for rank, one in enumerate(episodes, start=1):
        ax = figure.add_subplot(
            rows, min(len(episodes), _IN_A_ROW), rank, sharey=first if as_it_is else None
        )
        first, series = first or ax, one.source.series
        span = slice(one.anchor - lookback, one.anchor + horizon)
        course, now = (
            pd.Series(series.values[span], series.times[span]),
            model.series.values[-lookback:],
        )
        if not as_it_is:
            then = series.values[span][:lookback]
            now = then.mean() + (now - now.mean()) * then.std() / (now.std() or 1)
        forecasts.plot_episode(
            ax, course, one.expected, now, "now" if as_it_is else "now, rescaled to it"
        )
        source = "" if one.source is model else f"\n{_short(series.name, 22)}"
        title = f"{rank}. {when(series.times[one.anchor], model.setup.clock)}{source}"
        ax.set_title(title, size="small", weight="bold", parse_math=False)
        ax.tick_params(labelsize="x-small", labelleft=not as_it_is or rank % _IN_A_ROW == 1)
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )


def _short(name: str, most: int) -> str:
    name = " ".join(name.split())
    return name if len(name) <= most else name[: most - 1] + "…"
