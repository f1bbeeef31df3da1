"""For `all.py`: time one call of the library, on the sales.csv in the current folder."""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import whm_core as whm

SIZES = {"small": (1, 2_000), "large": (100, 17_520)}  # series, and hours in each
CALLS = (
    *("read_series", "fit", "predict", "analogs", "update", "cross_validation", "save", "load"),
    *("diagnose", "evaluate", "leak_audit"),
)


def write_sales(path: Path, size: str) -> None:
    """Counts with a daily peak, a weekly pattern and a wandering level."""
    stores, hours = SIZES[size]
    random, times = np.random.default_rng(2718), pd.date_range("2022", periods=hours, freq="h")
    peak = np.exp(2 * np.cos((times.hour.to_numpy() - random.uniform(8, 20, (stores, 1))) / 3.82))
    week = random.uniform(0.6, 1.4, (stores, 7))[:, times.dayofweek]
    level = np.exp(random.normal(0, 0.004, (stores, hours)).cumsum(axis=1))
    sales = pd.DataFrame(random.poisson(20 * peak * week * level).T, times.rename("ds"))
    long = sales.add_prefix("store_").melt(var_name="unique_id", value_name="y", ignore_index=False)
    long.to_csv(path)


def prepared(call: str, size: str) -> Callable[[], object]:
    """The call, with all that must come before it done."""
    if call in ("evaluate", "leak_audit"):
        return _research_call(call, "synthetic" if size == "small" else "ETTm2")
    if call == "read_series":
        return partial(whm.read_series, "sales.csv")
    sales, model = whm.read_series("sales.csv"), whm.AnalogForecaster(horizon=24)
    if call == "diagnose":
        return partial(whm.diagnose, sales, horizon=24)
    if call in ("fit", "cross_validation"):
        return partial(getattr(model, call), sales)
    latest = sales["ds"] == sales["ds"].max()
    model.fit(sales[~latest])
    if call == "load":
        model.save("model.whm")
    arguments = {"update": [sales[latest]], "save": ["model.whm"], "load": ["model.whm"]}
    return partial(getattr(model, call), *arguments.get(call, []))


def _research_call(call: str, dataset: str) -> Callable[[], object]:
    from whm_core.data.load import load_series
    from whm_core.evaluation.audit import leak_audit
    from whm_core.retrieval.pattern import Pattern
    from whm_core.studies.experiment import evaluate, make_tasks
    from whm_core.studies.methods import paper_methods

    series = load_series(dataset)
    (task,) = make_tasks(series, [24])
    if call == "evaluate":
        return partial(evaluate, [task], paper_methods())
    return partial(leak_audit, Pattern(), series, task.settings)


if __name__ == "__main__":
    work = prepared(*sys.argv[1:])
    started = time.perf_counter()
    work()
    print(f"the call alone: {time.perf_counter() - started:.3f} s")
