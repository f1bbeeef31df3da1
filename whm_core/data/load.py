"""Reading a benchmark, or making a built-in series, by name."""

import hashlib
import warnings
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from whm_core.data.catalog import BENCHMARKS, SYNTHETIC, Benchmark, dataset_name
from whm_core.data.download import find_or_download
from whm_core.data.series import Series, repair_sentinels
from whm_core.errors import WhmError


def load_series(name: str, *, keep_sentinels: bool = False) -> Series:
    """Readings of −9999 are repaired, unless they are kept as data, as the paper kept them."""
    name = dataset_name(name)
    if name in SYNTHETIC:
        return synthetic_series(name)
    series = read_benchmark(BENCHMARKS[name], find_or_download(BENCHMARKS[name]))
    return series if keep_sentinels else repair_sentinels(series)


def read_benchmark(benchmark: Benchmark, path: Path) -> Series:
    """Every row is kept as a step, even under a repeated timestamp, as the protocol requires."""
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    try:
        values, channels, times = _parse(benchmark, path)
        if values.shape != benchmark.shape:
            raise ValueError(f"it has {values.shape} rows and channels, not {benchmark.shape}")
        origin = _origin(benchmark, sha256, values)
        series = Series(
            name=benchmark.name,
            values=values,
            channels=channels,
            times=times,
            sha256=sha256,
            origin=origin,
        )
    except (ValueError, OSError, EOFError, zlib.error) as error:
        source = f"; the file at {benchmark.url} has {benchmark.sha256}" if benchmark.url else ""
        raise WhmError(
            f"{path} is not a whole copy of {benchmark.name}: {error}\nIts SHA-256 is "
            f"{sha256}{source}. It was left as it is: put a good copy there, or move it away."
        ) from None
    if origin == "unverified":
        warnings.warn(
            f"{path.name} has {benchmark.name}'s shape but not its published hash, so its results "
            "will not be judged against the paper's.",
            stacklevel=2,
        )
    return series


def _parse(benchmark: Benchmark, path: Path) -> tuple[np.ndarray, tuple[str, ...], np.ndarray]:
    if benchmark.clock and path.suffix != ".csv":
        table = pd.read_csv(path, header=None)
        times = pd.date_range(benchmark.clock[0], periods=len(table), freq=benchmark.clock[1])
    else:
        # Only the header's units are not ASCII, and public copies encode them in several ways.
        table = pd.read_csv(path, index_col=0, encoding_errors="replace")
        times = pd.to_datetime(table.index)
    values = np.ascontiguousarray(table.to_numpy(np.float64))
    return values, tuple(map(str, table.columns)), times.to_numpy("datetime64[s]")


def _origin(benchmark: Benchmark, sha256: str, values: np.ndarray) -> str:
    if benchmark.url is None:
        return "partial"
    same = sha256 == benchmark.sha256 or values_sha256(values) == benchmark.values_sha256
    return "published" if same else "unverified"


def values_sha256(values: np.ndarray) -> str:
    """A hash of the numbers alone, whatever the file's format and the order of its columns."""
    columns = sorted(hashlib.sha256(column.astype("<f4").tobytes()).digest() for column in values.T)
    return hashlib.sha256(b"".join(columns)).hexdigest()


def synthetic_series(
    name: str = "synthetic",
    *,
    seed: int = 0,
    rows: int = 6000,
    channels: int = 6,
    noise: float = 0.3,
) -> Series:
    """Hourly "synthetic_cycle" or "synthetic_walk", or their sum, "synthetic".

    With `noise=0`, the same seed gives the signal that lies under the cycle. The truth is known: a
    cycle follows from the query, and a walk does not.
    """
    rng = np.random.default_rng(seed)
    hours = np.arange(rows)[:, None]

    def wave(period: float | np.ndarray) -> np.ndarray:
        return np.sin(2 * np.pi * (hours / period + rng.uniform(size=channels)))

    amplitude = 1 + 0.4 * wave(rng.uniform(500, 1500, channels))
    cycle = amplitude * (wave(24) + 0.5 * wave(168)) + rng.normal(0, noise, (rows, channels))
    walk = rng.normal(0, 0.05, (rows, channels)).cumsum(axis=0)
    values = {"synthetic_cycle": cycle, "synthetic_walk": walk, "synthetic": cycle + walk}[name]
    return Series(
        name=name,
        values=values,
        channels=tuple(f"channel {number}" for number in range(channels)),
        times=np.datetime64("2020-01-06T00", "s") + hours[:, 0] * np.timedelta64(1, "h"),
        sha256=hashlib.sha256(values.tobytes()).hexdigest(),
        origin="synthetic",
    )
