"""Executing one notebook with papermill, in this environment."""

import sys
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbconvert import HTMLExporter

from whm_core.batch.shipped import NOTEBOOKS


class NotebookFailed(Exception):
    def __init__(self, notebook: str, cell: int, kind: str, message: str) -> None:
        super().__init__(f"cell {cell} of {notebook}.ipynb: {kind}: {message}")
        self.cell, self.kind = cell, kind


class _ThisEnvironment(AsyncKernelManager):
    """With no folders to search, "python3" is this interpreter, whatever kernels are registered."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))


def execute(notebook: str, parameters: dict[str, Any], target: Path) -> None:
    """Save the executed notebook at `target`, even if it fails. Its progress bars show live."""
    try:
        papermill.execute_notebook(
            NOTEBOOKS / f"{notebook}.ipynb",
            str(target).replace("{", "{{").replace("}", "}}"),  # papermill formats this path
            parameters,
            kernel_name="python3",
            kernel_manager_class=_ThisEnvironment,
            extra_arguments=["--log-level=CRITICAL"],
            progress_bar=False,
            stderr_file=sys.stderr,
        )
    except papermill.PapermillExecutionError as error:
        raise NotebookFailed(notebook, error.exec_count, error.ename, error.evalue) from None
    except DeadKernelError:
        cell = max(cell.get("execution_count") or 0 for cell in nbformat.read(target, 4).cells)
        raise NotebookFailed(
            notebook, cell, "DeadKernel", "it may have run out of memory"
        ) from None
    # Papermill swallows Ctrl-C and returns as if all were well.
    if any(
        cell.metadata.papermill.status != "completed" for cell in nbformat.read(target, 4).cells
    ):
        raise KeyboardInterrupt


def _is_progress(output: nbformat.NotebookNode) -> bool:
    return output.get("name") == "stderr" and ("\r" in output.text or not output.text.strip())


def write_html(executed: Path, title: str) -> None:
    notebook = nbformat.read(executed, 4)
    for cell in notebook.cells:
        if "outputs" in cell:
            cell.outputs = [output for output in cell.outputs if not _is_progress(output)]
    page, _ = HTMLExporter().from_notebook_node(notebook, {"metadata": {"name": title}})
    executed.with_suffix(".html").write_text(page, encoding="utf-8")
