"""Progress bars that suit where they are shown: a terminal, a notebook or a log."""

import os
import shutil
import sys
import tempfile
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from tqdm import tqdm

_LAYOUT = "{desc}: {n_fmt}/{total_fmt} |{bar:20}| {elapsed} gone, {remaining} left{postfix}"
_LOGGED_EVERY_SECONDS = 60
_READ_EVERY_SECONDS = 1.0
_REPORTS_SHOWN = 2  # more would not fit on a line
_REPORT: ContextVar[Path | None] = ContextVar("the file that a unit reports to", default=None)


def progress_bar(
    items: Iterable[Any] | None, label: str | None, total: int | None = None, **options: Any
) -> tqdm:
    """A tqdm bar that says what is being done. With no label, it shows nothing.

    `whm` sets WHM_PROGRESS to "terminal" or "log" for its kernels, whose stderr it relays.
    """
    in_kernel = type(sys.stderr).__module__.startswith("ipykernel")
    usual = "notebook" if in_kernel else "terminal" if sys.stderr.isatty() else "log"
    place = os.environ.get("WHM_PROGRESS") or usual
    if place == "log":
        options |= {"mininterval": _LOGGED_EVERY_SECONDS, "maxinterval": float("inf")}
        options |= {"delay": _LOGGED_EVERY_SECONDS}
    return tqdm(
        items,
        label,
        total,
        file=sys.stdout if place == "notebook" else sys.stderr,  # Jupyter shows stderr in pink
        bar_format=_LAYOUT,
        smoothing=0,
        miniters=0,
        disable=not label,
        **options,
    )


def report(doing: str) -> None:
    """Say what a long unit is doing. It may run in another process, so this goes by a file."""
    if file := _REPORT.get():
        with suppress(OSError):
            file.parent.mkdir(mode=0o700, exist_ok=True)
            file.write_text(doing, "utf-8")


@contextmanager
def reporting(file: Path | None) -> Iterator[None]:
    """With no file, as for a unit within a unit, reports go where they went before."""
    token = _REPORT.set(file or _REPORT.get())
    try:
        yield
    finally:
        _REPORT.reset(token)
        if file:
            with suppress(OSError):
                file.unlink()


@contextmanager
def reports_shown(bar: tqdm) -> Iterator[Path]:
    """Yield a folder for units to report in, and show beside the bar what they write there."""
    folder, over = Path(tempfile.gettempdir(), f"whm-{uuid.uuid4().hex}"), threading.Event()

    def watch() -> None:
        while not over.wait(_READ_EVERY_SECONDS):
            with suppress(OSError):
                files = sorted(folder.iterdir())[:_REPORTS_SHOWN]
                doing = "; ".join(filter(None, (file.read_text("utf-8") for file in files)))
                if doing != bar.postfix:
                    bar.set_postfix_str(doing, refresh=False)
                    bar.update(0)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield folder
    finally:
        over.set()
        watcher.join()
        bar.set_postfix_str("", refresh=False)
        shutil.rmtree(folder, ignore_errors=True)
