"""Taking turns to write to a folder. The system frees a killed process's lock."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import filelock


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other process is writing to the folder. If it stays empty, it is not kept."""
    new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / ".whm-lock"
    lock = filelock.FileLock(path)
    try:
        lock.acquire(timeout=2)
    except filelock.Timeout:
        print(f"Waiting for another run that is writing to {folder}", file=sys.stderr, flush=True)
        lock.acquire()
    try:
        yield
    finally:
        # While it is still held: filelock tries again if the file that it locks has gone.
        with contextlib.suppress(OSError):
            path.unlink()
        lock.release()
        if new:
            with contextlib.suppress(OSError):
                folder.rmdir()
