"""Whether analogs suit some data: skill over naive forecasts, retrievers ranked, and the regime."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from whm_core.errors import WhmError
from whm_core.evaluation.metrics import pinball
from whm_tools.forecasting.backtest import backtest_series
from whm_tools.forecasting.each import attempt, cost_of_fitting, share_out, sorted_out
from whm_tools.forecasting.fitting import Setup, readings
from whm_tools.forecasting.forecaster import AnalogForecaster
from whm_tools.forecasting.model import SeriesModel
from whm_tools.forecasting.retrievers import RETRIEVERS
from whm_tools.forecasting.tables import bounds
from whm_tools.forecasting.verdict import NAIVE, Backtest
from whm_tools.reading.findings import by_name
from whm_tools.reading.options import HELP
from whm_tools.reading.panel import UserSeries

BACKTESTED, _RANKED_ON, _REGIME_FROM = 24, 4, 8  # series, at most
_FITS_TO_RANK = 8  # what ranking on one series costs: five fits and a reranker
_LEVELS = np.array([20.0, 40, 60, 80])
_LOWS, _HIGHS = zip(*map(bounds, _LEVELS), strict=True)
_DECILES = [*reversed(_LOWS), "forecast", *_HIGHS]
_MEANINGS = {
    "unresolved": "neither kind of evidence was found",
    "candidate-global": "some episodes are better guides than others, whatever the query",
    "query-specific": "which episodes are good guides depends on the query",
    "mixed": "some episodes are better guides in general, and it also depends on the query",
}


@dataclass(frozen=True, repr=False)
class Diagnosis:
    backtest: Backtest
    retrievers: pd.DataFrame
    regime: pd.Series

    @property
    def skill(self) -> pd.DataFrame:
        return self.backtest.skill

    def __repr__(self) -> str:
        verdicts = self.skill["unique_id"] + ": " + self.skill["verdict"]
        ranked = self.retrievers.to_string(index=False, float_format="{:.3g}".format)
        return "\n\n".join([*verdicts, ranked, self.regime["meaning"]])


def diagnose(df: Any, horizon: int, **options: Any) -> Diagnosis:
    """The options are those of `AnalogForecaster` and of `read_series`."""
    reading = {name: options.pop(name) for name in HELP.keys() & options.keys() - {"covariates"}}
    model = AnalogForecaster(horizon, **options).fit(df, **reading)
    backtest = model.backtest(only=evenly(list(model.models), BACKTESTED))
    tested = [model.models[name] for name in backtest.skill["unique_id"]]
    return Diagnosis(
        backtest, rank_retrievers(tested, model.jobs), paper_regime(tested, model.jobs)
    )


def evenly(items: Sequence[Any], most: int) -> list[Any]:
    return [items[i] for i in np.linspace(0, len(items) - 1, min(most, len(items))).astype(int)]


def rank_retrievers(models: Sequence[SeriesModel], jobs: int | None) -> pd.DataFrame:
    """Each retriever's backtest after a single fit, best first by pinball loss.

    Losses are shares of the best naive forecast's mean absolute error, averaged over the series.
    """
    rows, models = [], evenly(models, _RANKED_ON)
    work = {
        (name, one.series.name): partial(attempt, partial(_scores, one.given, one.setup, name))
        for name in reversed(RETRIEVERS)  # the slowest first
        for one in models
    }
    cost = _FITS_TO_RANK * cost_of_fitting(one.series for one in models)
    outcomes = dict(zip(work, share_out([*work.values()], cost, jobs, "Ranking"), strict=True))
    for name in RETRIEVERS:
        found, failed = sorted_out({key[1]: one for key, one in outcomes.items() if key[0] == name})
        # A mean over fewer series could not be set beside the others.
        scores = {"note": by_name(failed)} if failed else pd.DataFrame(found).mean(axis=1).to_dict()
        rows.append({"retriever": name, "note": ""} | scores)
    table = pd.DataFrame(rows, columns=["retriever", "pinball", "error", "coverage_80", "note"])
    return table.sort_values("pinball", kind="stable", ignore_index=True)


def _scores(series: UserSeries, setup: Setup, retriever: str) -> dict[str, float]:
    setup = replace(setup, retriever=retriever)
    steps, _ = backtest_series(series, setup, _LEVELS, refits=1)
    y = steps["y"]
    naive = min((steps[name] - y).abs().mean() for name in NAIVE) or np.nan
    return {
        "pinball": pinball(steps[_DECILES].to_numpy().T[None], y.to_numpy()[None])[0] / naive,
        "error": (steps["forecast"] - y).abs().mean() / naive,
        "coverage_80": 100 * y.between(steps["lo-80"], steps["hi-80"]).mean(),
    }


def paper_regime(models: Sequence[SeriesModel], jobs: int | None) -> pd.Series:
    """The paper's diagnosis of some series together, with its `meaning` in words."""
    from whm_tools.forecasting.paper import regime  # it loads torch

    models = evenly(models, _REGIME_FROM)
    lookback = max(one.fit.choices.lookback for one in models)
    try:
        values = [readings(one.series) for one in models]
        found = regime(values, lookback, models[0].setup.horizon, jobs)
    except WhmError as error:
        meaning = f"The paper's regime was not diagnosed: {str(error).rstrip('.')}."
        return pd.Series({"regime": "not diagnosed", "meaning": meaning})
    found["meaning"] = (
        f"The paper's regime is {found['regime']}: {_MEANINGS[found['regime'].partition('?')[0]]}. "
        "It describes the paper's way of ranking episodes, and not how well the series can be "
        "forecast: even a random walk has one, usually candidate-global."
    )
    return found
