"""Time `read_series` beside `pandas.read_csv` on 200 MB files, and `as_panel` on its result.

pandas leaves the dates as text and checks nothing. Run it on an idle machine.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from whm_core.data.files.panel import as_panel
from whm_core.data.files.read import read_series


def table(layout: str, rows: int, series: int) -> pd.DataFrame:
    times = pd.date_range("2015-01-01", periods=rows, freq="15min", unit="s")
    values = np.random.default_rng(0).normal(500, 100, (rows, series)).round(3)
    wide = pd.DataFrame(values, times.rename("ds")).add_prefix("meter_").reset_index()
    return wide if layout == "wide" else wide.melt("ds", var_name="unique_id", value_name="y")


def write(frame: pd.DataFrame, path: Path) -> None:
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame), path, options)


def best_seconds(work: Callable[[], object], clock: Callable[[], float], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        started = clock()
        work()
        seconds.append(clock() - started)
    return min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=200)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--processor-time", action="store_true", help="for a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.processor_time else time.perf_counter
    best = partial(best_seconds, clock=clock, repeats=options.repeats)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "series.csv"
        for layout, series in (("wide", 10), ("wide", 300), ("wide", 3000), ("long", 500)):
            write(table(layout, 100, series), path)
            rows = round(100 * options.megabytes * 1e6 / path.stat().st_size)
            write(table(layout, rows, series), path)
            ours, peer = best(partial(read_series, path)), best(partial(pd.read_csv, path))
            panel = best(partial(as_panel, read_series(path)))
            print(
                f"{layout}, {series:,} series of {rows:,} rows, "
                f"{path.stat().st_size / 1e6:.0f} MB: read_series {ours:.2f} s, "
                f"pandas {peer:.2f} s, ratio {ours / peer:.2f}; as_panel {panel:.2f} s"
            )


if __name__ == "__main__":
    main()
