"""Progress bars that suit where they are shown: a terminal, a notebook or a log."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

_LAYOUT = "{desc}: {n_fmt}/{total_fmt} |{bar:20}| {elapsed} gone, {remaining} left"
_LOGGED_EVERY_SECONDS = 60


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
        options |= {"delay": _LOGGED_EVERY_SECONDS, "miniters": 1}
    return tqdm(
        items,
        label,
        total,
        file=sys.stdout if place == "notebook" else sys.stderr,  # Jupyter shows stderr in pink
        bar_format=_LAYOUT,
        smoothing=0,
        disable=not label,
        **options,
    )
