"""Limiting numerical libraries to one thread."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits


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
