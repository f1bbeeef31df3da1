"""Time `read_series` beside `pandas.read_csv` on 200 MB files, and the reader on hard inputs.

pandas leaves the dates as text and checks nothing. Times are processor seconds.
"""

import argparse
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from whm_tools.reading import as_panel, read_series

FILES = [  # the layout, the number of series, their name, and a last row
    *(("wide", series, "meter", "") for series in (10, 300, 3000)),
    ("wide", 10, "Zähler", "Source: le réseau"),
    ("long", 500, "meter", ""),
    ("long", 500, "Zähler", ""),
]
PANELS = [(20_000, 60, "MS"), (1000, 10_000, "h")]  # series, rows, spacing


def seconds(work: Callable[[], object], repeats: int) -> float:
    return float(np.median(timeit.repeat(work, timer=time.process_time, number=1, repeat=repeats)))


def table(layout: str, rows: int, series: int, name: str, freq: str = "15min") -> pd.DataFrame:
    times = pd.date_range("2015-01-01", periods=rows, freq=freq, unit="s")
    values = np.random.default_rng(0).normal(500, 100, (rows, series)).round(3)
    wide = pd.DataFrame(values, times.rename("ds")).add_prefix(f"{name}_").reset_index()
    return wide if layout == "wide" else wide.melt("ds", var_name="unique_id", value_name="y")


def write(frame: pd.DataFrame, path: Path) -> None:
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame), path, options)


def large_files(path: Path, megabytes: float, repeats: int) -> None:
    for layout, series, name, ending in FILES:
        write(table(layout, 100, series, name), path)
        rows = round(100 * megabytes * 1e6 / path.stat().st_size)
        write(table(layout, rows, series, name), path)
        with path.open("ab") as file:
            file.write(ending.encode())
        ours, peer = (seconds(partial(read, path), repeats) for read in (read_series, pd.read_csv))
        print(
            f"{layout}, {series:,} series named {name}, ending {ending!r}, "
            f"{path.stat().st_size / 1e6:.0f} MB: {ours:.2f} s, pandas {peer:.2f} s, "
            f"ratio {ours / peer:.2f}"
        )


def many_series(repeats: int) -> None:
    for series, rows, freq in PANELS:
        whole = table("long", rows, series, "meter", freq)
        holed = whole[np.random.default_rng(0).random(len(whole)) > 0.03]
        for lost, frame in {"no": whole, "3% of": holed}.items():
            took = seconds(partial(lambda data: as_panel(data).ahead(12), frame), repeats)
            print(f"{series:,} series of {rows:,} rows, {lost} rows absent: {took:.2f} s")


def strays(folder: Path, repeats: int) -> None:
    frame = table("wide", 1000, 2, "meter", "B")
    frame.to_excel(book := folder / "cell.xlsx", index=False)
    with_cell = openpyxl.load_workbook(book)
    with_cell.active["XFD5000"] = "x"
    with_cell.save(book)
    (text := folder / "year.csv").write_text(frame.to_csv(index=False) + "9999-01-01,500,\n")
    for what, path in {"A cell at XFD5000": book, "A row in the year 9999": text}.items():
        print(f"{what}: {seconds(partial(as_panel, path), repeats):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=200)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # of the footer
    with tempfile.TemporaryDirectory() as folder:
        strays(Path(folder), options.repeats)
        large_files(Path(folder, "series.csv"), options.megabytes, options.repeats)
    many_series(options.repeats)


if __name__ == "__main__":
    main()
