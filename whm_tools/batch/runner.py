"""Executing notebooks with papermill: a list of jobs and then the report, or one analysis."""

import contextlib
import functools
import logging
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from whm_core.errors import WhmError
from whm_tools.batch import folders, shipped
from whm_tools.batch.parameters import Parameters, YourData
from whm_tools.batch.plan import Job

# These would log a traceback for a failure, or for Ctrl-C, which the command reports itself.
for _library in ("papermill", "asyncio"):
    logging.getLogger(_library).addHandler(logging.NullHandler())
_EXECUTED, _PAGE = "notebook.ipynb", "notebook.html"


class NotebookFailed(Exception):
    def __init__(self, notebook: str, cell: int, kind: str, message: str) -> None:
        super().__init__(f"cell {cell} of {notebook}.ipynb: {kind}: {message}")
        self.cell, self.kind, self.message = cell, kind, message


class _ThisEnvironment(AsyncKernelManager):
    """A kernel that is registered as "python3" may belong to another environment."""

    def __init__(self, **options: Any) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)


def run_jobs(jobs: Sequence[Job], results: Path, *, keep_others: bool = False) -> list[str]:
    """Carry on past a notebook that fails, and return a line about each that did.

    With `keep_others`, a job whose folder holds another request's run gets a folder of its own.
    """

    def place(job: Job) -> Path:
        return job.own_folder(results) if keep_others else results / job.name

    folders.check_free(results, folders.REPORT_PAGES, folders.REPORT)
    for job in jobs:
        folders.check_free(place(job), (*job.parameters.leaves, _EXECUTED, _PAGE))
        job.parameters.check_inputs(place(job))
    failures = []
    for number, job in enumerate(jobs, start=1):
        _say(f"[{number}/{len(jobs)}] {job.name}")
        if job.unheeded:
            names = ", ".join(job.unheeded)
            _say(f"It takes the released {names}, and not what is saved in {job.notebook.name}.")
        if reason := job.why_not_judged():
            _say(f"It will not be judged against the paper: {reason}.")
        started = time.perf_counter()
        try:
            folder = _run_job(job, functools.partial(place, job))
            _say(f"Finished in {time.perf_counter() - started:.0f} s: {shipped.portable(folder)}")
        except NotebookFailed as failure:
            outcome = "was not run" if failure.kind == "DataUnavailable" else "failed"
            failures.append(f"{job.name} {outcome}, at {failure}")
            _say(failures[-1])
    try:
        build_report(results, shipped.notebook_path("10_report", jobs[0].file if jobs else None))
    except NotebookFailed as failure:
        if failure.kind == "FolderInUse":
            raise WhmError(
                f"The runs are kept, but there is no report. {failure.message}"
            ) from None
        failures.append(f"The report failed, at {failure}")
    return failures


def _run_job(job: Job, place: Callable[[], Path]) -> Path:
    """An earlier run is replaced only by a finished one. A failure is kept beside it."""
    with folders.drafting(place) as draft:
        folder = draft.parent
        try:
            record = _execute_run(_opened(job.notebook), job.parameters, draft)
        except NotebookFailed as failure:
            folders.remove_report(folder.parent)
            _keep_failure(failure, draft / _EXECUTED, folders.failure_folder(folder))
            raise
        _write_html(draft / _EXECUTED, job.name)
        folders.remove_report(folder.parent)
        folders.move_in(draft, record | {"request": job.request})
    return folder


def _keep_failure(failure: NotebookFailed, executed: Path, folder: Path) -> None:
    try:
        with folders.drafting(folder) as draft:
            executed.rename(draft / executed.name)
            folders.move_in(
                draft, {"status": "failed", "cell": failure.cell, "error": failure.kind}
            )
    except folders.FolderInUse as error:
        _say(f"The failed attempt is not kept. {error}")


def build_report(results: Path, notebook: Path | None = None) -> None:
    _say("Writing the report")
    notebook = notebook or shipped.notebook_path("10_report")
    # Reports take turns, so that the last to be written has read the latest runs.
    with folders.locked(results, ".whm-reporting"), tempfile.TemporaryDirectory() as scratch:
        folders.remove_report(results)
        values = {"notebook": notebook.stem, "output_dir": str(results)}
        _execute(_opened(notebook), values, Path(scratch, _EXECUTED))


