"""One series with its fit, ready to be asked about the steps after its last reading."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from whm_core.errors import WhmError
from whm_tools.forecasting.choices import whole_anchors
from whm_tools.forecasting.fitting import Fit, Setup, Track, fit_series, make_track, readings
from whm_tools.forecasting.forecasting import Forecasting
from whm_tools.forecasting.outlook import Outlook, look_out, memory_anchors
from whm_tools.forecasting.wording import when
from whm_tools.reading.extending import extend
from whm_tools.reading.panel import UserSeries


@dataclass(frozen=True)
class Present:
    """The query at a series' end, and the memory that suits it."""

    query: Outlook
    forecasting: Forecasting
    times: pd.Index  # of the horizon's steps
    covariates: np.ndarray  # over those steps


class SeriesModel:
    def __init__(self, given: UserSeries, fit: Fit, setup: Setup) -> None:
        """`given` may end in rows with no reading, which hold the covariates that are to come."""
        self.given, self.series, self.fit, self.setup = given, given.observed, fit, setup
        self._present: Present | None = None

    @classmethod
    def fitted(cls, given: UserSeries, setup: Setup) -> "SeriesModel":
        fit, track = fit_series(given.observed, setup)
        model = cls(given, fit, setup)
        if not given.covariates.size and model._fault() is None:
            model._present = model._look_ahead(track)
        return model

    def extended(self, more: UserSeries, *, counted: bool) -> "SeriesModel":
        """The same fit, on a longer series. Rows that it has already may be given again."""
        longer = extend(self.series, more, self.setup.clock, counted=counted)
        coming = self.given[len(self.series.times) :]
        if coming.covariates.size:  # newer covariates take the place of these
            longer = extend(longer, coming, self.setup.clock)
        return SeriesModel(longer, self.fit, self.setup)

    @cached_property
    def events(self) -> dict[str, np.ndarray]:
        """The rows of each holiday and event, on through the horizon."""
        times, setup = self.series.times, self.setup
        return setup.known.on(
            times.append(setup.clock.after(times[-1], setup.horizon)), setup.clock
        )[1]

    @cached_property
    def missing(self) -> int:
        return int(np.isnan(readings(self.series)).sum())

    @cached_property
    def summary(self) -> dict[str, Any]:
        values, choices = readings(self.series), self.fit.choices
        windows = len(whole_anchors(values, choices.lookback, choices.horizon))
        return {
            "rows": len(values),
            "missing": self.missing,
            **{
                name: getattr(choices, name)
                for name in ("cycles", "lookback", "stride", "pool", "spacing")
            },
            "level_matters": self.fit.level_matters,
            "windows": windows,
            "skipped_windows": len(values) - choices.lookback - choices.horizon + 1 - windows,
        }

    @cached_property
    def gaps(self) -> str:
        """In words, or empty if there are none."""
        if not (missing := self.missing):
            return ""
        first = self.series.times[np.isnan(readings(self.series)).argmax()]
        return (
            f"{missing:,} {'step is' if missing == 1 else 'steps are'} missing, the first at "
            f"{when(first, self.setup.clock)}, so "
            f"{self.summary['skipped_windows']:,} windows were skipped"
        )

    def present(self, coming: UserSeries | None = None) -> Present:
        """`coming` holds covariates for the horizon, if the series itself does not."""
        if fault := self._fault():
            raise WhmError(fault)
        if coming is None and self._present is not None:
            return self._present
        ahead = self._covariates_ahead(coming or self.given)
        present = self._look_ahead(make_track(self.series, self.fit, self.setup, ahead))
        if coming is None:
            self._present = present
        return present

    def memory(self, phase: int) -> Outlook:
        """Its windows, as candidates for another series' query at this point of the cycle."""
        if self._present is not None and self._present.query.phase[0] == phase:
            return self._present.forecasting.search.memory
        track = make_track(self.series, self.fit, self.setup)
        return look_out(track, self.fit, memory_anchors(track, self.fit, phase))

    def _look_ahead(self, track: Track) -> Present:
        fit, rows = self.fit, len(track.values)
        query = look_out(track, fit, np.array([rows]))
        memory = look_out(track, fit, memory_anchors(track, fit, query.phase[0]))
        forecasting = Forecasting(memory, fit, self.setup.retriever, query)
        times = track.timeline.times[rows:].copy(deep=True)
        return Present(
            query, forecasting, times, track.covariates[rows:] * fit.scale[1:] + fit.centre[1:]
        )

    def _fault(self) -> str | None:
        """Why the latest window cannot serve as a query."""
        series, lookback = self.series, self.fit.choices.lookback
        blank = len(self.given.values) - len(series.values)
        if blank and np.isnan(self.given.covariates[-blank:]).all():
            return (
                f"its latest {blank} rows have no value. Remove them, or ask as_of its last "
                f"reading, {series.times[-1]}"
            )
        latest = series[-lookback:]
        if len(gaps := np.flatnonzero(np.isnan(readings(latest)))):
            what = "a value or covariate" if series.covariates.size else "a value"
            return (
                f"{len(gaps)} of its latest {lookback} steps lack {what}, the last at "
                f"{latest.times[gaps[-1]]}. Fill them, set a shorter lookback, or ask as_of an "
                "earlier time"
            )
        return None

    def _covariates_ahead(self, source: UserSeries) -> np.ndarray | None:
        if not self.series.covariates.size:
            return None
        times = self.setup.clock.after(self.series.times[-1], self.setup.horizon)
        given = source.times
        if not isinstance(times, pd.DatetimeIndex):
            given = times if given.equals(pd.RangeIndex(len(times))) else given  # as an array's are
        elif given.tz is None or times.tz is None:
            given, times = given.tz_localize(None), times.tz_localize(None)
        rows = (
            pd.Series(np.arange(len(given)), given)
            .groupby(level=0)
            .first()
            .reindex(times, fill_value=-1)
            .to_numpy()
        )
        missing = (rows < 0) | np.isnan(source.covariates[rows]).any(axis=1)
        if missing.any():
            raise WhmError(
                f"its covariates are needed from {times[0]} to {times[-1]}, and are missing at "
                f"{missing.sum()} of those steps, first at {times[missing.argmax()]}. Pass them as "
                "X_df, or as further rows with no value"
            )
        return source.covariates[rows]


def as_it_stood(series: UserSeries, time: object, horizon: int) -> UserSeries:
    """No reading after `time` is left. Covariates are known ahead, so a horizon of them stays."""
    rows = int(series.times.searchsorted(time, side="right"))
    series = series[: rows + horizon * bool(series.covariates.size)]
    values = series.values.copy()
    values[rows:] = np.nan
    return replace(series, values=values)
