"""Running units of work on a Dask cluster."""

import concurrent.futures
import ctypes
import functools
import os
import pickle
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from importlib import metadata
from typing import TYPE_CHECKING, Any, TypeVar

from whm_core.errors import WhmError

if TYPE_CHECKING:
    from distributed import Client

Result = TypeVar("Result")
# Units seed torch's one generator, so a worker with several threads must still take them in turn.
_ONE_AT_A_TIME = threading.Lock()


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


def run(units: Sequence[Callable[[], Result]]) -> Iterator[Result]:
    """Yield each unit's result as it finishes.

    A unit carries its own data, which the scheduler holds until it is done, and so can give to
    another worker if one dies. To bound that memory, units are sent only as workers need them.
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
            raise WhmError(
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
        return pool.submit(_run_unit, _software(), cloudpickle.dumps(unit))


def _run_unit(expected: dict[str, str], unit: bytes) -> Any:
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
    from whm_core.fingerprint import package_digest

    # The part after "+" names a build, and a worker's torch may be for CUDA when ours is not.
    releases = {name: metadata.version(name).split("+")[0] for name in ("numpy", "pandas", "torch")}
    return releases | {"the whm_core code": package_digest()[:12]}
