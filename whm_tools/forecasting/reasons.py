"""Why an episode was picked."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whm_tools.forecasting.episodes import Episode
from whm_tools.forecasting.model import Present, SeriesModel
from whm_tools.forecasting.outlook import shapes
from whm_tools.forecasting.wording import day_type, number

ANALOG_COLUMNS = (
    *("rank", "analog_id", "start", "end", "score", "outcome_start", "outcome_end", "day_type"),
    *("level_gap", "likeness", "expected", "happened", "peak", "why"),
)


def kind_of_day(model: SeriesModel, anchor: int, times: Any) -> str:
    """Of the horizon that starts at this row."""
    end = anchor + model.setup.horizon
    names = [name for name, rows in model.events.items() if ((anchor <= rows) & (rows < end)).any()]
    return day_type(times, model.setup.clock, names)


def explain(
    episode: Episode, model: SeriesModel, present: Present, covariates: Sequence[str]
) -> dict[str, Any]:
    """One row of `analogs()`. Levels are means: of the matched past, and over the horizon."""
    source, anchor, choices = episode.source, episode.anchor, model.fit.choices
    series, ahead = source.series, slice(anchor, anchor + choices.horizon)
    then, now = (
        series.values[anchor - choices.lookback : anchor],
        model.series.values[-choices.lookback :],
    )
    keys = shapes(np.vstack([episode.window.past, present.query.past]))
    row = {
        "analog_id": series.name,
        "start": series.times[anchor - choices.lookback],
        "end": series.times[anchor - 1],
        "score": episode.score,
        "outcome_start": series.times[anchor],
        "outcome_end": series.times[ahead][-1],
        "day_type": kind_of_day(source, anchor, series.times[ahead]),
        "level_gap": then.mean() - now.mean(),
        "likeness": float(np.clip(keys[0] @ keys[1], -1, 1)),
        "expected": float(episode.expected.mean()),
        "happened": episode.happened.mean(),
        "peak": episode.happened.max(),
    }
    scale, why = min(source.fit.scale[0], np.ptp(then) or np.inf), []
    if kind := row["day_type"]:
        today = kind_of_day(model, len(model.series.values), present.times)
        why.append(
            kind[0].upper()
            + kind[1:]
            + (", as now" if kind == today else f" (now: {today or 'no event'})")
        )
    if source is model:
        why.append(
            f"Level {number(row['level_gap'], source.fit.scale[0], signed=True)} against now"
        )
    else:
        why.append(f"From {series.name}")
    why.append(f"Likeness of shape {number(row['likeness'], 1)}")
    for column, name in enumerate(covariates):
        pair = series.covariates[ahead, column].mean(), present.covariates[:, column].mean()
        shown = [number(value, source.fit.scale[1 + column]) for value in pair]
        why.append(f"Mean {name} {shown[0]} (now: {shown[1]})")
    expected, happened = (number(row[name], scale) for name in ("expected", "happened"))
    why.append(f"Expected a mean of {expected}, and {happened} followed")
    return row | {"why": ". ".join(why) + ".", "reasons": why}
