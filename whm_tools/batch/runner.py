"""Running jobs one after another, and then the report."""

import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from whm_tools.batch import folders, report_pages
from whm_tools.batch.execute import NotebookFailed, execute
from whm_tools.batch.kernels import Kernels
from whm_tools.batch.locks import locked
from whm_tools.batch.notebook_html import write_html
from whm_tools.batch.plan import Job
from whm_tools.batch.shipped import notebook_path


def run_jobs(jobs: Sequence[Job], results: Path) -> list[str]:
    """Carry on past a notebook that fails, and return a line about each that did."""
    report_pages.check_report_free(results)
    for job in jobs:
        folders.check_free(results / job.name, (*folders.RESULTS, *folders.PAGES))
    report = notebook_path("10_report", jobs[0].file if jobs else None)
    failures = []
    with Kernels([*(job.notebook for job in jobs), report]) as kernels:
        for number, job in enumerate(jobs, start=1):
            print(f"[{number}/{len(jobs)}] {job.name}", file=sys.stderr, flush=True)
            started = time.perf_counter()
            try:
                _run_job(job, results / job.name, kernels)
                print(f"Finished in {time.perf_counter() - started:.0f} s.", file=sys.stderr)
            except NotebookFailed as failure:
                outcome = "was not run" if failure.kind == "DataUnavailable" else "failed"
                failures.append(f"{job.name} {outcome}, at {failure}")
                print(failures[-1], file=sys.stderr)
        try:
            build_report(results, report, kernels)
        except NotebookFailed as failure:
            failures.append(f"The report failed, at {failure}")
    return failures


def _run_job(job: Job, folder: Path, kernels: Kernels) -> None:
    """An earlier run is replaced only by a finished one. A failure is kept beside it."""
    with folders.drafting(folder) as draft:
        executed = draft / "notebook.ipynb"
        parameters = job.parameters.model_dump() | {"output_dir": str(draft)}
        try:
            execute(job.notebook, parameters, executed, kernels)
            if not (draft / "run.json").exists():
                raise NotebookFailed(job.notebook.stem, 0, "NoResult", "run.finish was not called")
        except NotebookFailed as failure:
            report_pages.remove_report(folder.parent)
            _keep_failure(failure, executed, folders.failure_folder(folder))
            raise
        write_html(executed, job.name)
        report_pages.remove_report(folder.parent)
        folders.move_in(draft, folder)


def _keep_failure(failure: NotebookFailed, executed: Path, folder: Path) -> None:
    with folders.drafting(folder) as draft:
        executed.rename(draft / executed.name)
        folders.write_record(
            draft, {"status": "failed", "cell": failure.cell, "error": failure.kind}
        )
        folders.move_in(draft, folder)


def build_report(
    results: Path, notebook: str | Path = "10_report", kernels: Kernels | None = None
) -> None:
    print("Writing the report", file=sys.stderr, flush=True)
    with locked(results), tempfile.TemporaryDirectory() as scratch:
        report_pages.remove_report(results)
        try:
            execute(notebook, {"output_dir": str(results)}, Path(scratch, "report.ipynb"), kernels)
        except BaseException:
            report_pages.remove_report(results)  # it may be half written
            raise
