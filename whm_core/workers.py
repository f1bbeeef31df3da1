"""The one level of parallelism: single-threaded units of work, handed to one pool."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import joblib
import numpy as np
from joblib.externals.loky import process_executor
from threadpoolctl import threadpool_limits
from tqdm import tqdm

Result = TypeVar("Result")


def run_units(
    units: Sequence[Callable[[], Result]], *, jobs: int | None = None, label: str = "Working"
) -> list[Result]:
    """Run the units on `jobs` processes (default: one a core) and return their results in order."""
    pool = joblib.Parallel(
        n_jobs=jobs or -1,
        batch_size=1,
        return_as="generator_unordered",
        initializer=_start_worker,
    )
    finished = pool(joblib.delayed(_run)(number, unit) for number, unit in enumerate(units))
    layout = "{desc}: {n_fmt}/{total_fmt} |{bar:20}| {elapsed} gone, {remaining} left"
    results = dict(tqdm(finished, label, len(units), bar_format=layout, smoothing=0))
    return [results[number] for number in range(len(units))]


def _run(number: int, unit: Callable[[], Result]) -> tuple[int, Result]:
    # Freeing one large block makes glibc keep freed memory for reuse. Otherwise each training
    # step pays thousands of page faults for its temporaries.
    np.empty(31 << 20, np.uint8)
    with one_thread():
        return number, unit()


@contextmanager
def one_thread() -> Iterator[None]:
    """Rounding depends on the thread count, so fixing it makes results independent of `jobs`."""
    torch = sys.modules.get("torch")
    threads = torch and torch.get_num_threads()
    try:
        with threadpool_limits(1):
            if torch:
                torch.set_num_threads(1)
            yield
    finally:
        if torch:
            torch.set_num_threads(threads)


def _start_worker() -> None:
    # By default, loky takes a worker's import of torch for a leak, and keeps restarting it.
    process_executor._MAX_MEMORY_LEAK_SIZE = 2**31
    parent = os.getppid()

    def watch() -> None:
        """A killed kernel cannot stop its workers, so they look out for its end."""
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
