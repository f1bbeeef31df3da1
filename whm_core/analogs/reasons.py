"""Why an episode was picked, and why a forecast should be doubted."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whm_core.analogs.episodes import Episode
from whm_core.analogs.forecasting import SHORTEST_RECORD, UNUSUAL
from whm_core.analogs.model import Present, SeriesModel
from whm_core.analogs.outlook import is_flat, shapes
from whm_core.analogs.wording import day_type, number, when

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
            kind[0].upper() + kind[1:] + (", as now" if kind == today else f" (now: {today})")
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


def doubts(model: SeriesModel, present: Present, novelty: float, latest: Any) -> dict[str, str]:
    """Warnings about one forecast, by kind. `latest` is the time of any series' last reading."""
    found, query = {}, present.query
    if present.times[0] <= latest:
        own, others = (when(time, model.setup.clock) for time in (model.series.times[-1], latest))
        found["ends early"] = (
            f"Its readings end at {own}, while others go on to {others}. Its forecast starts "
            "from its own end."
        )
    if novelty >= UNUSUAL:
        share = "all" if novelty == 1 else f"{novelty:.0%}"
        found["no close precedent"] = (
            f"Now has no close precedent: its nearest episodes are further off than for {share} "
            "of recent forecasts. The error may be larger than the intervals say."
        )
    if is_flat(query.past[0]):
        found["flat"] = (
            f"The latest {query.past.shape[1]} values are all the same, so there is no shape to "
            "match, and every likeness is 0."
        )
    record = present.forecasting.record
    if np.count_nonzero(record.flat == is_flat(query.past[0])) < SHORTEST_RECORD:
        found["uncalibrated"] = (
            "The history has too few times like this to check the intervals against earlier "
            "forecasts. They show only the spread of a few episodes, and may be too narrow."
        )
    anchor = query.anchor[0]
    if new := [name for name, rows in model.events.items() if rows[0] >= anchor]:
        found["new event"] = (
            f"The history holds no earlier {' or '.join(new)}, so the forecast can only treat it "
            "like other holidays or events."
        )
    return found
