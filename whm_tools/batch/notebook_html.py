"""An executed notebook as a page, without its progress bars."""

import functools
from pathlib import Path
from typing import Any


@functools.cache
def _exporter() -> Any:
    from nbconvert import HTMLExporter

    return HTMLExporter()


def _is_progress(output: Any) -> bool:
    return output.get("name") == "stderr" and ("\r" in output.text or not output.text.strip())


def write_html(executed: Path, title: str) -> None:
    import nbformat

    notebook = nbformat.read(executed, 4)
    for cell in notebook.cells:
        if "outputs" in cell:
            cell.outputs = [output for output in cell.outputs if not _is_progress(output)]
    page, _ = _exporter().from_notebook_node(notebook, {"metadata": {"name": title}})
    executed.with_suffix(".html").write_text(page, encoding="utf-8")
