"""`AnalogForecaster`: the library's face. Frames go in, and frames come out."""

import copy
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pandas as pd

from whm_core.analogs import storage
from whm_core.analogs.backtest import REFITS, backtest_series
from whm_core.analogs.choices import SHORTEST_PAST
from whm_core.analogs.each import by_name, for_each, for_each_series
from whm_core.analogs.episodes import Dates, Found, episode_finder
from whm_core.analogs.fitting import Setup
from whm_core.analogs.known import Known
from whm_core.analogs.model import Present, SeriesModel, as_it_stood
from whm_core.analogs.reasons import ANALOG_COLUMNS, doubts, explain
from whm_core.analogs.retrievers import RETRIEVERS
from whm_core.analogs.spans import moment, spans
from whm_core.analogs.tables import Level, checked_levels, forecast_columns, stacked
from whm_core.analogs.verdict import Backtest
from whm_core.data.files.options import ReadOptions
from whm_core.data.files.panel import Panel, UserSeries, as_panel
from whm_core.errors import WhmError, check_choice

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Result = TypeVar("Result")


class AnalogForecaster:
    """Forecasts each series from dated episodes of its past. Only `horizon`, in rows, is needed.

    `covariates` names columns that are known ahead. `holidays` is a code such as "US" or "GB-SCT".
    `events` maps names to dates. `lookback` is the length of the past that is matched.

    Each question takes `X_df`, the covariates over the horizon, and `as_of`, a past time.
    """

    def __init__(
        self,
        horizon: int,
        *,
        retriever: str = "scenarios",
        lookback: int | None = None,
        covariates: Iterable[str] = (),
        holidays: str | None = None,
        events: Any = None,
        jobs: int | None = None,
    ) -> None:
        _check_counts(horizon=horizon or 0, jobs=jobs)
        _check_counts(SHORTEST_PAST, lookback=lookback)
        check_choice("retriever", retriever, RETRIEVERS)
        self.horizon, self.retriever, self.lookback, self.jobs = horizon, retriever, lookback, jobs
        self.covariates = ReadOptions.of(covariates=covariates).covariates
        self.skipped: dict[str, str] = {}  # why each series that has no fit was left out
        self.notes: tuple[str, ...] = ()  # what reading the data found
        self._calendar: tuple[str | None, Any] | Known = holidays, events
        self._options: dict[str, Any] = {}
        self._models: dict[str, SeriesModel] = {}
        self._earlier: tuple[Any, Self] | None = None

    def fit(self, df: Any, **options: Any) -> Self:
        """`df` is a frame, a Series, an array or a path. The options are `read_series`'s."""
        panel, setup = self._read(df, options)
        models, failed = self._fit_each(panel.series, setup)
        self._report("fitted", models, panel.skipped | failed)
        self._models, self._earlier, self._options = models, None, options
        self.skipped, self.notes = panel.skipped | failed, panel.notes
        told = getattr(df, "attrs", {}).get("notes", ())  # by read_series
        for note in panel.notes:
            if note not in told:
                warnings.warn(note, stacklevel=2)
        if gaps := {name: model.gaps for name, model in models.items() if model.gaps}:
            warnings.warn(f"Windows over gaps are skipped. {by_name(gaps)}", stacklevel=2)
        return self

    def update(self, new_rows: Any, **options: Any) -> Self:
        """Add later rows. They become episodes and calibrate the intervals; the guide stays."""
        panel = self._read_more(new_rows, self._options_for(new_rows) | options)
        models, failed = for_each({one.name: partial(self._extended, one) for one in panel.series})
        self._report("updated", models, panel.skipped | failed)
        self._models, self._earlier = (
            self._models | {m.series.name: m for m in models.values()},
            None,
        )
        return self

    def as_of(self, time: Any) -> Self:
        """The forecaster as it would have been: fitted afresh on the readings up to this time."""
        time = moment(time, self._times)
        if self._earlier is None or self._earlier[0] != time:
            series = [as_it_stood(one.given, time, self.horizon) for one in self.models.values()]
            models, failed = self._fit_each(series, self._setup)
            self._report(f"fitted as of {time}", models, failed)
            earlier = copy.copy(self)
            earlier._models, earlier._earlier, earlier.skipped = models, None, self.skipped | failed
            self._earlier = time, earlier
        return copy.copy(self._earlier[1])

    @property
    def models(self) -> dict[str, SeriesModel]:
        """Each series with its fit, by name."""
        if not self._models:
            raise WhmError("The forecaster has no data yet. Call fit first.")
        return self._models

    @property
    def choices(self) -> pd.DataFrame:
        """The settings that each series was given, and its windows."""
        return stacked({name: [model.summary] for name, model in self.models.items()})

    def predict(self, level: Level = (80,), *, X_df: Any = None, as_of: Any = None) -> pd.DataFrame:
        """`unique_id`, `ds`, `forecast`, and `lo-80` and `hi-80` for each level."""
        levels, doubted = checked_levels(level), {}
        latest = self._at(as_of)._latest

        def answer(model: SeriesModel, present: Present) -> dict[str, Any]:
            forecast = present.forecasting(present.query, levels / 100)
            if found := doubts(model, present, forecast.novelty[0], latest):
                doubted[model.series.name] = " ".join(found.values())
            return {"ds": present.times} | forecast_columns(forecast, levels, slice(-2))

        table = stacked(self._ask(answer, X_df, as_of))
        if doubted:
            warnings.warn(by_name(doubted), stacklevel=2)
        return table

    def peak_and_total(
        self, level: Level = (80,), *, X_df: Any = None, as_of: Any = None
    ) -> pd.DataFrame:
        """The horizon's highest value and its sum, with intervals of their own."""
        levels = checked_levels(level)

        def answer(model: SeriesModel, present: Present) -> dict[str, Any]:
            forecast = present.forecasting(present.query, levels / 100)
            return {"quantity": ["peak", "total"]} | forecast_columns(
                forecast, levels, slice(-2, None)
            )

        return stacked(self._ask(answer, X_df, as_of))

    def sample_paths(self, *, X_df: Any = None, as_of: Any = None) -> pd.DataFrame:
        """`unique_id`, `path`, `ds` and `y`: one whole course for each window in the pool."""

        def answer(model: SeriesModel, present: Present) -> dict[str, Any]:
            paths = present.forecasting(present.query, np.empty(0)).paths[0]
            path, step = np.indices(paths.shape).reshape(2, -1)
            return {"path": path + 1, "ds": present.times[step], "y": paths.ravel()}

        return stacked(self._ask(answer, X_df, as_of))

    def warnings(self, *, X_df: Any = None, as_of: Any = None) -> pd.DataFrame:
        """`unique_id`, `kind` and `message`: why a forecast is doubtful, or missing."""

        def answer(model: SeriesModel, present: Present) -> dict[str, str]:
            novelty = present.forecasting(present.query, np.empty(0)).novelty[0]
            return doubts(model, present, novelty, latest)

        then = self._at(as_of)
        latest = then._latest
        found, failed = self._answers(models := then.models, answer, X_df)
        rows = [(name, *doubt) for name, some in found.items() for doubt in some.items()]
        left_out = then.skipped | failed
        rows += [
            (name, "left out", f"Left out: {why.rstrip('.')}.") for name, why in left_out.items()
        ]
        rows += [(name, "gaps", f"{m.gaps}.") for name, m in models.items() if m.gaps]
        return pd.DataFrame(rows, columns=["unique_id", "kind", "message"])

    def analogs(self, k: int = 10, **search: Any) -> pd.DataFrame:
        """Each series' k closest episodes, and why. `end` is the matched past's last step.

        `scope="cross"` looks in every series. `include` and `exclude` take dates, months, years and
        spans. `spacing` is the least number of rows between episodes; by default none overlap.
        """
        rows = {
            name: [
                {"rank": rank} | explain(episode, found.model, found.present, self.covariates)
                for rank, episode in enumerate(found.episodes, start=1)
            ]
            for name, found in self.episodes(k, **search).items()
        }
        return stacked(
            {name: pd.DataFrame(some, columns=ANALOG_COLUMNS) for name, some in rows.items()}
        )

    def outcomes(self, k: int = 10, **search: Any) -> pd.DataFrame:
        """What followed each of `analogs()`, step by step: `y`, beside what was `expected`."""
        return stacked(
            {
                name: [
                    row
                    for rank, one in enumerate(found.episodes, start=1)
                    for row in one.rows(rank)
                ]
                for name, found in self.episodes(k, **search).items()
            }
        )

    def episodes(
        self,
        k: int = 10,
        *,
        scope: str = "same",
        include: Any = None,
        exclude: Any = None,
        spacing: int | None = None,
        X_df: Any = None,
        as_of: Any = None,
        only: Iterable[str] | None = None,
    ) -> dict[str, Found]:
        """What `analogs`, `outcomes` and `plot` are made from, for all series or `only` some."""
        _check_counts(k=k or 0, spacing=spacing)
        check_choice("scope", scope, ("same", "cross"))
        dates = Dates(spans(include, self._times), spans(exclude, self._times))
        find = episode_finder(self._at(as_of).models.values(), scope, dates, k, spacing)
        found = self._ask(find, X_df, as_of, only)
        if few := {
            name: str(len(one.episodes)) for name, one in found.items() if len(one.episodes) < k
        }:
            warnings.warn(
                f"There are fewer than {k} separate episodes. {by_name(few)}", stacklevel=3
            )
        return found

    def plot(
        self, unique_id: Any = None, *, level: Level = (80,), k: int = 5, **search: Any
    ) -> "Figure":
        """One series' forecast above its closest episodes. The options are those of `analogs`."""
        from whm_core.analogs.pictures import forecast_and_episodes

        name = next(iter(self.models)) if unique_id is None else str(unique_id)
        found = self.episodes(k, only=[name], **search)[name]
        return forecast_and_episodes(found, checked_levels(level))

    def backtest(
        self,
        df: Any = None,
        *,
        n_windows: int | None = None,
        step_size: int | None = None,
        level: Level = (80,),
        refits: int = REFITS,
        only: Iterable[str] | None = None,
        **options: Any,
    ) -> Backtest:
        """Forecast from earlier times in `df`, or in the fitted data. The model stays as is."""
        _check_counts(n_windows=n_windows, step_size=step_size, refits=refits)
        levels, judged = checked_levels(level), 80.0
        if len(levels) and judged not in levels:
            judged = levels[0]
        if df is None:
            series, skipped = [self.models[name].given for name in self._named(only)], {}
            setup = self._setup
        else:
            panel, setup = self._read(df, self._options_for(df) | options)
            series, skipped = list(panel.series), panel.skipped
            if only is not None:
                every = {one.name: one for one in series}
                series = [every[name] for name in _chosen(only, every, skipped)]
        run = partial(
            backtest_series,
            setup=setup,
            levels=np.union1d(levels, judged),
            n_windows=n_windows,
            step_size=step_size,
            refits=refits,
        )
        found, failed = for_each_series(
            run, series, jobs=self.jobs, label="Backtesting", fits=refits
        )
        self._report("backtested", found, skipped | failed)
        steps, wholes = (stacked({name: one[i] for name, one in found.items()}) for i in (0, 1))
        return Backtest(steps, wholes, judged, skipped | failed)

    def cross_validation(
        self,
        df: Any = None,
        n_windows: int | None = None,
        *,
        level: Level = (80,),
        **options: Any,
    ) -> pd.DataFrame:
        """The backtest's forecasts: `predict`'s columns, with `cutoff` and `y`."""
        steps = self.backtest(df, n_windows=n_windows, level=level, **options).steps
        bounds = [f"{side}-{one:g}" for one in checked_levels(level) for side in ("lo", "hi")]
        return steps[["unique_id", "ds", "cutoff", "y", "forecast", *bounds]]

    def save(self, path: str | Path) -> None:
        """The file holds the series too, since they are the episodes."""
        options = vars(ReadOptions.of(**self._options))
        about: dict[str, Any] = {
            "covariates": self.covariates,
            "skipped": [*self.skipped.items()],
            "notes": self.notes,
        }
        about["options"] = {name: options[name] for name in self._options}
        storage.save(Path(path).expanduser(), about, list(self.models.values()))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        about, models = storage.load(Path(path).expanduser())
        setup = models[0].setup
        loaded = cls(
            setup.horizon,
            retriever=setup.retriever,
            lookback=setup.lookback,
            covariates=about["covariates"],
        )
        loaded._models = {model.series.name: model for model in models}
        loaded._calendar, loaded._options = setup.known, about["options"]
        loaded.skipped, loaded.notes = dict(about["skipped"]), tuple(about["notes"])
        return loaded

    @property
    def _setup(self) -> Setup:
        return next(iter(self.models.values())).setup

    @property
    def _times(self) -> pd.Index:
        return next(iter(self.models.values())).series.times

    @property
    def _latest(self) -> Any:
        return max(model.series.times[-1] for model in self.models.values())

    def _read(self, df: Any, options: dict[str, Any]) -> tuple[Panel, Setup]:
        if "covariates" in options:
            raise WhmError("Name the covariates when making the AnalogForecaster.")
        panel, known = as_panel(df, covariates=self.covariates, **options), self._calendar
        return panel, Setup(
            horizon=int(self.horizon),
            clock=panel.clock,
            known=known if isinstance(known, Known) else Known.of(*known, panel.series[0].times),
            lookback=self.lookback and int(self.lookback),
            retriever=self.retriever,
        )

    def _options_for(self, df: Any) -> dict[str, Any]:
        """`fit`'s options, for data in the form that it was given or in the standard one."""
        if "ds" not in getattr(df, "columns", ()):
            return dict(self._options)
        columns = ("id_col", "time_col", "target_col")
        return {k: v for k, v in self._options.items() if k not in columns or v in df.columns}

    def _read_more(self, df: Any, options: dict[str, Any]) -> Panel:
        return as_panel(df, covariates=self.covariates, clock=self._setup.clock, **options)

    def _extended(self, more: UserSeries) -> SeriesModel:
        unnamed = more.name == "y" and len(self.models) == 1
        model = next(iter(self.models.values())) if unnamed else self.models.get(more.name)
        if model is None:
            raise WhmError("it has no fit. To add a series, call fit again")
        return model.extended(replace(more, name=model.series.name))

    def _fit_each(
        self, series: Sequence[UserSeries], setup: Setup
    ) -> tuple[dict[str, SeriesModel], dict[str, str]]:
        return for_each_series(
            partial(SeriesModel.fitted, setup=setup), series, jobs=self.jobs, label="Fitting"
        )

    def _at(self, as_of: Any) -> Self:
        return self if as_of is None else self.as_of(as_of)

    def _named(self, only: Iterable[str] | None) -> list[str]:
        return list(self.models) if only is None else _chosen(only, self.models, self.skipped)

    def _ask(
        self,
        answer: Callable[[SeriesModel, Present], Result],
        X_df: Any,
        as_of: Any,
        only: Iterable[str] | None = None,
    ) -> dict[str, Result]:
        then = self._at(as_of)
        found, failed = self._answers({n: then.models[n] for n in then._named(only)}, answer, X_df)
        self._report("forecast", found, failed)
        return found

    def _answers(
        self,
        models: dict[str, SeriesModel],
        answer: Callable[[SeriesModel, Present], Result],
        X_df: Any,
    ) -> tuple[dict[str, Result], dict[str, str]]:
        coming = {}
        if X_df is not None:
            if not self.covariates:
                raise WhmError("X_df is for covariates, and the forecaster was given none.")
            options = self._options_for(X_df) | {"target_col": None}
            coming = {one.name: one for one in self._read_more(X_df, options).series}
        shared = coming.get("y") if len(coming) == 1 else None  # with no names, it serves them all

        def ask(name: str, model: SeriesModel) -> Result:
            return answer(model, model.present(coming.get(name, shared)))

        return for_each({name: partial(ask, name, model) for name, model in models.items()})

    @staticmethod
    def _report(done: str, found: dict[str, Any], failed: dict[str, str]) -> None:
        if not found:
            raise WhmError(f"No series can be {done}. {by_name(failed)}")
        if failed:
            warnings.warn(f"{len(failed)} series cannot be {done}. {by_name(failed)}", stacklevel=3)


def _chosen(only: Iterable[str], known: Collection[str], skipped: dict[str, str]) -> list[str]:
    names = [only] if isinstance(only, str) else list(only)
    for name in names:
        if name in skipped:
            raise WhmError(f"This series was left out. {by_name({name: skipped[name]})}")
        check_choice("series", name, known)
    return names


def _check_counts(least: int = 1, /, **counts: Any) -> None:
    for name, count in counts.items():
        whole = isinstance(count, Integral) and not isinstance(count, bool)
        if count is not None and not (whole and count >= least):
            raise WhmError(f"{name} must be a whole number, at least {least}, and not {count!r}.")
