"""Running jobs one after another, and then the report."""

import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from whm_core.batch import folders
from whm_core.batch.execute import NotebookFailed, execute, write_html
from whm_core.batch.plan import Job


def run_jobs(jobs: Sequence[Job], results: Path) -> list[str]:
    """Carry on past a notebook that fails, and return a line about each that did."""
    folders.check_report_free(results)
    for job in jobs:
        folders.check_free(results / job.name)
    failures = []
    for number, job in enumerate(jobs, start=1):
        print(f"[{number}/{len(jobs)}] {job.name}", file=sys.stderr, flush=True)
        started = time.perf_counter()
        try:
            _run_job(job, results / job.name)
            print(f"Finished in {time.perf_counter() - started:.0f} s.", file=sys.stderr)
        except NotebookFailed as failure:
            outcome = "was not run" if failure.kind == "DataUnavailable" else "failed"
            failures.append(f"{job.name} {outcome}, at {failure}")
            print(failures[-1], file=sys.stderr)
    try:
        build_report(results)
    except NotebookFailed as failure:
        failures.append(f"The report failed, at {failure}")
    return failures


def _run_job(job: Job, folder: Path) -> None:
    """An earlier run is replaced only by a finished one. A failure is kept beside it."""
    draft = folders.draft_folder(folder)
    parameters = job.parameters.model_dump() | {"output_dir": str(draft)}
    try:
        execute(job.parameters.notebook, parameters, draft / "notebook.ipynb")
    except NotebookFailed as failure:
        folders.write_record(
            draft, {"status": "failed", "cell": failure.cell, "error": failure.kind}
        )
        folders.move_in(draft, folders.failure_folder(folder))
        raise
    write_html(draft / "notebook.ipynb", job.name)
    folders.move_in(draft, folder)


def build_report(results: Path) -> None:
    print("Writing the report", file=sys.stderr, flush=True)
    folders.check_report_free(results)
    for page in folders.REPORT_PAGES:  # an old report must not pass for this one
        (results / page).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        execute("10_report", {"output_dir": str(results)}, Path(scratch) / "report.ipynb")
