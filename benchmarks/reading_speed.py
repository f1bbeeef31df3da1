"""Time `read_series` beside `pandas.read_csv` on 200 MB files, and `as_panel` on its result.

pandas leaves the dates as text and checks nothing. Run it on an idle machine.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from measuring import seconds

from whm_tools.reading import as_panel, read_series

FILES = [  # the layout, the number of series, and a last row
    *(("wide", series, "") for series in (10, 300, 3000)),
    ("long", 500, ""),
    ("wide", 10, "Source: the grid"),
    ("wide", 10, "Source: le réseau"),
]


def table(layout: str, rows: int, series: int) -> pd.DataFrame:
    times = pd.date_range("2015-01-01", periods=rows, freq="15min", unit="s")
    values = np.random.default_rng(0).normal(500, 100, (rows, series)).round(3)
    wide = pd.DataFrame(values, times.rename("ds")).add_prefix("meter_").reset_index()
    return wide if layout == "wide" else wide.melt("ds", var_name="unique_id", value_name="y")


def write(frame: pd.DataFrame, path: Path) -> None:
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame), path, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=200)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    timed = partial(seconds, repeats=options.repeats)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "series.csv"
        for layout, series, ending in FILES:
            write(table(layout, 100, series), path)
            rows = round(100 * options.megabytes * 1e6 / path.stat().st_size)
            write(table(layout, rows, series), path)
            with path.open("ab") as file:
                file.write(ending.encode())
            ours, peer = timed(partial(read_series, path)), timed(partial(pd.read_csv, path))
            panel = timed(partial(as_panel, read_series(path)))
            print(
                f"{layout}, {series:,} series of {rows:,} rows, ending {ending!r}, "
                f"{path.stat().st_size / 1e6:.0f} MB: read_series {ours:.2f} s, "
                f"pandas {peer:.2f} s, ratio {ours / peer:.2f}; as_panel {panel:.2f} s"
            )


if __name__ == "__main__":
    main()
