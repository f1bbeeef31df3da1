"""Why a forecast should be doubted."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from whm_tools.forecasting.episodes import number
from whm_tools.forecasting.fitted import Present
from whm_tools.forecasting.memory import UNUSUAL, Forecast
from whm_tools.reading.clock import DAY

_FEWEST_PERIODS = 5  # separate horizons; the intervals of fewer rest mostly on a rule of thumb
_DRIFT = 2.7  # a normal score, which chance passes in one forecast of fifty or so
_FAR_OUTSIDE = 0.25  # of a covariate's whole range

Doubt = tuple[int, str, str]  # a series, the kind of doubt, and the message
_Found = tuple[int | np.integer, str, str]  # the same, of a query


def doubts(present: Present, forecast: Forecast) -> list[Doubt]:
    anchor, series = forecast.anchor, present.timeline.series[forecast.anchor]
    found = [
        *_of_the_readings(present, forecast),
        *_of_the_forecast(present, forecast),
        *_of_events(present, anchor),
        *_of_covariates(present, anchor),
    ]
    found.sort(key=lambda doubt: doubt[0])
    return [(series[query], kind, message) for query, kind, message in found]


def gaps(present: Present) -> Iterator[Doubt]:
    for series, one in enumerate(present.fitted.panel.series):
        if count := np.count_nonzero(np.isnan(one.values)):
            steps = f"{count:,} of its {len(one.values):,} steps"
            yield series, "gaps", f"There is no reading at {steps}. Gaps are skipped."


def _when(present: Present, row: int) -> str:
    time, timeline = present.times(np.array([row]))[0], present.timeline
    if not isinstance(time, pd.Timestamp):
        return f"step {time}"
    return time.strftime("%Y-%m-%d" + " %H:%M" * bool(timeline.step[timeline.series[row]] < DAY))


def _of_the_readings(present: Present, forecast: Forecast) -> Iterator[_Found]:
    timeline, anchor = present.timeline, forecast.anchor
    furthest = timeline.time[timeline.now - 1].argmax()
    latest, step = timeline.now[furthest] - 1, np.nan_to_num(timeline.step, posinf=0)
    # A month is not late beside days until it is over.
    due = timeline.time[anchor] + (step[timeline.series[anchor]] - step[furthest]).clip(0)
    others = _when(present, latest)
    for at in np.flatnonzero(due <= timeline.time[latest]):
        message = (
            f"Its readings end at {_when(present, anchor[at] - 1)}, while others go on to "
            f"{others}. Its forecast starts from its own end."
        )
        yield at, "ends early", message
    for at in np.flatnonzero(forecast.unfinished):
        first = timeline.first[timeline.series[anchor[at]]]
        last = first + np.flatnonzero(~np.isnan(timeline.values[first : anchor[at]]))[-1]
        message = (
            f"Its last reading, at {_when(present, last)}, is far below what was expected, as if "
            "that period were incomplete. It is left out. If the fall is real, the forecast is "
            "too high."
        )
        yield at, "unfinished period", message
    for at in np.flatnonzero(np.ptp(timeline.past(anchor, timeline.values), axis=1) == 0):
        message = (
            f"The latest {timeline.traits.lookback} values are all the same, so there is no shape "
            "to match, and every likeness is 0."
        )
        yield at, "flat", message


def _of_the_forecast(present: Present, forecast: Forecast) -> Iterator[_Found]:
    for at in np.flatnonzero(forecast.novelty >= UNUSUAL):
        share = "all" if forecast.novelty[at] == 1 else f"{forecast.novelty[at]:.0%} of"
        message = (
            f"Now has no close precedent: its nearest episodes are further off than for {share} "
            "recent forecasts. The error may be larger than the intervals say."
        )
        yield at, "no close precedent", message
    drift = present.memory.drift(forecast.anchor)
    # A forecast that lies on its floor, as for rare sales, cannot be too high.
    lowest = (forecast.at(np.array([0.5]))[..., 0] <= forecast.floor[:, None]).all(axis=1)
    drifting = (drift > _DRIFT) | (drift < -_DRIFT) & ~lowest
    for at in np.flatnonzero(drifting & ~forecast.unfinished):
        run, side = ("low", "above") if drift[at] > 0 else ("high", "below")
        message = (
            f"The latest forecasts have run {run}: the readings came in {side} them by more than "
            "chance explains. This one may do the same."
        )
        yield at, f"running {run}", message
    for at in np.flatnonzero(forecast.periods < _FEWEST_PERIODS):
        message = (
            "The history that may be used is too short to check the intervals against earlier "
            "forecasts. The forecast is a plain one, and its intervals are wide by a rule of thumb."
        )
        yield at, "short history", message
    for at in np.flatnonzero(np.isnan(forecast.backbone).any(axis=1)):
        yield at, "backbone failed", "The backbone gave no forecast, so the episodes stand alone."


def _of_events(present: Present, anchor: np.ndarray) -> Iterator[_Found]:
    for (kind, name), rows in present.timeline.events.items():
        if [kind, name] not in present.memory.model.effects.names:
            like = "is treated like other holidays" if kind == "holiday" else "has no effect"
            message = f"The history shows nothing of what {name} does, so it {like}."
            for at in np.flatnonzero(present.timeline.meets(anchor, rows)):
                yield at, "new event", message


def _of_covariates(present: Present, anchor: np.ndarray) -> Iterator[_Found]:
    timeline, panel, effects = present.timeline, present.fitted.panel, present.memory.model.effects
    if not panel.covariates:
        return
    series = timeline.series[anchor]
    unknown = np.array([np.isnan(present.ahead[one][1]).sum(axis=0) for one in series])
    for at, column in np.argwhere(unknown):
        name, count = panel.covariates[column], unknown[at, column]
        steps = f"{count} steps" if count > 1 else "one step"
        if name in panel.categories:
            message = f"{name} is not given or is new at {steps}, and has no effect there."
        else:
            message = f"{name} is not given at {steps}, so its latest value is taken."
        yield at, "unknown covariate", message
    for term in np.flatnonzero(effects.terms[:, 1] < 0):
        column = effects.terms[term, 0]
        planned = timeline.covariates[timeline.future(anchor), column]
        least, most = effects.seen[effects.row_of(timeline.number[series]), :, term].T
        beyond = np.maximum(least[:, None] - planned, planned - most[:, None])
        mean, scale = timeline.covariate_units(anchor, column)
        for at in np.flatnonzero(beyond.max(axis=1) > _FAR_OUTSIDE * (most - least) + 1e-4):
            told = planned[at, beyond[at].argmax()], least[at], most[at]
            value, low, high = (number(mean[at] + scale[at] * one, 10 * scale[at]) for one in told)
            message = (
                f"{panel.covariates[column]} is set to {value}, far outside the {low} to {high} "
                "that was seen. Its effect there is a guess."
            )
            yield at, "covariate out of range", message
