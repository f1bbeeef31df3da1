"""Any source of series, as one long table."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whm_core.data.files.findings import Findings
from whm_core.data.files.options import ReadOptions


def read_series(source: Any, **options: Any) -> pd.DataFrame:
    """A long frame of `unique_id`, `ds` and `y`. The options are those of `ReadOptions`."""
    frame, found = long_table(source, ReadOptions.of(**options))
    for note in found.notes:
        warnings.warn(note, stacklevel=2)
    frame["unique_id"] = frame["unique_id"].astype(str)
    frame.attrs = {"notes": tuple(found.notes), "skipped": found.skipped}
    return frame


def long_table(source: Any, options: ReadOptions) -> tuple[pd.DataFrame, Findings]:
    frame = pd.read_csv(source) if isinstance(source, str | Path) else pd.DataFrame(source)
    if isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.rename_axis("ds").reset_index()
    names = {options.id_col: "unique_id", options.time_col or "date": "ds"}
    frame = frame.rename(columns=str).rename(columns=names)
    if "ds" not in frame:
        frame["ds"] = np.arange(len(frame))
    elif frame["ds"].dtype.kind != "i":
        frame["ds"] = pd.to_datetime(frame["ds"])
    if "unique_id" in frame:
        frame = frame.rename(columns={options.target_col: "y"})
    else:
        kept = ["ds", *options.covariates]
        frame = frame.melt(kept, options.target_col, "unique_id", "_y").rename(columns={"_y": "y"})
    frame["y"] = frame.get("y", np.nan)
    frame["unique_id"] = frame["unique_id"].astype(str).astype("category")
    return frame.sort_values(["unique_id", "ds"], ignore_index=True), Findings()
