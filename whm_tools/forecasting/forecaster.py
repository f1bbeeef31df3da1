"""`AnalogForecaster`: the library's face. Frames go in, and frames come out."""

import copy
import warnings
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from whm_core.errors import WhmError, check_choice, check_counts
from whm_tools.forecasting import storage
from whm_tools.forecasting.backtest import REFITS, backtest_each
from whm_tools.forecasting.choices import SHORTEST_PAST
from whm_tools.forecasting.doubts import doubts
from whm_tools.forecasting.each import report
from whm_tools.forecasting.episodes import OUTCOME_COLUMNS, Dates, Found, episode_finder
from whm_tools.forecasting.fitting import Setup
from whm_tools.forecasting.fleet import Answer, Fleet, Result, chosen
from whm_tools.forecasting.known import Known
from whm_tools.forecasting.model import Present, SeriesModel, as_it_stood
from whm_tools.forecasting.reader import Reader
from whm_tools.forecasting.reasons import ANALOG_COLUMNS, explain
from whm_tools.forecasting.retrievers import RETRIEVERS
from whm_tools.forecasting.spans import moment, spans
from whm_tools.forecasting.tables import Level, bounds, checked_levels, forecast_columns, stacked
from whm_tools.forecasting.verdict import Backtest
from whm_tools.reading.findings import by_name
from whm_tools.reading.options import ReadOptions
from whm_tools.reading.panel import Panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
        check_counts(horizon=horizon or 0, jobs=jobs)
        check_counts(SHORTEST_PAST, lookback=lookback)
        check_choice("retriever", retriever, RETRIEVERS)
        self.horizon, self.retriever, self.lookback, self.jobs = horizon, retriever, lookback, jobs
        self.covariates = ReadOptions.of(covariates=covariates).covariates
        self.notes: tuple[str, ...] = ()  # what reading the data found
        self._calendar: tuple[str | None, Any] | Known = holidays, events
        self._reader, self._fitted = Reader(self.covariates), Fleet({}, {})
        self._earlier: tuple[Any, Self] | None = None

    def fit(self, df: Any, **options: Any) -> Self:
        """`df` is a frame, a Series, an array or a path. The options are `read_series`'s."""
        panel = (reader := Reader(self.covariates)).read(df, options)
        fleet = Fleet.fitted(panel.series, self._setup_for(panel), panel.skipped, self.jobs)
        report("fitted", fleet.models, fleet.skipped)
        self._reader, self._fitted, self._earlier = reader.taught(options, panel), fleet, None
        self.notes = ()
        self._tell(df, panel, fleet.models.values())
        return self

    def update(self, new_rows: Any, **options: Any) -> Self:
        """Add later rows. They become episodes and calibrate the intervals; the guide stays."""
        before = self._fleet
        panel = self._reader.read(new_rows, options, before.setup.clock)
        models, failed = before.extended(panel)
        report("updated", models, failed)
        self._fitted, self._earlier = replace(before, models=before.models | models), None
        gappier = (m for name, m in models.items() if m.missing > before.models[name].missing)
        self._tell(new_rows, panel, gappier)
        return self

    def as_of(self, time: Any) -> Self:
        """The forecaster as it would have been: fitted afresh on the readings up to this time."""
        time = moment(time, self._fleet.times)
        if self._earlier is None or self._earlier[0] != time:
            series = [as_it_stood(one.given, time, self.horizon) for one in self.models.values()]
            then = Fleet.fitted(series, self._fleet.setup, {}, self.jobs)
            report(f"fitted as of {time}", then.models, then.skipped)
            earlier = copy.copy(self)
            earlier._fitted = replace(then, skipped=self.skipped | then.skipped)
            earlier._earlier = None
            self._earlier = time, earlier
        return copy.copy(self._earlier[1])

    @property
    def models(self) -> dict[str, SeriesModel]:
        """Each series with its fit, by name."""
        return self._fleet.models

    @property
    def skipped(self) -> dict[str, str]:
        """Why each series that has no fit was left out."""
        return self._fitted.skipped

    @property
    def choices(self) -> pd.DataFrame:
        """The settings that each series was given, and its windows."""
        return stacked({name: [model.summary] for name, model in self.models.items()})

    def predict(self, level: Level = (80,), *, X_df: Any = None, as_of: Any = None) -> pd.DataFrame:
        """`unique_id`, `ds`, `forecast`, and `lo-80` and `hi-80` for each level."""
        levels, doubted = checked_levels(level), {}
        latest = self._at(as_of).latest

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
        latest = then.latest
        found, failed = then.answers(answer, self._ahead(X_df))
        rows = [(name, *doubt) for name, some in found.items() for doubt in some.items()]
        left_out = then.skipped | failed
        rows += [
            (name, "left out", f"Left out: {why.rstrip('.')}.") for name, why in left_out.items()
        ]
        rows += [(name, "gaps", f"{m.gaps}.") for name, m in then.models.items() if m.gaps]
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
        return stacked(rows, ANALOG_COLUMNS)

    def outcomes(self, k: int = 10, **search: Any) -> pd.DataFrame:
        """What followed each of `analogs()`, step by step: `y`, beside what was `expected`."""
        rows = {
            name: [row for rank, one in enumerate(found.episodes, 1) for row in one.rows(rank)]
            for name, found in self.episodes(k, **search).items()
        }
        return stacked(rows, OUTCOME_COLUMNS)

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
        check_counts(k=k or 0, spacing=spacing)
        check_choice("scope", scope, ("same", "cross"))
        dates = Dates(spans(include, self._fleet.times), spans(exclude, self._fleet.times))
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
        from whm_tools.forecasting.pictures import forecast_and_episodes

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
        as_of: Any = None,
        **options: Any,
    ) -> Backtest:
        """Forecast from earlier times in `df`, or in the fitted data. The model stays as is."""
        check_counts(n_windows=n_windows, step_size=step_size, refits=refits)
        if df is not None:
            panel = self._reader.read(df, options)
            series, setup, skipped = panel.series, self._setup_for(panel), panel.skipped
        elif options:
            raise WhmError(f"backtest has no option {next(iter(options))!r}, or none without df.")
        else:
            series = tuple(model.given for model in self.models.values())
            setup, skipped = self._fleet.setup, self.skipped
        every = {one.name: one for one in series}
        wanted = [every[name] for name in chosen(only, every, skipped)]
        if as_of is not None:
            time = moment(as_of, series[0].times)
            wanted = [as_it_stood(one, time, self.horizon) for one in wanted]
        plan = {"n_windows": n_windows, "step_size": step_size}
        left_out = {} if df is None else skipped
        return backtest_each(
            wanted, setup, checked_levels(level), left_out, refits=refits, jobs=self.jobs, **plan
        )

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
        ends = [name for one in checked_levels(level) for name in bounds(one)]
        return steps[["unique_id", "ds", "cutoff", "y", "forecast", *ends]]

    def save(self, path: str | Path) -> None:
        """The file holds the series too, since they are the episodes."""
        about = asdict(self._reader) | {"skipped": [*self.skipped.items()], "notes": self.notes}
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
        loaded._fitted = Fleet(
            {model.series.name: model for model in models}, dict(about["skipped"])
        )
        loaded._calendar, loaded._reader = setup.known, Reader.from_stored(about)
        loaded.notes = tuple(about["notes"])
        return loaded

    @property
    def _fleet(self) -> Fleet:
        if not self._fitted.models:
            raise WhmError("The forecaster has no data yet. Call fit first.")
        return self._fitted

    def _at(self, as_of: Any) -> Fleet:
        return (self if as_of is None else self.as_of(as_of))._fleet

    def _setup_for(self, panel: Panel) -> Setup:
        known = self._calendar
        return Setup(
            horizon=int(self.horizon),
            clock=panel.clock,
            known=known if isinstance(known, Known) else Known.of(*known, panel.series[0].times),
            lookback=self.lookback and int(self.lookback),
            retriever=self.retriever,
        )

    def _tell(self, df: Any, panel: Panel, models: Iterable[SeriesModel]) -> None:
        """Keep the reader's notes, and warn of those that are news, and of gaps."""
        told = {*self.notes, *getattr(df, "attrs", {}).get("notes", ())}  # by read_series
        self.notes = tuple(dict.fromkeys([*self.notes, *panel.notes]))
        for note in panel.notes:
            if note not in told:
                warnings.warn(note, stacklevel=3)
        if gaps := {model.series.name: model.gaps for model in models if model.missing}:
            warnings.warn(f"Windows over gaps are skipped. {by_name(gaps)}", stacklevel=3)

    def _ahead(self, X_df: Any) -> Panel | None:
        if X_df is None:
            return None
        if not self.covariates:
            raise WhmError("X_df is for covariates, and the forecaster was given none.")
        return self._reader.read(X_df, {"target_col": None}, self._fleet.setup.clock)

    def _ask(
        self, answer: Answer[Result], X_df: Any, as_of: Any, only: Iterable[str] | None = None
    ) -> dict[str, Result]:
        found, failed = self._at(as_of).only(only).answers(answer, self._ahead(X_df))
        report("forecast", found, failed)
        return found
