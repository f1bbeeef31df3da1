"""All the series of a forecaster, each with its fit."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import pandas as pd

from whm_core.errors import WhmError, check_choice
from whm_tools.forecasting.each import for_each, for_each_series
from whm_tools.forecasting.fitting import Setup
from whm_tools.forecasting.model import Present, SeriesModel
from whm_tools.reading.findings import by_name
from whm_tools.reading.panel import Panel, UserSeries

Result = TypeVar("Result")
Answer = Callable[[SeriesModel, Present], Result]
_UNNAMED = "y"  # what the reader calls a series that has no name


@dataclass(frozen=True)
class Fleet:
    models: dict[str, SeriesModel]
    skipped: dict[str, str]  # why each series that has no fit was left out

    @classmethod
    def fitted(
        cls, series: Sequence[UserSeries], setup: Setup, skipped: dict[str, str], jobs: int | None
    ) -> Self:
        fit = partial(SeriesModel.fitted, setup=setup)
        models, failed = for_each_series(fit, series, jobs=jobs, label="Fitting")
        return cls(models, skipped | failed)

    @property
    def setup(self) -> Setup:
        return self._first.setup

    @property
    def times(self) -> pd.Index:
        """One series' times, which show what kind they all are."""
        return self._first.series.times

    @property
    def latest(self) -> Any:
        return max(model.series.times[-1] for model in self.models.values())

    @property
    def _first(self) -> SeriesModel:
        return next(iter(self.models.values()))

    def only(self, names: Iterable[str] | None) -> Self:
        kept = chosen(names, self.models, self.skipped)
        return replace(self, models={name: self.models[name] for name in kept})

    def extended(self, panel: Panel) -> tuple[dict[str, SeriesModel], dict[str, str]]:
        """The models that these rows continue, and why any series' rows do not."""

        def extend(more: UserSeries) -> SeriesModel:
            lone = more.name == _UNNAMED and len(self.models) == 1
            if (model := self._first if lone else self.models.get(more.name)) is None:
                raise WhmError("it has no fit. To add a series, call fit again")
            return model.extended(replace(more, name=model.series.name), counted=panel.counted)

        models, failed = for_each({one.name: partial(extend, one) for one in panel.series})
        return {model.series.name: model for model in models.values()}, panel.skipped | failed

    def answers(
        self, answer: Answer[Result], ahead: Panel | None
    ) -> tuple[dict[str, Result], dict[str, str]]:
        """`ahead` holds the covariates over the horizon. With no names, it serves every series."""
        coming = {one.name: one for one in ahead.series} if ahead else {}
        shared = coming.get(_UNNAMED) if len(coming) == 1 else None

        def ask(name: str, model: SeriesModel) -> Result:
            if ahead and name in ahead.skipped and name not in coming:
                raise WhmError(ahead.skipped[name])
            return answer(model, model.present(coming.get(name, shared)))

        return for_each({name: partial(ask, name, model) for name, model in self.models.items()})


def chosen(
    only: Iterable[str] | None, known: Collection[str], skipped: dict[str, str]
) -> list[str]:
    names = [only] if isinstance(only, str) else list(known if only is None else only)
    for name in names:
        if name in skipped and name not in known:
            raise WhmError(f"This series was left out. {by_name({name: skipped[name]})}")
        check_choice("series", name, known)
    return names
