"""The forecaster on public forecasting tasks, scored by `fev`, beside published models.

    make scoreboard TASKS=tasks.yaml

The file is in `fev.Benchmark`'s format. A `published.csv` beside it, with the columns task, model
and value, adds other models' figures. Losses are given as shares of Seasonal Naive's. Everything
runs on one thread. The forecaster is fitted afresh when the history has grown by a quarter, and is
otherwise updated.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import NormalDist
from typing import Any

import datasets
import fev
import numpy as np
import pandas as pd
import yaml

import whm_core as whm
from whm_core.files import written_whole
from whm_core.guidance.chronos import load_chronos
from whm_core.threads import one_thread
from whm_tools.forecasting.backbone import CONTEXT

CHRONOS = "amazon/chronos-2"
GROWTH = 1.25
LEADERS = "Chronos-2", "tirex"  # a task's leader is the first of these that was published for it
# The two benchmarks spell the same models differently.
PUBLISHED = {
    "Chronos-2": "Chronos-2",
    "TiRex": "TiRex",
    "tirex": "TiRex",
    "TimesFM-2.5": "TimesFM-2.5",
    "Chronos-Bolt": "Chronos-Bolt",
    "chronos_bolt_base": "Chronos-Bolt",
    "AutoARIMA": "AutoARIMA",
    "auto_arima": "AutoARIMA",
    "AutoETS": "AutoETS",
    "auto_ets": "AutoETS",
}


@dataclass
class Window:
    """One of a task's forecasts, as long frames with a series for each item and target."""

    past: pd.DataFrame
    future: pd.DataFrame
    covariates: list[str]


@dataclass
class Entry:
    """One model's forecasts on one task, as (series, steps, levels) for each window."""

    quantiles: list[np.ndarray] = field(default_factory=list)
    seconds: float = 0

    @contextmanager
    def timed(self) -> Iterator[None]:
        started = time.process_time()
        yield
        self.seconds += time.process_time() - started


def windows_of(task: fev.Task) -> list[Window]:
    found = []
    for window in task.iter_windows(num_proc=1):
        past, future, _ = fev.convert_input_data(window, "pandas", as_univariate=True)
        names = {task.id_column: "unique_id", task.timestamp_column: "ds", "target": "y"}
        known = list(task.known_dynamic_columns)
        past, future = (frame.rename(columns=names) for frame in (past, future))
        found.append(Window(past[["unique_id", "ds", "y", *known]], future, known))
    return found


def analogs(task: fev.Task, windows: list[Window], backbone: str | None = None) -> dict[str, Entry]:
    """Through public calls alone. With no backbone, the same fits also give equal weights."""
    name = "Analogs + Chronos-2" if backbone else "Analogs"
    entries = {name: Entry()} | ({} if backbone else {"Analogs, equal weights": Entry()})
    levels = [round(abs(200 * level - 100), 6) for level in task.quantile_levels]
    columns = [
        f"{'lo' if level < 0.5 else 'hi'}-{width:g}" if width else "forecast"
        for level, width in zip(task.quantile_levels, levels, strict=True)
    ]
    model = whm.AnalogForecaster(task.horizon, covariates=windows[0].covariates, backbone=backbone)
    fitted_on, ends = 0, pd.Series()
    for window in windows:
        past, future = window.past, window.future
        # A task may leave a covariate blank for a whole horizon, which `predict` would refuse.
        plans = pd.concat([past, future]).groupby("unique_id")[window.covariates].ffill()
        plans = future.assign(**plans.iloc[len(past) :]) if window.covariates else None
        options = {"X_df": plans, "start": future["ds"].min()}
        with entries[name].timed():
            if len(past) >= GROWTH * fitted_on:
                model.fit(past)
                fitted_on = len(past)
            elif (new := past[~(past["ds"] <= past["unique_id"].map(ends))])["y"].notna().any():
                model.update(new)
        ends = past.groupby("unique_id")["ds"].max()
        for entry, retriever in zip(entries.values(), ("relevance", "equal"), strict=False):
            with entry.timed():
                said = model.predict({*levels} - {0}, retriever=retriever, **options)
            said = future[["unique_id", "ds"]].merge(said, how="left")
            if said["forecast"].isna().any():
                raise SystemExit(
                    f"{task.task_name}: a forecast was refused, or has the wrong dates."
                )
            entry.quantiles.append(said[columns].to_numpy().reshape(-1, task.horizon, len(columns)))
    if not backbone:
        entries["Analogs, equal weights"].seconds = np.nan  # it had no fit of its own
    return entries


def chronos(task: fev.Task, windows: list[Window]) -> dict[str, Entry]:
    """Each series alone, with its known covariates."""
    pipeline, entry = load_chronos(CHRONOS), Entry()
    for window in windows:
        frames = window.past, window.future
        pairs = zip(*(frame.groupby("unique_id", sort=False) for frame in frames), strict=True)
        inputs = [
            {
                "target": past["y"].to_numpy()[-CONTEXT:],
                "past_covariates": {n: past[n].to_numpy()[-CONTEXT:] for n in window.covariates},
                "future_covariates": {n: future[n].to_numpy() for n in window.covariates},
            }
            for (_, past), (_, future) in pairs
        ]
        with entry.timed():
            said = pipeline.predict_quantiles(
                inputs, task.horizon, task.quantile_levels, batch_size=32
            )[0]
        entry.quantiles.append(np.concatenate(said))
    return {"Chronos-2": entry}


