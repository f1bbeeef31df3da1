"""Executing one notebook with papermill. Libraries load here while its kernel is starting."""

import concurrent.futures
import functools
import logging
import sys
from pathlib import Path
from typing import Any

from whm_tools.batch.kernels import Kernel, Kernels
from whm_tools.batch.shipped import NOTEBOOKS, notebook_path

logging.getLogger("papermill").addHandler(logging.NullHandler())  # a failure is reported once


class NotebookFailed(Exception):
    def __init__(self, notebook: str, cell: int, kind: str, message: str) -> None:
        super().__init__(f"cell {cell} of {notebook}.ipynb: {kind}: {message}")
        self.cell, self.kind = cell, kind


def execute(
    notebook: str | Path, parameters: dict[str, Any], target: Path, kernels: Kernels | None = None
) -> None:
    """Run a notebook, given by name or path, and save it at `target`, even if it fails."""
    source = notebook_path(notebook) if isinstance(notebook, str) else notebook
    if kernels is None:
        with Kernels([source]) as own:
            return execute(source, parameters, target, own)
    import nbformat
    import papermill

    if source.parent != NOTEBOOKS:
        print(f"Using your copy, {source}", file=sys.stderr, flush=True)
    kernel = kernels.take()
    run = functools.partial(
        papermill.execute_notebook,
        *(str(path).replace("{", "{{").replace("}", "}}") for path in (source, target)),  # formats
        parameters,
        kernel_name="python3",
        km=kernel,
        start_timeout=600,  # it includes imports, which can be slow on a network's disk
        progress_bar=False,
        stderr_file=sys.stderr,  # so the notebook's progress bars show live
    )
    try:
        _interruptibly(run, kernel)
    except papermill.PapermillExecutionError as error:
        raise NotebookFailed(source.stem, error.exec_count, error.ename, error.evalue) from None
    except RuntimeError:
        if kernel.is_alive():
            raise
        cell = max(cell.get("execution_count") or 0 for cell in nbformat.read(target, 4).cells)
        raise NotebookFailed(
            source.stem, cell, "DeadKernel", "it may have run out of memory"
        ) from None
    finally:
        kernel.stop()
    return None


def _interruptibly(run: functools.partial, kernel: Kernel) -> None:
    """Papermill would swallow Ctrl-C, so it gets a thread of its own, where none arrives."""
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        try:
            running = thread.submit(run)
            while not running.done():
                concurrent.futures.wait([running], 0.2)  # Windows cannot interrupt a wait
        except BaseException:
            kernel.kill()
            raise
    running.result()