def analyze(parameters: YourData, output: Path | None) -> Path:
    """Run the sealed notebook on these parameters alone, and return the folder of results."""

    def place() -> Path:
        usual = shipped.outputs_dir(parameters.folder_name)
        return output or folders.own_folder(usual, parameters.identity(), parameters.is_same)

    parameters.check_folder(place(), [_EXECUTED])
    _say(f"Analysing {shipped.portable(parameters.file or '')}")
    if shipped.is_edited(saved := shipped.notebook_path(parameters.notebook)):
        _say(f"It runs the released notebook, without the edits in {shipped.portable(saved)}.")
    with folders.drafting(place) as draft:
        try:
            record = _execute_run(_sealed_analysis(), parameters, draft)
        except NotebookFailed as failure:
            is_plain = failure.kind in ("WhmError", "DataUnavailable")
            message = failure.message if is_plain else f"The analysis failed, at {failure}"
            raise WhmError(message) from None
        folders.move_in(draft, record)
    return draft.parent


def _opened(path: Path) -> NotebookNode:
    if path.parent != shipped.NOTEBOOKS:
        _say(f"Using your copy, {path}")
    return nbformat.read(path, 4)


def _sealed_analysis() -> NotebookNode:
    new = {"code": nbformat.v4.new_code_cell, "markdown": nbformat.v4.new_markdown_cell}
    cells = [new[kind](source) for kind, source in shipped.seal()["analysis"].values()]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})


def _execute_run(notebook: NotebookNode, parameters: Parameters, draft: Path) -> folders.Record:
    """The executed notebook names its real folder, so that it can be opened and run again."""
    with environment(**{folders.DRAFT_VARIABLE: str(draft)}):
        values = parameters.model_dump() | {"output_dir": str(draft.parent)}
        _execute(notebook, values, draft / _EXECUTED)
    if not (draft / folders.RUN).exists():
        raise NotebookFailed(parameters.notebook, 0, "NoResult", "run.finish was not called")
    return folders.read_record(draft)


def _execute(notebook: NotebookNode, parameters: dict[str, Any], target: Path) -> None:
    """Run a notebook in a fresh kernel, and save it at `target`, even if it fails."""
    name = parameters["notebook"]
    # After a kill, the pool's tidying process would report what it removed as leaks.
    filters = filter(None, [os.environ.get("PYTHONWARNINGS"), "ignore:resource_tracker"])
    try:
        progress = "terminal" if sys.stderr.isatty() else "log"
        with environment(PYTHONWARNINGS=",".join(filters), WHM_PROGRESS=progress):
            papermill.execute_notebook(
                notebook,
                str(target).replace("{", "{{").replace("}", "}}"),  # papermill formats it
                parameters,
                kernel_name="python3",
                kernel_manager_class=_ThisEnvironment,
                extra_arguments=["--log-level=CRITICAL"],
                progress_bar=False,
                stderr_file=sys.stderr,  # so the notebook's progress bars show live
            )
    except papermill.PapermillExecutionError as error:
        raise NotebookFailed(name, error.exec_count, error.ename, error.evalue) from None
    except DeadKernelError:
        last = max(cell.get("execution_count") or 0 for cell in nbformat.read(target, 4).cells)
        reason = "it may have run out of memory"
        raise NotebookFailed(name, last, "DeadKernel", reason) from None


@contextlib.contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set variables for this process, and for the kernels and workers that it starts meanwhile."""
    earlier = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(earlier)


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@functools.cache
def _exporter() -> Any:
    from nbconvert import HTMLExporter

    return HTMLExporter()


def _is_progress(output: Any) -> bool:
    return output.get("name") == "stderr" and ("\r" in output.text or not output.text.strip())


def _write_html(executed: Path, title: str) -> None:
    """An executed notebook as a page, without its progress bars."""
    notebook = nbformat.read(executed, 4)
    for cell in notebook.cells:
        if "outputs" in cell:
            cell.outputs = [output for output in cell.outputs if not _is_progress(output)]
    page, _ = _exporter().from_notebook_node(notebook, {"metadata": {"name": title}})
    executed.with_suffix(".html").write_text(page, encoding="utf-8")
