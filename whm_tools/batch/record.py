"""What a notebook leaves behind: its tables, its figures, and how they were made."""

from __future__ import annotations

import io
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from IPython.display import Image

from whm_tools.batch import folders, provenance
from whm_tools.batch.parameters import OnDataset
from whm_tools.batch.plan import shipped_as
from whm_tools.batch.shipped import outputs_dir

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from whm_core.data.prices.market import Market
    from whm_core.data.series import Series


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

    def __init__(self, parameters: OnDataset, names: Iterable[str] = ()) -> None:
        """`names` are those of any further files that `finish` will be given."""
        self._parameters = parameters
        self._started, self._clock = datetime.now(UTC), time.perf_counter()
        self._edited = provenance.notebook_is_edited(parameters.notebook)
        self._commit = provenance.commit(modified=self._edited)
        self._figures: dict[str, tuple[str, dict[str, bytes]]] = {}
        self._shipped_as = None if self._edited else shipped_as(parameters)
        name = Path(self._shipped_as or f"{parameters.study}_{parameters.dataset.lower()}").name
        self.folder = Path(parameters.output_dir or outputs_dir("manual") / name).expanduser()
        folders.check_free(self.folder, (*folders.RESULTS, *names))

    def figure(self, name: str, figure: Figure, caption: str) -> Image:
        """Keep a figure for the run's folder and the report, and show it."""
        self._figures[name] = caption, render(figure)
        return Image(self._figures[name][1]["png"], alt=caption)

    def finish(
        self,
        series: Series | Market,
        *,
        scores: DataFrame | None = None,
        files: Mapping[str, bytes] | None = None,
        **tables: DataFrame,
    ) -> None:
        """Write per-query `scores`, further `files`, and tables such as `metrics`."""
        record: dict[str, Any] = {
            "status": "finished",
            "parameters": self._parameters.model_dump(exclude={"output_dir"}),
            "shipped_as": self._shipped_as,
            "data": {"name": series.name, "origin": series.origin, "sha256": series.sha256},
            "commit": self._commit,
            "versions": provenance.versions(),
            "hardware": provenance.hardware(),
            "started": self._started.isoformat(timespec="seconds"),
            "seconds": round(time.perf_counter() - self._clock, 1),
            "figures": {name: caption for name, (caption, _) in self._figures.items()},
        }
        if files:
            record["files"] = list(files)
        with folders.drafting(self.folder) as draft:
            (draft / "figures").mkdir()
            for name, (_, formats) in self._figures.items():
                for extension, content in formats.items():
                    (draft / "figures" / f"{name}.{extension}").write_bytes(content)
            for name, content in (files or {}).items():
                (draft / name).write_bytes(content)
            if scores is not None:
                scores.to_parquet(draft / "scores.parquet", index=False)
            for name, table in tables.items():
                table.to_csv(draft / f"{name}.csv", index=False, float_format="%.8g")
            folders.write_record(draft, record)
            folders.move_in(draft, self.folder)
