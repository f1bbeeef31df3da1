"""The one level of parallelism: single-threaded units of work, handed to one pool."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TypeVar

import joblib
import numpy as np
from joblib.externals.loky import process_executor
from tqdm import tqdm

from whm_core import cluster
from whm_core.cache import IN_USE, cache_dir, cache_in, no_cache
from whm_core.lifeline import end_with
from whm_core.threads import one_thread

Result = TypeVar("Result")


def run_units(
    units: Sequence[Callable[[], Result]], *, jobs: int | None = None, label: str | None = "Working"
) -> list[Result]:
    """Run the units on `jobs` processes (default: one a core) and return their results in order.

    If `WHM_SCHEDULER` names a Dask scheduler, they run on its workers instead. With no label,
    there is no progress bar.
    """
    numbered = [partial(_run, number, unit, IN_USE.get()) for number, unit in enumerate(units)]
    finished = cluster.run(numbered) if cluster.scheduler() else _run_here(numbered, jobs)
    layout = "{desc}: {n_fmt}/{total_fmt} |{bar:20}| {elapsed} gone, {remaining} left"
    results = dict(
        tqdm(finished, label, len(units), bar_format=layout, smoothing=0, disable=not label)
    )
    return [results[number] for number in range(len(units))]


def run_unit(unit: Callable[[], Result]) -> Result:
    """In this process, as a worker would."""
    # Freeing one large block makes glibc keep freed memory for reuse. Otherwise each training
    # step pays thousands of page faults for its temporaries.
    np.empty(31 << 20, np.uint8)
    with one_thread():
        return unit()


def _run(number: int, unit: Callable[[], Result], cache: bool) -> tuple[int, Result]:
    with nullcontext() if cache else no_cache():
        return number, run_unit(unit)


def _run_here(units: Sequence[Callable[[], Result]], jobs: int | None) -> Iterator[Result]:
    pool = joblib.Parallel(
        n_jobs=jobs or -1,
        batch_size=1,
        return_as="generator_unordered",
        initializer=_start_worker,
        initargs=(os.getpid(),),
    )
    return pool(joblib.delayed(_with_cache)(cache_dir().absolute(), unit) for unit in units)


def _with_cache(folder: Path, unit: Callable[[], Result]) -> Result:
    """Workers outlive a call, and would otherwise keep the cache that they started with."""
    with cache_in(folder):
        return unit()


def _start_worker(owner: int) -> None:
    # By default, loky takes a worker's import of torch for a leak, and keeps restarting it.
    process_executor._MAX_MEMORY_LEAK_SIZE = 2**31
    gc.set_threshold(50_000)  # or collecting takes a fifth of the time that imports do
    end_with(owner)
