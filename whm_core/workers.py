"""The one level of parallelism: single-threaded units of work, on local processes or on Dask."""

import concurrent.futures
import contextlib
import ctypes
import functools
import gc
import os
import pickle
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Sequence
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import joblib
import numpy as np
import psutil

from whm_core.cache import Mode, cache_dir, cache_in, cache_mode, in_mode
from whm_core.errors import WhmError
from whm_core.fingerprint import changed_in_memory, loaded_core, package_digest
from whm_core.progress import progress_bar, reporting, reports_shown
from whm_core.threads import one_thread

if TYPE_CHECKING:
    from distributed import Client

Result = TypeVar("Result")
# Units seed torch's one generator, so a Dask worker with several threads must take them in turn.
_ONE_AT_A_TIME = threading.Lock()


class WorkersDied(WhmError):
    """One unit of work killed every worker of a cluster that took it."""


def run_units(
    units: Sequence[Callable[[], Result]], *, jobs: int | None = None, label: str | None = "Working"
) -> list[Result]:
    """Run the units on `jobs` processes (default: one a core) and return their results in order.

    If `WHM_SCHEDULER` names a Dask scheduler, they run on its workers instead. The label says what
    is being done. With none, there is no progress bar.
    """
    results = {}
    with progress_bar(None, label, len(units)) as bar, reports_shown(bar) as folder:
        shown = label and not scheduler()  # a cluster's workers may not see the folder
        numbered = [
            partial(_run, number, unit, cache_mode(), folder / str(number) if shown else None)
            for number, unit in enumerate(units)
        ]
        if (jobs == 1 and not scheduler()) or changed_in_memory(loaded_core()):
            finished = (unit() for unit in numbered)
        else:
            finished = _on_cluster(numbered) if scheduler() else _on_processes(numbered, jobs)
        for number, result in finished:
            results[number] = result
            bar.update()
    return [results[number] for number in range(len(units))]


def run_unit(unit: Callable[[], Result]) -> Result:
    """In this process, as a worker would."""
    # Freeing one large block makes glibc keep freed memory for reuse. Otherwise each training
    # step pays thousands of page faults for its temporaries.
    np.empty(31 << 20, np.uint8)
    with one_thread():
        return unit()


def _run(
    number: int, unit: Callable[[], Result], mode: Mode, report: Path | None
) -> tuple[int, Result]:
    with in_mode(mode), reporting(report):
        return number, run_unit(unit)


def _on_processes(
    units: Sequence[Callable[[], Result]], jobs: int | None
) -> Generator[Result, None, None]:
    # loky replaces a worker that has grown by 300 MB, between two units. Nothing is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
    pool = joblib.Parallel(
        n_jobs=jobs or -1,
        batch_size=1,
        return_as="generator_unordered",
        initializer=_start_worker,
        initargs=(os.getpid(),),
    )
    calls = [joblib.delayed(_with_cache)(cache_dir().absolute(), unit) for unit in units]
    # loky watches workers that it restarts only from the next call on. Without one more, a lone
    # unit that killed its worker would be waited for for ever.
    return (done for done in pool([*calls, joblib.delayed(tuple)()]) if done)


def _with_cache(folder: Path, unit: Callable[[], Result]) -> Result:
    """Workers outlive a call, and would otherwise keep the cache that they started with."""
    with cache_in(folder):
        return unit()


def _start_worker(owner: int) -> None:
    gc.set_threshold(50_000)  # or collecting takes a fifth of the time that imports do
    end_with(owner)


def end_with(pid: int) -> None:
    """End this process as soon as that one has ended: a killed one cannot stop its own."""

    def watch() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            owner = psutil.Process(pid)  # is_running is not misled if the number is used again
            while owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def scheduler() -> str | None:
    return os.environ.get("WHM_SCHEDULER") or None


def connect() -> "Client":
    try:
        import distributed
    except ImportError:
        raise WhmError('A scheduler needs the "dask" extra: pip install ".[dask]"') from None
    try:
        return distributed.Client(scheduler(), set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise WhmError(f"No Dask scheduler answers at {scheduler()}: {error}") from None


def _on_cluster(units: Sequence[Callable[[], Result]]) -> Generator[Result, None, None]:
    """Yield each unit's result as it finishes.

    A unit carries its own data, which the scheduler holds until it is done, and so can give to
    another worker if one dies. To bound that memory, units are sent only as workers need them.

    joblib's Dask backend would not do: it waits for ever for a unit that has killed its workers,
    and it runs everything in this process if only one worker has joined.
    """
    with connect() as client:
        from distributed import KilledWorker

        if not client.nthreads():
            print(f"Waiting for workers to join {scheduler()}", file=sys.stderr)
        pool = client.get_executor(pure=False)
        waiting = deque(units)
        sent: set[concurrent.futures.Future] = set()
        try:
            while waiting or sent:
                room = len(client.nthreads()) + 1 - len(sent)
                for _ in range(min(room, len(waiting))):
                    sent.add(_send(pool, waiting.popleft()))
                done, sent = concurrent.futures.wait(sent, 1, concurrent.futures.FIRST_COMPLETED)
                yield from (future.result() for future in done)
        except KilledWorker:
            raise WorkersDied(
                "Each worker that took one of the units died. They may need more memory."
            ) from None
        except Exception:
            if client.status != "running":
                raise WhmError(f"The scheduler at {scheduler()} has gone away.") from None
            raise


def _send(pool: concurrent.futures.Executor, unit: Callable[[], Any]) -> concurrent.futures.Future:
    import cloudpickle

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # scattered data can be lost
        return pool.submit(_run_on_worker, _software(), cloudpickle.dumps(unit))


def _run_on_worker(expected: dict[str, str], unit: bytes) -> Any:
    """The run's record names the sender's code and libraries, so a worker must have the same."""
    for name, found in _software().items():
        if found != expected[name]:
            raise WhmError(
                f"A Dask worker has {name} {found}, but this run has {expected[name]}. "
                "Install the same on both, and restart the workers."
            )
    _keep_freed_memory()
    with _ONE_AT_A_TIME:
        return pickle.loads(unit)()


def _keep_freed_memory() -> None:
    """Dask has glibc hand freed memory back at once, which nearly doubles a training step."""
    if sys.platform == "linux" and (set_option := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        set_option(trim_threshold, 64 << 20)
        set_option(mmap_threshold, 32 << 20)


@functools.cache
def _software() -> dict[str, str]:
    # The part after "+" names a build, and a worker's torch may be for CUDA when ours is not.
    releases = {name: metadata.version(name).split("+")[0] for name in ("numpy", "pandas", "torch")}
    return releases | {"the whm_core code": package_digest()[:12]}
