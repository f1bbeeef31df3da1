"""A folder of runs: reading it, keeping apart what must not be mixed, and what it lacks."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from whm_core.data.catalog import DATASETS
from whm_core.evaluation.comparisons import with_seeds_resampled
from whm_core.evaluation.summary import KEYS
from whm_tools.batch import folders
from whm_tools.batch.shipped import seal
from whm_tools.report.page import Cell
from whm_tools.studies.tables import published, read_table

_COLUMNS = {
    "metrics": [*KEYS, "metric", "value"],
    "comparisons": [
        *("dataset", "horizon", "baseline", "method", "metric", "scheme", "block", "n"),
        *("estimate", "low", "high", "p_value", "gain_percent", "gain_low", "gain_high"),
        "seeds_resampled",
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
    def horizons(self) -> list[int]:
        return self.record["parameters"].get("horizons", [])

    @property
    def standing(self) -> str:
        """Only a run of "full" standing may be judged against the paper."""
        if (origin := self.record["data"]["origin"]) not in ("published", "snapshot"):
            return f"{origin} data"
        return "full" if (self.record["shipped_as"] or "").startswith("paper/") else "reduced"

    def table(self, name: str) -> pd.DataFrame:
        if not (path := self.folder / f"{name}.csv").exists():
            return _stack(name, [])
        return with_seeds_resampled(read_table(path)) if name == "comparisons" else read_table(path)


@dataclass(frozen=True)
class Results:
    folder: Path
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
        runs.sort(key=lambda run: (run.notebook, _place(run.record["data"]["name"])))
        return cls(folder, runs, failures)

    def _fullest_first(self) -> list[StoredRun]:
        return sorted(
            self.runs, key=lambda run: (run.standing != "full", -run.seeds, -len(run.horizons))
        )

    def judged(self, name: str) -> pd.DataFrame:
        """The "metrics" or "comparisons" from the paper's settings on the published data.

        Where runs overlap, the one with the most seeds speaks.
        """
        tables = [run.table(name) for run in self._fullest_first() if run.standing == "full"]
        return _stack(name, tables).drop_duplicates(_IDENTITY[name])

    def shown(self, *notebooks: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The metrics and the comparisons of some notebooks' runs.

        Runs on one data set share its rows only if they agree wherever they overlap. One that does
        not is shown under its own name, and so is any that could be mistaken for the paper's.
        """
        tables: dict[str, list[pd.DataFrame]] = {name: [] for name in _COLUMNS}
        shared, benchmarks = _stack("metrics", []), set(published()["dataset"])
        for run in (run for run in self._fullest_first() if run.notebook in notebooks):
            own = {name: run.table(name) for name in tables}
            overlap = own["metrics"].merge(shared, on=_IDENTITY["metrics"])
            overlap = overlap[overlap["metric"].isin(["analog_mse", "mse"])]
            agrees = np.allclose(overlap["value_x"], overlap["value_y"], rtol=1e-6)
            benchmark = own["metrics"]["dataset"].isin(benchmarks).any()
            if agrees and (run.standing == "full" or not benchmark):
                shared = _stack("metrics", [shared, own["metrics"]])
            else:
                suffix = f" ({run.folder.name})"
                own = {name: t.assign(dataset=t["dataset"] + suffix) for name, t in own.items()}
            for name, table in own.items():
                tables[name].append(table)
        metrics, comparisons = (
            _stack(name, parts)
            .drop_duplicates(_IDENTITY[name])
            .sort_values("dataset", key=lambda names: names.map(_place), kind="stable")
            for name, parts in tables.items()
        )
        return metrics, comparisons

    def finished(self) -> pd.DataFrame:
        columns = ["run", "standing", "horizons", "seeds", "commit", "time (s)", "record"]
        return pd.DataFrame(map(_describe, self.runs), columns=columns)

    def failed(self) -> pd.DataFrame:
        rows = [
            (name, "Its data was not on the machine, and could not be downloaded.")
            if record["error"] == "DataUnavailable"
            else (name, f"It failed in cell {record['cell']} with {record['error']}.")
            for name, record in self.failures.items()
        ]
        return pd.DataFrame(rows, columns=["run", "why"])

    def missing(self) -> pd.DataFrame:
        """Each file in `params/paper` that has no whole run here, on the data that it is for."""
        done: dict[str, set[int]] = {}
        for run in self.runs:
            if run.standing != "unverified data":
                done.setdefault(run.record["shipped_as"], set()).update(run.horizons)
        rows = []
        for shipped, settings in seal()["settings"].items():
            file, found = PurePosixPath(shipped), done.get(shipped)
            left = [h for h in settings.get("horizons", []) if h not in (found or ())]
            if file.parent.name == "paper" and (found is None or left):
                lacks = "all of it" if found is None else f"H = {', '.join(map(str, left))}"
                command = f"whm run params/{file}.yaml"
                rows.append((file.name, lacks, settings.get("heavy", False), command))
        return pd.DataFrame(rows, columns=["run", "missing", "takes a CPU hours", "command"])


def _describe(run: StoredRun) -> tuple:
    name, commit = run.folder.name, run.record["commit"]
    pages = ("index.html", "notebook.html", "metrics.csv", "run.json")
    page = next(page for page in pages if (run.folder / page).exists())
    return (
        Cell(name, link=quote(f"{name}/{page}")),
        run.standing,
        ", ".join(map(str, run.horizons)) or None,
        str(run.seeds) if run.seeds else None,
        commit and commit[:8] + commit[40:],
        f"{run.record['seconds']:.0f}",
        Cell("run.json", link=quote(f"{name}/run.json")),
    )


def _place(dataset: str) -> tuple[int, str]:
    return DATASETS.index(dataset) if dataset in DATASETS else len(DATASETS), dataset


def _stack(name: str, tables: list[pd.DataFrame]) -> pd.DataFrame:
    if filled := [table for table in tables if len(table)]:
        return pd.concat(filled, ignore_index=True)
    kinds = {column: str if column in _IDENTITY[name] else float for column in _COLUMNS[name]}
    return pd.DataFrame({column: pd.Series(dtype=kind) for column, kind in kinds.items()})