def seasonal_naive(task: fev.Task, windows: list[Window]) -> Entry:
    """As statsforecast's, after gaps are filled forwards: the last season, with normal errors."""
    entry, season, steps = Entry(), task.seasonality, np.arange(task.horizon)
    scores = np.array([NormalDist().inv_cdf(level) for level in task.quantile_levels])
    for window in windows:
        quantiles = []
        for _, readings in window.past.groupby("unique_id", sort=False)["y"]:
            y = readings.ffill().bfill().fillna(0).to_numpy()
            lag = season if len(y) > season else 1
            spread = np.sqrt(np.mean((y[lag:] - y[:-lag]) ** 2) * (steps // lag + 1))
            quantiles.append(y[-lag:][steps % lag, None] + np.nan_to_num(spread)[:, None] * scores)
        entry.quantiles.append(np.array(quantiles))
    return entry


def score(task: fev.Task, entry: Entry) -> tuple[float, float]:
    """fev's loss, and how often the 10% to 90% interval held."""
    predictions, held, levels = [], [], task.quantile_levels
    for window, quantiles in zip(task.iter_windows(num_proc=1), entry.quantiles, strict=True):
        by_target = quantiles.reshape(-1, len(task.target_columns), *quantiles.shape[1:])
        truth, tables = window.get_ground_truth(), {}
        for name, own in zip(task.target_columns, by_target.swapaxes(0, 1), strict=True):
            columns = {str(level): own[..., at] for at, level in enumerate(levels)}
            tables[name] = datasets.Dataset.from_dict(columns | {"predictions": columns["0.5"]})
            y = np.array(truth[name], float)
            held.append(((columns["0.1"] <= y) & (y <= columns["0.9"]))[~np.isnan(y)])
        predictions.append(datasets.DatasetDict(tables))
    return task.evaluation_summary(predictions, "")["test_error"], 100 * np.concatenate(held).mean()


MODELS: dict[str, Callable[[fev.Task, list[Window]], dict[str, Entry]]] = {
    "analogs": analogs,
    "chronos": chronos,
    "fused": lambda task, windows: analogs(task, windows, CHRONOS),
}


def rows_of(task: fev.Task, models: list[str], published: pd.DataFrame) -> list[dict[str, Any]]:
    theirs = published[published["task"] == task.task_name].set_index("model")["value"]
    windows = windows_of(task)
    naive = theirs.get("Seasonal Naive", theirs.get("seasonal_naive"))
    naive = naive or score(task, seasonal_naive(task, windows))[0]
    rows = []
    for model in models:
        for name, entry in MODELS[model](task, windows).items():
            loss, coverage = score(task, entry)
            rows.append(
                {
                    "model": name,
                    "source": "here",
                    "relative_loss": loss / naive,
                    "coverage_80": coverage,
                    "cpu_seconds": entry.seconds,
                }
            )
    shown = dict.fromkeys([name for name in LEADERS if name in theirs][:1], "Leader")
    for name, label in [*shown.items(), *PUBLISHED.items()]:
        if name in theirs:
            rows.append(
                {"model": label, "source": "published", "relative_loss": theirs[name] / naive}
            )
    return [{"task": task.task_name} | row for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--only", nargs="+", metavar="TASK")
    parser.add_argument("--output", type=Path, default=Path("outputs/scoreboard/scores.csv"))
    asked = parser.parse_args()
    if not asked.tasks.is_file():
        parser.error(f"There is no task file at {asked.tasks}. Name one with TASKS=.")
    output, folder = asked.output.resolve(), asked.tasks.resolve().parent
    output.parent.mkdir(parents=True, exist_ok=True)
    tasks = yaml.safe_load(asked.tasks.read_text())["tasks"]
    os.chdir(folder)  # where the tasks' paths begin
    published = pd.DataFrame(columns=["task", "model", "value"])
    published = pd.read_csv("published.csv") if Path("published.csv").exists() else published
    datasets.disable_progress_bars()
    warnings.simplefilter("ignore")
    table = pd.read_csv(output) if output.exists() else pd.DataFrame()
    for task in fev.Benchmark.from_list(tasks).tasks:
        if not asked.only or task.task_name in asked.only:
            with one_thread():
                rows = pd.DataFrame(rows_of(task, asked.models, published))
            print(
                rows[rows["source"] == "here"].round(3).to_string(header=False, index=False),
                flush=True,
            )
            table = pd.concat([table, rows]).drop_duplicates(
                ["task", "model", "source"], keep="last"
            )
            with written_whole(output) as draft:
                table.to_csv(draft, index=False, float_format="%.5g")
    summary = table.groupby(["source", "model"]).agg(
        tasks=("task", "size"),
        relative_loss=("relative_loss", lambda losses: np.exp(np.log(losses).mean())),
        coverage_80=("coverage_80", "mean"),
        cpu_seconds=("cpu_seconds", lambda seconds: seconds.sum(min_count=1)),
    )
    print(summary.round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
