"""What a notebook leaves behind: its tables, its figures, and how they were made."""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from html import escape
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import joblib
from IPython import get_ipython
from IPython.display import HTML, Image

import whm_core
from whm_core import cache, workers
from whm_core.data.load import load_series
from whm_core.data.series import Series, as_series
from whm_tools.batch import folders, shipped
from whm_tools.batch.parameters import Data, OnDataset, Parameters

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from whm_core.data.prices.market import Market

_PROJECT = "which-histories-matter"


def render(figure: Figure) -> dict[str, bytes]:
    """A figure as PNG and PDF, with no date inside, so that the same figure is the same bytes."""
    files = {}
    for extension, details in (("png", None), ("pdf", {"CreationDate": None})):
        buffer = io.BytesIO()
        figure.savefig(buffer, format=extension, dpi=110, metadata=details)
        files[extension] = buffer.getvalue()
    return files


class Run:
    """Nothing is written until `finish`, so a notebook that fails leaves no half of a result."""

    def __init__(self, parameters: Parameters, names: Iterable[str] = ()) -> None:
        """`names` are those of any further files that `finish` will be given."""
        self._parameters = parameters
        self._started, self._clock = datetime.now(UTC), time.perf_counter()
        self._commit = commit()
        self._figures: dict[str, tuple[str, dict[str, bytes]]] = {}
        self._shipped_as = shipped.shipped_as(parameters.recorded())
        # A command holds the folder, and moves its draft in once the notebook has ended.
        self._draft = os.environ.get(folders.DRAFT_VARIABLE)
        self.folder = self._choose_folder()
        if self._draft:
            folders.check_free(self.folder, names)
        else:
            parameters.check_folder(self.folder, names)
        cache.use_cache(not parameters.is_private)

    def _choose_folder(self) -> Path:
        given = self._parameters
        if given.output_dir:
            return Path(given.output_dir).expanduser()
        usual = shipped.outputs_dir("manual") / Path(self._shipped_as or given.folder_name).name
        return folders.own_folder(usual, given.identity(), given.is_same)

    def load(self, dataset: str | None = None) -> Series:
        """The run's data set, or one of its `datasets`: a built-in one, or a user's file."""
        given = self._parameters
        assert isinstance(given, OnDataset)
        path = Path(dataset or given.dataset)
        if not path.is_absolute():
            kept = getattr(given, "keep_sentinels", isinstance(given, Data))
            return load_series(str(path), keep_sentinels=kept)
        namesakes = [file for file in given.own_files() if Path(file).name == path.name]
        name = shipped.portable(path) if len(namesakes) > 1 else path.name
        name = name if path.suffix else f"{name} (file)"  # so that it is never a benchmark's
        return as_series(whm_core.read_series(path, **given.reading), name)

    @contextlib.contextmanager
    def caching(self, dataset: str) -> Iterator[None]:
        """In this block a benchmark is cached, though the run has a user's file too."""
        earlier = cache.use_cache(not (self._parameters.is_private and Path(dataset).is_absolute()))
        try:
            yield
        finally:
            cache.use_cache(earlier)

    def figure(self, name: str, figure: Figure, caption: str) -> Image:
        """Keep a figure for the run's folder and the report, and show it."""
        self._figures[name] = caption, render(figure)
        return Image(self._figures[name][1]["png"], alt=caption)

    def finish(
        self,
        data: Series | Market | str | Sequence[Series],
        *,
        scores: DataFrame | None = None,
        files: Mapping[str, bytes] | None = None,
        **tables: DataFrame,
    ) -> None:
        """Write per-query `scores`, further `files`, and tables such as `metrics`.

        `data` is what the run was made from: a series, several, a market or a file's path.
        """
        shell = get_ipython()
        history = shell.user_ns["In"] if shell else []
        as_sealed = shipped.ran_as_sealed(self._parameters.notebook, history)
        made_from = self._commit
        if made_from and not as_sealed:
            made_from = made_from.removesuffix("-modified") + "-modified"
        record: dict[str, Any] = {
            "status": "finished",
            "parameters": self._parameters.recorded(),
            "shipped_as": self._shipped_as if as_sealed else None,
            "data": _describe(data),
            "commit": made_from,
            "versions": versions(),
            "hardware": hardware(),
            "started": self._started.isoformat(timespec="seconds"),
            "seconds": round(time.perf_counter() - self._clock, 1),
            "figures": {name: caption for name, (caption, _) in self._figures.items()},
        }
        pictures = {
            f"figures/{name}.{extension}": content
            for name, (_, formats) in self._figures.items()
            for extension, content in formats.items()
        }
        with folders.drafting(Path(self._draft) if self._draft else self._choose_folder) as draft:
            folders.write_files(draft, pictures | dict(files or {}))
            if scores is not None:
                scores.to_parquet(draft / "scores.parquet", index=False)
            for name, table in tables.items():
                table.to_csv(draft / f"{name}.csv", index=False, float_format="%.8g")
            folders.move_in(draft, record)
        if not self._draft:
            self.folder = draft.parent

    def link(self, name: str = "index.html") -> HTML:
        """A link to one of the run's files. JupyterLab follows only a relative one."""
        path = (self.folder / name).absolute()
        start = self.folder if self._draft else Path.cwd()  # where this notebook is kept
        on_one_drive = path.drive == start.absolute().drive
        target = quote(Path(os.path.relpath(path, start)).as_posix()) if on_one_drive else ""
        return HTML(f'<a href="{target or path.as_uri()}">{escape(str(path))}</a>')


def _describe(data: Series | Market | str | Sequence[Series]) -> dict[str, Any]:
    if isinstance(data, str):
        with Path(data).open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        return {"name": Path(data).name, "origin": "user", "sha256": sha256}
    if not isinstance(data, Sequence):
        return {"name": data.name, "origin": data.origin, "sha256": data.sha256}
    if len(each := list(map(_describe, data))) == 1:
        return each[0]
    origins = {one["origin"] for one in each}
    origin = origins.pop() if len(origins) == 1 else "mixed"
    return {"name": ", ".join(one["name"] for one in each), "origin": origin, "each": each}


def versions() -> dict[str, str]:
    libraries = _PROJECT, "numpy", "pandas", "torch", "papermill"
    return {"python": platform.python_version()} | {
        name: metadata.version(name) for name in libraries
    }


def commit() -> str | None:
    """The checkout's commit or the installed one, with "-modified" if its code has changed."""
    if not (shipped.ROOT / ".git").exists():
        source = json.loads(metadata.distribution(_PROJECT).read_text("direct_url.json") or "{}")
        return source.get("vcs_info", {}).get("commit_id")

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=shipped.ROOT, text=True).strip()

    try:
        changes = git("status", "--porcelain", "whm_core", "whm_tools", "notebooks", "params")
        return git("rev-parse", "HEAD") + ("-modified" if changes else "")
    except (OSError, subprocess.CalledProcessError):
        return None


def hardware() -> dict[str, Any]:
    found = {
        "system": platform.system(),
        "machine": platform.machine(),
        "cores": joblib.cpu_count(),
    }
    if workers.scheduler():
        found["units_ran_on"] = "a Dask cluster"
    if torch := sys.modules.get("torch"):
        from whm_core.training import Hardware, processor_features

        training = Hardware.detect()
        found["processor"] = processor_features().get("cpu_name") or platform.processor() or None
        found["device"] = torch.cuda.get_device_name() if training.device == "cuda" else "cpu"
        found["auto_precision"] = training.precision
    return found
