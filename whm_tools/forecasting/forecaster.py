"""`AnalogForecaster`: the library's face. Frames go in, and frames come out."""

import copy
import functools
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Self, TypedDict, TypeVar, Unpack

import numpy as np
import pandas as pd

from whm_core.cache import no_cache
from whm_core.errors import WhmError, check_choice, check_counts, option
from whm_core.workers import run_unit
from whm_tools.forecasting import storage
from whm_tools.forecasting.backbone import is_model_name, resolved
from whm_tools.forecasting.backtest import Plan, backtest
from whm_tools.forecasting.calendar import Calendar, moment, spans
from whm_tools.forecasting.doubts import Doubt, doubts, gaps
from whm_tools.forecasting.episodes import Episodes
from whm_tools.forecasting.fitted import Fitted, Present, Setup
from whm_tools.forecasting.memory import PATHS, Forecast, Search
from whm_tools.forecasting.retrievers import checked_retriever
from whm_tools.forecasting.timeline import SHORTEST_PAST
from whm_tools.forecasting.verdict import (
    Backtest,
    Diagnosis,
    Level,
    bounds,
    checked_levels,
    forecast_columns,
    quantile_levels,
)
from whm_tools.reading.cells import text
from whm_tools.reading.options import HELP, ReadOptions, by_name
from whm_tools.reading.read import Panel, as_panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from whm_tools.forecasting.page import Analysis

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_YOURS = {"yours": True}  # what a saved model holds in place of a user's code
_OTHER_COLUMNS = "", "unique_id", "ds", "y", "cutoff", "quantity"


class Options(TypedDict, total=False):
    """What every question takes."""

    X_df: Any  # the covariates over the horizon
    start: Any  # the first time to forecast, for series whose readings end well before it
    as_of: Any  # a past time, after which no reading is used
    scope: Literal["same", "cross"]  # whether episodes come from the series itself, or from any
    include: Any  # dates, months, years and spans that episodes must lie within
    exclude: Any
    retriever: Any  # in place of the forecaster's own
    only: Any  # the series to answer for


