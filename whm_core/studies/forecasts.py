"""The guide as a forecaster in its own right, beside the no-change forecast."""

from collections.abc import Iterable
from functools import partial

import pandas as pd

from whm_core.evaluation import metrics
from whm_core.guidance.guided import Guided
from whm_core.protocol.task import Task
from whm_core.studies.experiment import score_table
from whm_core.workers import run_units


def guide_scores(
    tasks: Iterable[Task], guided: Guided, *, seed: int, jobs: int | None
) -> pd.DataFrame:
    """The error of the "guide" alone, and of the no-change forecast, "zero"."""
    units = [partial(_guide_scores, task, guided, seed) for task in tasks]
    return pd.concat(run_units(units, jobs=jobs, label="Fitting guides"), ignore_index=True)


def _guide_scores(task: Task, guided: Guided, seed: int) -> pd.DataFrame:
    truth = task.queries.future
    forecasts = {"guide": guided.forecaster(task.history, seed)(task.ask()), "zero": 0 * truth}
    return pd.concat(
        score_table(task, name, seed, {"forecast_mse": metrics.forecast_mse(said[:, None], truth)})
        for name, said in forecasts.items()
    )
