"""Which runs a folder holds, and which of the paper's it lacks."""

from urllib.parse import quote

import pandas as pd

from whm_tools.batch.plan import shipped_jobs
from whm_tools.report.page import Link
from whm_tools.report.results import Results, StoredRun


def runs_table(results: Results) -> pd.DataFrame:
    columns = ["run", "standing", "horizons", "seeds", "commit", "time (s)", "record"]
    return pd.DataFrame(map(_describe, results.runs), columns=columns)


def _describe(run: StoredRun) -> tuple:
    name, parameters, commit = run.folder.name, run.record["parameters"], run.record["commit"]
    pages = (
        page
        for page in ("index.html", "notebook.html", "metrics.csv")
        if (run.folder / page).exists()
    )
    return (
        Link(name, quote(f"{name}/{next(pages, 'run.json')}")),
        "full" if run.standing == "paper" else run.standing,
        ", ".join(map(str, parameters.get("horizons", []))) or None,
        str(len(parameters["seeds"])) if "seeds" in parameters else None,
        commit and commit[:8] + commit[40:],
        f"{run.record['seconds']:.0f}",
        Link("run.json", quote(f"{name}/run.json")),
    )


def missing_table(results: Results) -> pd.DataFrame:
    """Each file in `params/paper` without a whole run here, and every attempt that failed."""
    horizons_run: dict[str, set[int]] = {}
    for run in results.runs:
        done = horizons_run.setdefault(run.record["shipped_as"], set())
        done.update(run.record["parameters"].get("horizons", []))
    rows = {name: (_why(record), None) for name, record in results.failures.items()}
    missing: dict[str, tuple[str, str | None]] = {}
    for job in shipped_jobs("paper"):
        wanted = set(getattr(job.parameters, "horizons", []))
        found = horizons_run.get(f"paper/{job.name}")
        if found is None or not wanted <= found:
            why = "not run into this folder" if found is None else "run at only some horizons"
            why += "; it takes a CPU hours" * getattr(job.parameters, "heavy", False)
            why = rows.pop(job.name, (why,))[0]
            missing[job.name] = why, f"whm run params/paper/{job.name}.yaml"
    table = [(name, *row) for name, row in (rows | missing).items()]
    return pd.DataFrame(table, columns=["run", "why", "command that completes it"])


def _why(failure: dict) -> str:
    if failure["error"] == "DataUnavailable":
        return "not run: its data was not on the machine and could not be downloaded"
    return f"failed in cell {failure['cell']} with {failure['error']}; any earlier run is left out"
