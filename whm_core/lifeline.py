"""A killed process cannot stop its kernels and workers, so they look out for its end."""

import contextlib
import os
import threading
import time

import psutil


def end_with(pid: int) -> None:
    """End this process as soon as that one has ended."""

    def watch() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            owner = psutil.Process(pid)  # is_running is not misled if the number is used again
            while owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