def _alone(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """On one thread, so that results repeat, and with a user's data kept out of the cache."""

    @functools.wraps(method)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with no_cache():
            return run_unit(functools.partial(method, *arguments, **options))

    return run


_fit = _alone(Fitted.of)


@dataclass(frozen=True, eq=False)
class _Question:
    present: Present
    queries: np.ndarray
    search: Search
    unplanned: dict[str, str]  # why any series that was asked for has no forecast

    def repeats(self, other: "_Question") -> bool:
        alike = self.present is other.present and self.unplanned == other.unplanned
        retriever = self.search.retriever  # a user's may have changed since, or not be comparable
        alike &= isinstance(retriever, str) and self.search == other.search
        return alike and np.array_equal(self.queries, other.queries)

    @cached_property
    @_alone
    def forecast(self) -> Forecast:
        return self.present.forecast([(self.queries, self.present.timeline.now)], self.search)

    @cached_property
    @_alone
    def doubts(self) -> list[Doubt]:
        return doubts(self.present, self.forecast)

    @_alone
    def episodes(self, k: int, spacing: int | None) -> Episodes:
        check_counts(k=k or 0, spacing=spacing)
        weighed = self.present.weigh([(self.queries, self.present.timeline.now)], self.search)
        return Episodes.of(self.present, weighed, k, spacing)

    def ids(self, times: int) -> Any:
        return self.present.ids(self.present.timeline.series[self.queries].repeat(times))


class AnalogForecaster:
    """Forecasts a file's series from dated episodes of their past. Only `horizon` is needed.

    - `horizon` is in rows. `lookback` is the length of the past that is matched and shown.
    - `covariates` names columns that are known ahead. `holidays` is a code such as "US" or
      "GB-SCT", and `events` maps names to dates.
    - `retriever` weighs the episodes: "relevance", another name, or a rule of your own.
    - `backbone` is a forecaster to fuse them with: "amazon/chronos-2", a statsforecast model, or a
      function from past rows to a forecast.
    - `alias` names the forecast's columns as Nixtla's tools do.
    - `allow_negative` lets a series that was never negative be forecast below zero.

    Every question takes the `Options`, such as `X_df`, `as_of`, `scope` and `exclude`.
    """

    def __init__(
        self,
        horizon: int,
        *,
        retriever: Any = "relevance",
        lookback: int | None = None,
        covariates: Iterable[str] = (),
        holidays: str | None = None,
        events: Any = None,
        backbone: Any = None,
        alias: str | None = None,
        allow_negative: bool = False,
        jobs: int | None = None,
    ) -> None:
        check_counts(horizon=horizon or 0, jobs=jobs)
        check_counts(SHORTEST_PAST, lookback=lookback)
        if not isinstance(alias, str | None) or alias in _OTHER_COLUMNS:
            raise WhmError(f"An alias is text that names no other column, and not {alias!r}.")
        self.horizon, self.lookback, self.jobs = int(horizon), lookback and int(lookback), jobs
        self.retriever, self.backbone = checked_retriever(retriever), resolved(backbone)
        self.alias, self.allow_negative = alias, bool(allow_negative)
        self.covariates = ReadOptions.of(covariates=covariates).covariates
        self.cutoff: Any = None  # the time given to `as_of`, for a forecaster that it made
        self._calendar: tuple[str | None, Any] | Calendar = holidays, events
        self._hold(None)

    def fit(self, df: Any, **options: Any) -> Self:
        """`df` is a frame, a Series, an array or a path. The options are `read_series`'s."""
        panel = self._read(df, **options)
        self._hold(_fit(panel, self._setup(panel)))
        self.cutoff = None
        _tell(df, panel, None)
        return self

    def update(self, new_rows: Any, **options: Any) -> Self:
        """Add later rows, or new series. They become episodes, and nothing is fitted again."""
        before = self._fitted
        self._hold(before.extended(before.panel.updated(new_rows, **options)))
        self.cutoff = None
        _tell(new_rows, self._fitted.panel, before.panel)
        return self

    def as_of(self, time: Any) -> Self:
        """The forecaster as it would have been: fitted afresh on the readings up to this time."""
        return copy.copy(self._at(time))

    @property
    def notes(self) -> tuple[str, ...]:
        """What reading the data found."""
        return self._fitted.panel.notes

    @property
    def skipped(self) -> dict[str, str]:
        """Why each series that could not be read was left out."""
        return self._fitted.panel.skipped

    @property
    def choices(self) -> pd.DataFrame:
        """How each series was read, and the settings that it was given."""
        present, series = self._present(), self._fitted.panel.series
        table = {
            "unique_id": present.ids(np.arange(len(series))),
            "rows": [len(one.values) for one in series],
            "missing": list(_missing(self._fitted.panel).values()),
            "steps": [one.clock.description for one in series],
            "cycles": [tuple(both[both > 1].tolist()) for both in present.timeline.cycles],
            "lookback": self._fitted.traits.lookback,
        }
        if fusion := self._fitted.fusion:
            table["backbone_weight"] = fusion.weight
        return pd.DataFrame(table)

    def history(self) -> pd.DataFrame:
        """`unique_id`, `ds` and `y`, with a row for every step. Gaps are NaN."""
        present = self._present()
        series = present.timeline.series
        rows = np.flatnonzero(np.arange(len(series)) < present.timeline.now[series])
        ids, times = present.ids(series[rows]), present.times(rows)
        return pd.DataFrame({"unique_id": ids, "ds": times, "y": present.readings[rows]})

    def predict(self, level: Level = (80,), **options: Unpack[Options]) -> pd.DataFrame:
        """`unique_id`, `ds`, `forecast`, and `lo-80` and `hi-80` for each level."""
        levels, asked = checked_levels(level), self._ask(options)
        table = {
            "unique_id": asked.ids(self.horizon),
            "ds": asked.present.times(asked.present.timeline.future(asked.queries)),
            **forecast_columns(asked.forecast.at(quantile_levels(levels)), levels),
        }
        kinds: dict[str, dict[str, str]] = {}
        for series, kind, message in asked.doubts:
            kinds.setdefault(kind, {})[asked.present.names[series]] = message
        if kinds:
            warnings.warn("\n".join(by_name(some, 2) for some in kinds.values()), stacklevel=2)
        return self._aliased(pd.DataFrame(table))

    def peak_and_total(self, level: Level = (80,), **options: Unpack[Options]) -> pd.DataFrame:
        """The horizon's highest value and its sum, with intervals of their own."""
        levels, asked = checked_levels(level), self._ask(options)
        table = {"unique_id": asked.ids(2), "quantity": ["peak", "total"] * len(asked.queries)}
        quantiles = asked.forecast.peak_and_total(quantile_levels(levels))
        return self._aliased(pd.DataFrame(table | forecast_columns(quantiles, levels)))

    def sample_paths(self, **options: Unpack[Options]) -> pd.DataFrame:
        """`unique_id`, `path`, `ds` and `y`: whole courses, each with the shape of an episode."""
        asked = self._ask(options)
        rows = asked.present.timeline.future(asked.queries.repeat(PATHS))
        table = {
            "unique_id": asked.ids(PATHS * self.horizon),
            "path": np.tile(np.arange(1, PATHS + 1).repeat(self.horizon), len(asked.queries)),
            "ds": asked.present.times(rows),
            "y": asked.forecast.paths().ravel(),
        }
        return pd.DataFrame(table)

    def warnings(self, **options: Unpack[Options]) -> pd.DataFrame:
        """`unique_id`, `kind` and `message`: why a forecast is doubtful, or missing."""
        asked = self._ask(options, quiet=True)
        present, wanted = asked.present, set(asked.present.timeline.series[asked.queries])
        found = [*asked.doubts, *(gap for gap in gaps(present) if gap[0] in wanted)]
        rows = [(present.names[series], *rest) for series, *rest in found]
        unread = present.fitted.panel.skipped if options.get("only") is None else {}
        for name, why in (asked.unplanned | unread).items():
            rows.append((name, "left out", f"Left out: {why.rstrip('.')}."))
        table = pd.DataFrame(rows, columns=["unique_id", "kind", "message"])
        return table.assign(unique_id=present.fitted.panel.ids(table["unique_id"]))

    def analogs(
        self, k: int = 10, *, spacing: int | None = None, **options: Unpack[Options]
    ) -> pd.DataFrame:
        """Each series' k heaviest episodes, and why. `weight` is each one's share of the forecast.

        `spacing` is the least number of rows between episodes; by default none overlap.
        """
        asked = self._ask(options)
        episodes = asked.episodes(k, spacing)
        counts = np.diff(episodes.query.searchsorted(asked.queries, "right"), prepend=0)
        names = asked.present.names[asked.present.timeline.series[asked.queries]]
        if few := dict(zip(names[counts < k], map(str, counts[counts < k]), strict=True)):
            message = f"There are fewer than {k} separate episodes. {by_name(few)}"
            warnings.warn(message, stacklevel=2)
        return episodes.analogs()

    def outcomes(
        self, k: int = 10, *, spacing: int | None = None, **options: Unpack[Options]
    ) -> pd.DataFrame:
        """What followed each of `analogs()`, step by step: `y`, beside what was `expected`."""
        return self._ask(options).episodes(k, spacing).outcomes()

    def effects(self, level: float = 95, *, as_of: Any = None) -> pd.DataFrame:
        """What each covariate, holiday and event does to each series at its recent level."""
        if len(levels := checked_levels(level)) != 1:
            raise WhmError(f"effects takes one level, and not {level!r}.")
        present = self._at(as_of)._present()
        history, timeline = present.memory.history, present.timeline
        usual = np.nanmean(timeline.past(timeline.now, history.values), axis=1)
        table = history.effects.table(timeline, usual, present.fitted.panel, levels[0])
        table.insert(0, "unique_id", present.ids(table.pop("series").to_numpy()))
        return table.rename(columns=dict(zip(("low", "high"), bounds(levels[0]), strict=True)))

    def plot(
        self,
        unique_id: Any = None,
        *,
        level: Level = (80,),
        k: int = 5,
        spacing: int | None = None,
        **options: Unpack[Options],
    ) -> "Figure":
        """One series' forecast above its heaviest episodes."""
        from whm_tools.forecasting.plots import forecast_and_episodes

        model = copy.copy(self._at(options.pop("as_of", None)))
        model.alias = None
        options["only"] = [model._fitted.panel.series[0].name if unique_id is None else unique_id]
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            forecast = model.predict(level, **options)
        episodes = model._ask(options).episodes(k, spacing)
        name = forecast["unique_id"].iloc[0]
        return forecast_and_episodes(
            name, model.history(), forecast, episodes.analogs(), episodes.outcomes()
        )

    def analysis(self, **options: Any) -> "Analysis":
        """The page that `whm analyze` writes, with its tables."""
        from whm_tools.forecasting.page import Analysis

        return Analysis.of(self, **options)

    def backtest(
        self,
        df: Any = None,
        *,
        n_windows: int | None = None,
        step_size: int | None = None,
        level: Level = (80,),
        refits: int | None = None,
        retrievers: bool = False,
        **options: Any,
    ) -> Backtest:
        """Forecast from earlier times in `df`, or in the fitted data. The model stays as it is.

        `retrievers` ranks them all too. With `df`, options may be those of `read_series`.
        """
        check_counts(n_windows=n_windows, step_size=step_size, refits=refits)
        if df is None:
            panel, setup = self._fitted.panel, self._fitted.setup
        else:
            read = self._held.panel.read if self._held else self._read
            panel = read(df, **_reading(options))
            setup = self._setup(panel)
        for name in ("X_df", "start"):
            if options.get(name) is not None:
                raise WhmError(f"A backtest takes the rows as they were recorded, and no {name}.")
        search = self._search(panel, options)
        if options.get("as_of") is not None:
            panel = panel.before(moment(options["as_of"], panel.series[0].times), self.horizon)
        names = [panel.series[at].name for at in _chosen(panel, options.get("only"))]
        plan = Plan(
            n_windows=n_windows,
            step_size=step_size,
            refits=refits,
            levels=checked_levels(level),
            rank=retrievers,
        )
        found = backtest(panel, setup, search, plan, names, self.jobs)
        found.skipped.update({} if df is None else panel.skipped)
        if found.skipped:
            message = f"{len(found.skipped)} series cannot be backtested. {by_name(found.skipped)}"
            warnings.warn(message, stacklevel=2)
        return found

    def cross_validation(
        self, df: Any = None, n_windows: int | None = None, *, level: Level = (80,), **options: Any
    ) -> pd.DataFrame:
        """The backtest's forecasts: `predict`'s columns, with `cutoff` and `y`."""
        steps = self.backtest(df, n_windows=n_windows, level=level, **options).steps
        ends = [name for one in checked_levels(level) for name in bounds(one)]
        return self._aliased(steps[["unique_id", "ds", "cutoff", "y", "forecast", *ends]])

    @_alone
    def regime(self) -> pd.Series:
        """The first paper's diagnosis of these series, with its `meaning` in words."""
        from whm_tools.forecasting.regime import paper_regime

        values = [one.values for one in self._fitted.panel.series]
        return paper_regime(values, self._fitted.traits.lookback, self.horizon)

    def save(self, path: str | Path) -> None:
        """The file holds the series too, since they are the episodes. It holds no code."""
        fitted = self._fitted
        names = "horizon", "lookback", "alias", "allow_negative", "retriever", "backbone"
        settings = _without_code({name: getattr(self, name) for name in names})
        fit = {"traits": fitted.traits, "model": fitted.model, "fusion": fitted.fusion}
        storage.save(Path(path).expanduser(), settings, fitted.setup.calendar, fitted.panel, **fit)

    @classmethod
    def load(cls, path: str | Path, *, retriever: Any = None, backbone: Any = None) -> Self:
        """A retriever or backbone that was your own code must be given again."""
        settings, calendar, panel, fit = storage.load(Path(path).expanduser())
        settings = _without_code(settings)  # so that no file can name code to run
        if backbone is not None and settings["backbone"] != _YOURS:
            raise WhmError(f"{path} has no backbone of your own. To change it, fit again.")
        for name, given in (("retriever", retriever), ("backbone", backbone)):
            if given is not None:
                settings[name] = given
            elif settings[name] == _YOURS:
                raise WhmError(f"{path} has a {name} of your own. Pass it to load as {name}=.")
        loaded = cls(covariates=panel.covariates, **settings)
        loaded._calendar = calendar
        setup = loaded._setup(panel)
        loaded._hold(Fitted(setup=setup, panel=panel, **fit) if fit else _fit(panel, setup))
        return loaded

    def _hold(self, fitted: Fitted | None) -> None:
        self._held = fitted
        self._earlier: Self | None = None
        self._shown: Present | None = None  # the latest of each, which the next question may repeat
        self._asked: _Question | None = None

    @property
    def _fitted(self) -> Fitted:
        if self._held is None:
            raise WhmError("The forecaster has no data yet. Call fit first.")
        return self._held

    def _read(self, df: Any, **options: Any) -> Panel:
        if "covariates" in options:
            raise WhmError("Name the covariates when you make the AnalogForecaster.")
        return as_panel(df, covariates=self.covariates, **options)

    def _at(self, time: Any) -> Self:
        """Itself, or else the earlier forecaster, which is kept for the next question."""
        if time is None:
            return self
        panel = self._fitted.panel
        time = moment(time, panel.series[0].times)
        if self._earlier is None or self._earlier.cutoff != time:
            earlier = copy.copy(self)
            earlier._hold(_fit(panel.before(time, self.horizon), self._fitted.setup))
            earlier.cutoff, self._earlier = time, earlier
        return self._earlier

    def _setup(self, panel: Panel) -> Setup:
        calendar = self._calendar
        if not isinstance(calendar, Calendar):
            calendar = Calendar.of(*calendar, panel.series[0].times)
        return Setup(
            horizon=self.horizon,
            lookback=self.lookback,
            calendar=calendar,
            backbone=self.backbone,
            allow_negative=self.allow_negative,
        )

    def _search(self, panel: Panel, options: Any) -> Search:
        for name in options:
            check_choice("option", name, Options.__annotations__)
        check_choice("scope", scope := options.get("scope", "cross"), ("same", "cross"))
        retriever, like = options.get("retriever"), panel.series[0].times
        include, exclude = (spans(options.get(name), like) for name in ("include", "exclude"))
        retriever = self.retriever if retriever is None else checked_retriever(retriever)
        return Search(retriever, scope, include, exclude)

    @_alone
    def _present(self, X_df: Any = None, start: Any = None) -> Present:
        fitted, shown = self._fitted, self._shown
        if start is not None:
            start = moment(start, fitted.panel.series[0].times)
        elif X_df is not None and self.covariates:
            start = fitted.panel.start_of(X_df, self.horizon)
        if start is not None:
            fitted = fitted.starting(start, X_df)
        if shown and shown.fitted is fitted and X_df is None and not self.covariates:
            return shown
        ahead = fitted.panel.ahead(self.horizon, X_df)
        if not shown or any(
            new[0][0] != old[0][0] or new[1].tobytes() != old[1].tobytes()
            for new, old in zip(ahead, shown.ahead, strict=True)
        ):
            shown = self._shown = fitted.present(ahead)
        return shown

    def _ask(self, options: Options, quiet: bool = False) -> _Question:
        search = self._search(self._fitted.panel, options)
        model = self._at(options.get("as_of"))
        present = model._present(options.get("X_df"), options.get("start"))
        series = _chosen(present.fitted.panel, options.get("only"))
        unplanned = _unplanned(present, series) if self.covariates else {}
        if len(unplanned) == len(series):
            raise WhmError(f"No series can be forecast. {by_name(unplanned)}")
        if unplanned and not quiet:
            message = f"{len(unplanned)} series cannot be forecast. {by_name(unplanned)}"
            warnings.warn(message, stacklevel=3)
        queries = present.timeline.now[[at for at in series if present.names[at] not in unplanned]]
        asked = _Question(present, queries, search, unplanned)
        if model._asked is None or not asked.repeats(model._asked):
            model._asked = asked
        return model._asked

    def _aliased(self, table: pd.DataFrame) -> pd.DataFrame:
        if self.alias is None:
            return table
        ends = {name: f"{self.alias}-{name}" for name in table if name.startswith(("lo-", "hi-"))}
        return table.rename(columns={"forecast": self.alias} | ends)


def diagnose(df: Any, horizon: int, **options: Any) -> Diagnosis:
    """Whether analogs suit some data. The options are `AnalogForecaster`'s and `read_series`'s."""
    reading = _reading(options)
    model = AnalogForecaster(horizon, **options).fit(df, **reading)
    tested = model.backtest(retrievers=True)
    return Diagnosis(tested, tested.retrievers, model.regime())


def _reading(options: dict[str, Any]) -> dict[str, Any]:
    """Take out those that are for `read_series`."""
    return {name: options.pop(name) for name in HELP.keys() & options.keys() - {"covariates"}}


def _without_code(settings: dict[str, Any]) -> dict[str, Any]:
    retriever, backbone = settings["retriever"], settings.get("backbone")
    return settings | {
        "retriever": retriever if isinstance(retriever, str) else _YOURS,
        "backbone": backbone if backbone is None or is_model_name(backbone) else _YOURS,
    }


def _chosen(panel: Panel, only: Any) -> list[int]:
    if only is None:
        return list(range(len(panel.series)))
    known = {one.name: at for at, one in enumerate(panel.series)}
    names = [text(one) for one in (only if pd.api.types.is_list_like(only) else [only])]
    for name in names:
        if name in panel.skipped and name not in known:
            raise WhmError(f"This series was left out. {by_name({name: panel.skipped[name]})}")
        check_choice("series", name, known)
    if not names:
        raise WhmError("only names no series.")
    return sorted({known[name] for name in names})


def _unplanned(present: Present, series: list[int]) -> dict[str, str]:
    """The series that lack a covariate over the whole horizon, with the reason."""
    panel, found = present.fitted.panel, {}
    words = np.array([name in panel.categories for name in panel.covariates])
    for at in series:
        blank = np.isnan(present.ahead[at][1]).all(axis=0)
        # A word that is new is unknown too, and a column that the series never had is no loss.
        lacking = blank & (~words | blank.all())
        if lacking.any():
            lacking &= ~np.isnan(panel.series[at].covariates).all(axis=0)
        if lacking.any():
            name, start = panel.covariates[lacking.argmax()], present.ahead[at][0][0]
            found[present.names[at]] = (
                f"the covariate {name!r} is needed over the horizon, from {start}. Give it in "
                f"{option('X_df')}, or in further rows with no value"
            )
    return found


def _tell(source: Any, panel: Panel, before: Panel | None) -> None:
    """Warn of what reading found, unless `read_series` or an earlier call has told it."""
    attrs = getattr(source, "attrs", {})
    told = {*attrs.get("notes", ()), *(before.notes if before else ())}
    for note in panel.notes:
        if note not in told:
            warnings.warn(note, stacklevel=3)
    known, had = (before.skipped, _missing(before)) if before else ({}, {})
    if new := {name: why for name, why in panel.skipped.items() if name not in known}:
        warnings.warn(f"{len(new)} series cannot be fitted. {by_name(new)}", stacklevel=3)
    has = _missing(panel)
    if more := {name: f"{has[name]:,} missing" for name in has if has[name] > had.get(name, 0)}:
        warnings.warn(f"Gaps are skipped, and never filled. {by_name(more)}", stacklevel=3)


def _missing(panel: Panel) -> dict[str, int]:
    return {one.name: int(np.isnan(one.values).sum()) for one in panel.series}
