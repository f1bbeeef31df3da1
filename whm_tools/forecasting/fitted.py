"""A panel with its fitted model: what `fit` makes, what `update` extends, and what is asked."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from whm_core.errors import WhmError
from whm_tools.forecasting.backbone import Fusion, backbone_quantiles
from whm_tools.forecasting.calendar import Calendar
from whm_tools.forecasting.effects import Effects
from whm_tools.forecasting.memory import Forecast, Memory, Search, Weighed
from whm_tools.forecasting.model import History, Model
from whm_tools.forecasting.resting import at_rest
from whm_tools.forecasting.retrievers import picker
from whm_tools.forecasting.timeline import Timeline, Traits
from whm_tools.reading.calendars import UserSeries
from whm_tools.reading.clock import as_times, ticks_of
from whm_tools.reading.read import Panel

Ahead = list[tuple[pd.Index, np.ndarray]]  # each series' coming times and covariates
Moments = list[tuple[np.ndarray, np.ndarray]]  # some queries, and every series' anchor just then


@dataclass(frozen=True, kw_only=True)
class Setup:
    horizon: int
    lookback: int | None
    calendar: Calendar
    backbone: Any
    allow_negative: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class Fitted:
    setup: Setup
    panel: Panel
    traits: Traits
    model: Model
    fusion: Fusion | None = None
    latest: list[Memory] = field(default_factory=list)  # the last one used, whose work is kept

    @classmethod
    def of(cls, panel: Panel, setup: Setup) -> Self:
        traits = Traits.of(panel, setup.horizon, setup.lookback)
        # Plans are left out, so that the fit is the same wherever they are given.
        ahead = [(times, np.nan * plans) for times, plans in panel.ahead(setup.horizon)]
        timeline = Timeline.of(panel, ahead, traits, setup.calendar)
        levels = [len(panel.categories.get(name, ())) for name in panel.covariates]
        history = History(timeline, Effects.fit(timeline, levels))
        memory = Memory(Model.fit(history), history)
        fitted = cls(setup=setup, panel=panel, traits=traits, model=memory.model, latest=[memory])
        if setup.backbone is None:
            return fitted
        return replace(fitted, fusion=Present(fitted, ahead, memory).fusion())

    def extended(self, panel: Panel) -> Self:
        """The same model, with a panel that has more rows."""
        return replace(self, panel=panel, traits=self.traits.extended(panel), latest=self.latest[:])

    def starting(self, start: Any, X_df: Any) -> Self:
        """With a gap in each series that ends early, so that its horizon begins at this time."""
        panel, steps = self.panel, 1
        while min(one.clock.after(one.times[-1], steps)[-1] for one in _distinct(panel)) < start:
            if (steps := 2 * steps) > max(self.traits.length.max(), 64):
                raise WhmError(f"The readings end too long before {start} to forecast from there.")
        if steps == 1:
            return self
        series = []
        for one, (times, plans) in zip(panel.series, panel.ahead(steps, X_df), strict=True):
            gap = times.searchsorted(start)
            values = np.append(one.values, np.full(gap, np.nan))
            known = np.vstack([one.covariates, plans[:gap]])
            times = one.times.append(times[:gap])
            series.append(replace(one, times=times, values=values, covariates=known))
        return replace(self, panel=replace(panel, series=tuple(series)))

    def timeline(self, ahead: Ahead) -> Timeline:
        return Timeline.of(self.panel, ahead, self.traits, self.setup.calendar)

    def present(self, ahead: Ahead, timeline: Timeline | None = None) -> "Present":
        timeline, earlier = timeline or self.timeline(ahead), next(iter(self.latest), None)
        if not (earlier and timeline.continues(earlier.timeline, plans=False)):
            earlier = None
        elif len(timeline.time) == len(earlier.timeline.time) and timeline.continues(
            earlier.timeline
        ):
            return Present(self, ahead, earlier)
        self.latest[:] = [Memory(self.model, History(timeline, self.model.effects), earlier)]
        return Present(self, ahead, self.latest[0])


def at_the_first(moments: Moments) -> Moments:
    """All the queries, with only the memory that the first of them had."""
    return [(np.unique(np.concatenate([queries for queries, _ in moments])), moments[0][1])]


def _distinct(panel: Panel) -> Iterable[UserSeries]:
    """One series for each clock and end."""
    return {(one.clock, ticks_of(one.times)[-1]): one for one in panel.series}.values()


@dataclass(frozen=True, eq=False)
class Present:
    """A fitted panel, with what is known of its horizon. Queries are rising anchors."""

    fitted: Fitted
    ahead: Ahead
    memory: Memory

    @property
    def timeline(self) -> Timeline:
        return self.memory.timeline

    @cached_property
    def names(self) -> np.ndarray:
        return np.array([one.name for one in self.fitted.panel.series], object)

    def ids(self, series: np.ndarray) -> Any:
        """In the type that the user's ids had."""
        return self._ids.take(series)

    @cached_property
    def _ids(self) -> Any:
        return self.fitted.panel.ids(self.names)

    def times(self, rows: np.ndarray) -> pd.Index:
        return as_times(self.timeline.time[rows].ravel(), self.fitted.panel.series[0].times)

    @cached_property
    def readings(self) -> np.ndarray:
        """The timeline's values, exactly as they were given."""
        blank = np.full(self.timeline.horizon, np.nan)
        parts = [part for one in self.fitted.panel.series for part in (one.values, blank)]
        return np.concatenate(parts)

    def covariates(self, series: int) -> np.ndarray:
        """As they were given, over the series' rows and its horizon."""
        return np.vstack([self.fitted.panel.series[series].covariates, self.ahead[series][1]])

    def weigh(self, moments: Moments, search: Search) -> Iterator[Weighed]:
        pick = picker(search.retriever, self.timeline, moments[0][1])
        if callable(pick):  # it learns from one memory, as in the paper
            moments = at_the_first(moments)
        rounds = (one for moment in moments for one in self.memory.rounds(*moment, search))
        return self.memory.weigh(rounds, pick)

    def own_forecast(self, moments: Moments, search: Search) -> Forecast:
        """It has a floor of zero until its series' first negative reading."""
        parts = (one.forecast() for one in self.weigh(moments, search))
        forecast = Forecast.joined([at_rest(part, self.timeline, self.readings) for part in parts])
        negative, anchor = np.flatnonzero(self.readings < 0), forecast.anchor
        first = anchor - self.timeline.age(anchor)
        signed = negative.searchsorted(anchor) > negative.searchsorted(first)
        floor = np.where(signed | self.fitted.setup.allow_negative, -np.inf, 0)
        return replace(forecast, floor=floor)

    def forecast(self, moments: Moments, search: Search) -> Forecast:
        """With the backbone's, if there is one."""
        own = self.own_forecast(moments, search)
        if not self.fitted.fusion:
            return own
        theirs, failures = self._backbone(own)
        if failures:
            share = f"{len(failures)} of {len(theirs)} forecasts"
            warnings.warn(f"{failures[0]} The episodes stand alone in {share}.", stacklevel=2)
        return self.fitted.fusion(own, theirs)

    def fusion(self) -> Fusion:
        """From both forecasters' record on some of the latest windows."""
        if not len(anchors := Fusion.trials(self.timeline)):
            return Fusion()
        own = self.own_forecast([(anchors, self.timeline.now)], Search())
        theirs, failures = self._backbone(own)
        if len(failures) == len(anchors):
            raise failures[-1]
        return Fusion.fit(own, theirs, self.readings[self.timeline.future(anchors)])

    def _backbone(self, own: Forecast) -> tuple[np.ndarray, list[WhmError]]:
        timeline, panel = self.timeline, self.fitted.panel

        def rows(anchor: int) -> pd.DataFrame:
            """A series' rows up to the end of the horizon, with no value from the anchor on."""
            series = timeline.series[anchor]
            rows = np.arange(timeline.first[series], anchor + timeline.horizon)
            known = dict(zip(panel.covariates, self.covariates(series)[: len(rows)].T, strict=True))
            for name, levels in panel.categories.items():
                known[name] = pd.Series(levels, dtype=object).reindex(known[name]).to_numpy()
            y = np.where(rows < anchor, self.readings[rows], np.nan)
            table = {"unique_id": self._ids[series], "ds": self.times(rows), "y": y}
            return pd.DataFrame(table | known)

        cycles = timeline.cycles[timeline.series[own.anchor], 0]
        return backbone_quantiles(self.fitted.setup.backbone, map(rows, own.anchor), cycles, own)
