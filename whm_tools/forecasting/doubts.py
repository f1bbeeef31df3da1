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


def doubts(present: Present, forecast: Forecast) -> list[Doubt]:
    found = [*_of_the_history(present, forecast), *_of_what_is_known(present, forecast.anchor)]
    return sorted(found, key=lambda doubt: doubt[0])


def gaps(present: Present) -> list[Doubt]:
    missing = [np.count_nonzero(np.isnan(one.values)) for one in present.fitted.panel.series]
    return [
        (
            series,
            "gaps",
            f"{count:,} of its {len(one.values):,} steps have no reading, and are skipped.",
        )
        for series, (one, count) in enumerate(
            zip(present.fitted.panel.series, missing, strict=True)
        )
        if count
    ]


def _of_the_history(present: Present, forecast: Forecast) -> Iterator[Doubt]:
    timeline, anchor = present.timeline, forecast.anchor
    series, latest = (
        timeline.series[anchor],
        (timeline.now - 1)[timeline.time[timeline.now - 1].argmax()],
    )

    def when(row: int) -> str:
        time = present.times(np.array([row]))[0]
        if not isinstance(time, pd.Timestamp):
            return f"step {time}"
        return (
            f"{time:%Y-%m-%d %H:%M}"
            if timeline.step[timeline.series[row]] < DAY
            else f"{time:%Y-%m-%d}"
        )

    others = when(latest)
    for at in np.flatnonzero(
        timeline.time[anchor]
        + timeline.step[series].clip(0, DAY) * np.isfinite(timeline.step[series]) / 2
        <= timeline.time[latest]
    ):
        yield (
            series[at],
            "ends early",
            f"Its readings end at {when(anchor[at] - 1)}, while others go on to {others}. Its "
            "forecast starts from its own end.",
        )
    for at in np.flatnonzero(forecast.unfinished):
        yield (
            series[at],
            "unfinished period",
            f"Its last reading, at {when(anchor[at] - 1)}, is far below what was expected, as if "
            "that period were incomplete. It is left out. If the fall is real, the forecast is too high.",
        )
    for at in np.flatnonzero(forecast.novelty >= UNUSUAL):
        share = "all" if forecast.novelty[at] == 1 else f"{forecast.novelty[at]:.0%} of"
        yield (
            series[at],
            "no close precedent",
            f"Now has no close precedent: its nearest episodes are further off than for {share} "
            "recent forecasts. The error may be larger than the intervals say.",
        )
    drift = present.memory.drift(anchor)
    for at in np.flatnonzero((np.abs(drift) > _DRIFT) & ~forecast.unfinished):
        run, side = ("low", "above") if drift[at] > 0 else ("high", "below")
        yield (
            series[at],
            f"running {run}",
            f"The latest forecasts have run {run}: the readings came in {side} them by more than "
            "chance explains. This one may do the same.",
        )
    lookback = timeline.traits.lookback
    past = timeline.values[
        anchor[:, None] - np.minimum(np.arange(1, lookback + 1), timeline.age(anchor)[:, None])
    ]
    for at in np.flatnonzero((np.ptp(past, axis=1) == 0) & (timeline.age(anchor) >= lookback)):
        yield (
            series[at],
            "flat",
            f"The latest {lookback} values are all the same, so there is no shape to match, and "
            "every likeness is 0.",
        )
    for at in np.flatnonzero(forecast.periods < _FEWEST_PERIODS):
        yield (
            series[at],
            "short history",
            "The history that may be used is too short to check the intervals against earlier "
            "forecasts. The forecast is a plain one, and its intervals are wide by a rule of thumb.",
        )


def _of_what_is_known(present: Present, anchor: np.ndarray) -> Iterator[Doubt]:
    timeline, panel, effects = present.timeline, present.fitted.panel, present.memory.model.effects
    series, traits = timeline.series[anchor], timeline.traits
    for (kind, name), rows in timeline.events.items():
        if [kind, name] not in effects.names:
            like = "is treated like other holidays" if kind == "holiday" else "has no effect"
            for at in np.flatnonzero(
                rows.searchsorted(anchor + timeline.horizon) > rows.searchsorted(anchor)
            ):
                yield (
                    series[at],
                    "new event",
                    f"The history shows nothing of what {name} does, so it {like}.",
                )
    if not panel.covariates:
        return
    unknown = np.array([np.isnan(present.ahead[one][1]).sum(axis=0) for one in series])
    for at, column in np.argwhere(unknown):
        name = panel.covariates[column]
        remedy = (
            "or is new, at {} steps, and has no effect there"
            if name in panel.categories
            else "at {} steps, so its latest value is taken"
        )
        yield (
            series[at],
            "unknown covariate",
            f"{name} is not given {remedy.format(unknown[at, column])}.",
        )
    owner = timeline.number[series]
    for term in np.flatnonzero(effects.terms[:, 1] < 0):
        column = effects.terms[term, 0]
        planned = timeline.covariates[timeline.future(anchor), column]
        least, most = effects.seen[effects.row_of(owner), :, term].T
        beyond = np.maximum(least[:, None] - planned, planned - most[:, None])
        for at in np.flatnonzero(beyond.max(axis=1) > _FAR_OUTSIDE * (most - least) + 1e-4):
            scale, mean = (
                traits.covariate_scale[owner[at], column],
                traits.covariate_mean[owner[at], column],
            )
            value, low, high = (
                number(mean + scale * one, 10 * scale)
                for one in (planned[at, beyond[at].argmax()], least[at], most[at])
            )
            yield (
                series[at],
                "covariate out of range",
                f"{panel.covariates[column]} is set to {value}, far outside the {low} to {high} that "
                "was seen. Its effect there is a guess.",
            )
