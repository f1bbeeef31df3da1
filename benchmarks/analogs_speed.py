"""Time `whm analyze` on ETTh1, a query on a million rows, and fits of one series and of many."""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
import psutil
from measuring import memory, seconds

import whm_core as whm
from whm_core.data.catalog import BENCHMARKS
from whm_core.data.download import local_file
from whm_core.data.load import synthetic_series

HORIZON = 24
_STUMPY = """import sys, timeit, numpy, stumpy
values = numpy.load(sys.argv[1])
match = lambda: stumpy.match(values[-int(sys.argv[2]):], values, max_matches=10)
match()
print(sorted(timeit.repeat(match, number=1, repeat=9))[4])"""


def hourly(rows: int, count: int) -> pd.DataFrame:
    series = synthetic_series(rows=rows, channels=count)
    return pd.DataFrame(series.values, series.times, series.channels)


@contextlib.contextmanager
def peak_memory() -> Iterator[list[float]]:
    """In gigabytes, of this process and its workers together."""
    peak, done, this = [0.0], threading.Event(), psutil.Process()

    def watch() -> None:
        while not done.wait(0.2):
            peak[0] = max(peak[0], memory(this) / 1e9)

    threading.Thread(target=watch, daemon=True).start()
    yield peak
    done.set()


def analyze() -> None:
    if (file := local_file(BENCHMARKS["ETTh1"])) is None:
        print("whm analyze: not timed, since ETTh1 is not on this machine")
        return
    whm_command = [
        sys.executable,
        "-c",
        "import sys, whm_tools.batch.cli; sys.exit(whm_tools.batch.cli.main())",
    ]
    with tempfile.TemporaryDirectory() as folder:
        command = [*whm_command, "analyze", str(file), f"--horizon={HORIZON}", "--output", folder]
        taken = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
    print(f"whm analyze on ETTh1: {taken:.1f} s")


def query(stumpy_python: str) -> None:
    data, model = hourly(1_000_001, 1), whm.AnalogForecaster(HORIZON)
    print(f"A million rows: fit in {seconds(lambda: model.fit(data[:-1])):.1f} s")
    model.predict()
    ours = seconds(lambda: model.analogs(10), 9)
    print(f"  ten episodes, once a forecast has been made: {ours:.3f} s")
    renewed = seconds(lambda: model.update(data[-1:]).predict())
    print(f"  a new row, and the first forecast after it: {renewed:.1f} s")
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := f"{folder}/values.npy", data.iloc[:-1, 0].to_numpy())
        command = [stumpy_python, "-c", _STUMPY, path, str(model.choices["lookback"][0])]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        print("  stumpy.match: not timed. Install stumpy, or name a Python that has it in --stumpy")
    else:
        theirs = float(done.stdout)
        print(f"  warm stumpy.match, on every window: {theirs:.3f} s, {theirs / ours:.1f}× as long")


def panel(count: int, rows: int, freq: str = "h", covariates: int = 0) -> float:
    horizon, known = HORIZON if freq == "h" else 12, [f"x{n}" for n in range(covariates)]
    with peak_memory() as peak:
        data = hourly(rows, count).set_axis(pd.date_range("2000", periods=rows, freq=freq))
        if covariates:
            data = data.set_axis(["y"], axis=1)
            steps = pd.date_range("2000", periods=rows + horizon, freq=freq)
            noise = np.random.default_rng(0).normal(size=(len(steps), covariates))
            data = pd.DataFrame(noise, steps, known).assign(y=data["y"])
        started = time.perf_counter()
        forecast = whm.AnalogForecaster(horizon, covariates=known).fit(data).predict()
        taken = time.perf_counter() - started
    assert len(forecast) == count * horizon
    shape = f"{count:,} series × {rows:,} rows" + f" × {covariates} covariates" * bool(covariates)
    print(f"{shape}, fit and predict: {taken:.1f} s, {peak[0]:.1f} GB")
    return taken


def main() -> None:
    parts = ["analyze", "small", "query", "growth", "panel"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--stumpy", default=sys.executable, metavar="PYTHON")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    if "analyze" in options.only:
        analyze()
    if "small" in options.only:
        whm.AnalogForecaster(1)  # so that imports are not timed
        panel(1, 2000)
        panel(1, 10_000, covariates=300)
    if "query" in options.only:
        query(options.stumpy)
    if "growth" in options.only:
        short, long = (panel(20, rows) for rows in (10_000, 100_000))
        print(f"  ten times the rows takes {long / short:.1f}× as long")
    if "panel" in options.only:
        panel(20_000, 60, "MS")
        panel(1000, 10_000)


if __name__ == "__main__":
    main()
