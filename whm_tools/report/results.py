"""Reading a folder of runs, and keeping apart those that must not be mixed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whm_core.data.catalog import DATASETS
from whm_core.evaluation.summary import KEYS
from whm_tools.batch import folders
from whm_tools.studies.published import read_table

_COLUMNS = {
    "metrics": [*KEYS, "metric", "value"],
    "comparisons": [
        *("dataset", "horizon", "baseline", "method", "metric", "scheme", "block", "n"),
        *("estimate", "low", "high", "p_value", "gain_percent", "gain_low", "gain_high"),
    ],
}
_IDENTITY = {"metrics": _COLUMNS["metrics"][:5], "comparisons": _COLUMNS["comparisons"][:6]}


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    record: dict[str, Any]

    @property
    def notebook(self) -> str:
        return self.record["parameters"]["notebook"]

    @property
    def seeds(self) -> int:
        return len(self.record["parameters"].get("seeds", ()))

    @property
    def standing(self) -> str:
        """Only a run of "paper" standing may be judged against the paper."""
        if (origin := self.record["data"]["origin"]) not in ("published", "snapshot"):
            return f"{origin} data"
        return "paper" if (self.record["shipped_as"] or "").startswith("paper/") else "reduced"

    def table(self, name: str) -> pd.DataFrame:
        path = self.folder / f"{name}.csv"
        return read_table(path) if path.exists() else _stack(name, [])


@dataclass(frozen=True)
class Results:
    runs: list[StoredRun]
    failures: dict[str, dict[str, Any]]  # by the name of the run that was attempted

    @classmethod
    def read(cls, folder: Path) -> "Results":
        """A run whose latest attempt failed is left out, since it may be out of date."""
        records = {path: folders.read_record(path) for path in folders.run_folders(folder)}
        failures = {p.stem: record for p, record in records.items() if record["status"] == "failed"}
        runs = [
            StoredRun(path, record)
            for path, record in records.items()
            if record["status"] == "finished" and path.name not in failures
        ]
        return cls(
            sorted(runs, key=lambda run: (run.notebook, _place(run.record["data"]["name"]))),
            failures,
        )

    def judged(self, name: str) -> pd.DataFrame:
        """The "metrics" or "comparisons" from the paper's settings on the published data.

        Where runs overlap, the one with the most seeds speaks.
        """
        runs = sorted(self.runs, key=lambda run: -run.seeds)
        tables = [run.table(name) for run in runs if run.standing == "paper"]
        return _stack(name, tables).drop_duplicates(_IDENTITY[name])

    def shown(self, name: str, *notebooks: str) -> pd.DataFrame:
        """The "metrics" or "comparisons" of all runs, or of some notebooks' runs.

        Runs on one data set share its rows only if they agree wherever they overlap. One that does
        not, or that is a cheaper stand-in for a published result, is shown under its own name.
        """
        tables, shared = [], _stack("metrics", [])
        for run in sorted(self.runs, key=lambda run: (run.standing != "paper", -run.seeds)):
            metrics = run.table("metrics")
            table = metrics if name == "metrics" else run.table(name)
            overlap = metrics.merge(shared, on=_IDENTITY["metrics"])
            overlap = overlap[overlap["metric"].isin(["analog_mse", "mse"])]
            agrees = np.allclose(overlap["value_x"], overlap["value_y"], rtol=1e-6)
            if agrees and run.standing not in ("reduced", "unverified data"):
                shared = _stack("metrics", [shared, metrics])
            else:
                table = table.assign(dataset=table["dataset"] + f" ({run.folder.name})")
            if not notebooks or run.notebook in notebooks:
                tables.append(table)
        table = _stack(name, tables).drop_duplicates(_IDENTITY[name])
        return table.sort_values("dataset", key=lambda names: names.map(_place), kind="stable")


def _place(dataset: str) -> tuple[int, str]:
    return DATASETS.index(dataset) if dataset in DATASETS else len(DATASETS), dataset


def _stack(name: str, tables: list[pd.DataFrame]) -> pd.DataFrame:
    if filled := [table for table in tables if len(table)]:
        return pd.concat(filled, ignore_index=True)
    kinds = {column: str if column in _IDENTITY[name] else float for column in _COLUMNS[name]}
    return pd.DataFrame({column: pd.Series(dtype=kind) for column, kind in kinds.items()})
