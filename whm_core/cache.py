"""A disk cache for costly stages, so that notebooks share models and a killed run resumes."""

import contextlib
import functools
import inspect
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, ParamSpec

import numpy as np
import platformdirs

from whm_core.files import DRAFTS, written_whole
from whm_core.fingerprint import NotData, changed_in_memory, digest, source_code

Arguments = ParamSpec("Arguments")
Arrays = dict[str, Any]
Mode = Literal["use", "afresh", "off"]

# The folder may be shared with other things, so only files with such names are ever removed.
_ENTRY = f"whm-{'[0-9a-f]' * 64}.npz"
_ABANDONED_AFTER_SECONDS = 600
_MODE: ContextVar[Mode] = ContextVar("how a block uses the cache", default="use")
_RUNNING: ContextVar[list[Path] | None] = ContextVar(
    "a stage's entry and checkpoints", default=None
)
_switched_on = True


def cached(stage: Callable[Arguments, Arrays]) -> Callable[Arguments, Arrays]:
    """Store a stage's named arrays under the content of its arguments and of its own code.

    No key can cover all that a user's function may read, or code that was changed in memory. In
    either case the stage is simply run.
    """
    source = source_code(stage.__module__)
    code, signature = digest(source), inspect.signature(stage)

    @functools.wraps(stage)
    def load_or_run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Arrays:
        def run(files: list[Path] | None = None) -> Arrays:
            token = _RUNNING.set(files)
            try:
                return {name: np.asarray(array) for name, array in stage(*args, **kwargs).items()}
            finally:
                _RUNNING.reset(token)

        if cache_mode() == "off" or changed_in_memory(source):
            return run()
        try:
            key = digest((code, np.__version__, signature.bind(*args, **kwargs).arguments))
        except NotData:
            key = None
        if key is None:
            return run()
        path = cache_dir() / stage.__name__ / f"whm-{key}.npz"
        if cache_mode() == "use" and (stored := _read(path)) is not None:
            return stored
        files = [path]
        arrays = run(files if cache_mode() == "use" else None)
        _write(path, arrays)
        for checkpoint in files[1:]:
            with contextlib.suppress(OSError):
                checkpoint.unlink()
        return arrays

    return load_or_run


@dataclass(frozen=True)
class Checkpoint:
    """Unfinished work, kept until its stage ends. Where nothing is cached, it keeps nothing."""

    path: Path | None

    @classmethod
    def next(cls) -> "Checkpoint":
        """A stage that is run again gets the same checkpoints, in the same order."""
        if (files := _RUNNING.get()) is None or cache_mode() != "use":
            return cls(None)
        files.append(files[0].with_name(f"whm-{digest((files[0].name, len(files)))}.npz"))
        return cls(files[-1])

    def load(self) -> Arrays | None:
        return _read(self.path) if self.path else None

    def save(self, make: Callable[[], Arrays]) -> None:
        if self.path:
            _write(self.path, make())


def cache_dir() -> Path:
    default = platformdirs.user_cache_dir("which-histories-matter")
    return Path(os.environ.get("WHM_CACHE_DIR") or default).expanduser()


@contextmanager
def cache_in(folder: Path | str) -> Iterator[None]:
    usual = os.environ.get("WHM_CACHE_DIR", "")
    os.environ["WHM_CACHE_DIR"] = str(folder)
    try:
        yield
    finally:
        os.environ["WHM_CACHE_DIR"] = usual


@contextmanager
def empty_cache() -> Iterator[None]:
    """For timing: within this block, nothing is found in the cache or left in it."""
    with tempfile.TemporaryDirectory() as folder, cache_in(folder):
        yield


def use_cache(on: bool) -> bool:
    """Switch the cache for the whole process, as a notebook must. Returns the earlier state."""
    global _switched_on
    earlier, _switched_on = _switched_on, on
    return earlier


def cache_mode() -> Mode:
    return _MODE.get() if _switched_on else "off"


@contextmanager
def in_mode(mode: Mode) -> Iterator[None]:
    """For a block, and the units that it hands out. Within "off", no other mode holds."""
    token = _MODE.set("off" if _MODE.get() == "off" else mode)
    try:
        yield
    finally:
        _MODE.reset(token)


def no_cache() -> AbstractContextManager[None]:
    """Within this block, the disk is neither read nor written."""
    return in_mode("off")


def afresh() -> AbstractContextManager[None]:
    """For timing: within this block, stages are run and stored, but never read."""
    return in_mode("afresh")


def caching_allowed(allowed: bool | None) -> AbstractContextManager[None]:
    """Obey a task's `cache` setting."""
    return no_cache() if allowed is False else nullcontext()


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, stacklevel=1)


def _read(path: Path) -> Arrays | None:
    """None if it is absent or damaged. Damage can raise nearly any error in zipfile."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            # The format's checksums cover each array, but not the list of them.
            return {name: stored[name] for name in stored["_names"].tolist()}
    except Exception:
        return None


def _write(path: Path, arrays: Arrays) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for draft in path.parent.glob(DRAFTS):  # left by a writer that was killed
            with contextlib.suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    draft.unlink()
        with written_whole(path) as draft:
            np.savez(draft, _names=list(arrays), **arrays)
    except OSError as error:
        _warn_once(
            f"The cache {cache_dir()} cannot be written ({error.strerror}), so work will be "
            "repeated."
        )


def stored_files() -> dict[Path, int]:
    """Each of the cache's own files, in a folder named for its stage, and its size in bytes."""
    sizes = {}
    for pattern in (_ENTRY, DRAFTS):
        for path in sorted(cache_dir().glob(f"*/{pattern}")):
            with contextlib.suppress(FileNotFoundError):  # a run may be using the cache
                sizes[path] = path.stat().st_size
    return sizes


def clear() -> dict[Path, int]:
    """Remove the cache's own files, and no others. Returns what `stored_files` found."""
    files = stored_files()
    for path in files:
        path.unlink(missing_ok=True)
    for stage in {path.parent for path in files}:
        with contextlib.suppress(OSError):
            stage.rmdir()
    return files
