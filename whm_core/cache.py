"""A disk cache for costly stages, so that notebooks share models and a killed run resumes."""

import contextlib
import functools
import inspect
import os
import tempfile
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, ParamSpec

import numpy as np
import platformdirs

from whm_core.fingerprint import digest, source_digest, watch_for_reloads

Arguments = ParamSpec("Arguments")
Arrays = dict[str, Any]

# The folder may be shared with other things, so only files with such names are ever removed.
_ENTRY = f"whm-{'[0-9a-f]' * 64}.npz"
_DRAFT = f".whm-{'[0-9a-f]' * 32}.writing"
_ABANDONED_AFTER_SECONDS = 600
IN_USE = ContextVar("the cache is in use", default=True)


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


@contextmanager
def no_cache() -> Iterator[None]:
    """Within this block, and in units that it hands out, the disk is neither read nor written."""
    token = IN_USE.set(False)
    try:
        yield
    finally:
        IN_USE.reset(token)


def cached(stage: Callable[Arguments, Arrays]) -> Callable[Arguments, Arrays]:
    """Store a stage's named arrays under the content of its arguments and of its own code."""
    code = source_digest(stage.__module__)
    reloaded = watch_for_reloads(stage.__module__)
    signature = inspect.signature(stage)

    @functools.wraps(stage)
    def load_or_run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Arrays:
        def run() -> Arrays:
            return {name: np.asarray(array) for name, array in stage(*args, **kwargs).items()}

        if not IN_USE.get():
            return run()
        if reloaded():
            _warn_once(
                f"The code of {stage.__name__} was reloaded: until a restart, it is not cached."
            )
            return run()
        key = digest((code, np.__version__, signature.bind(*args, **kwargs).arguments))
        path = cache_dir() / stage.__name__ / f"whm-{key}.npz"
        # Absent or damaged, it is made again. Damage can raise nearly any error in zipfile.
        with contextlib.suppress(Exception):
            return _read(path)
        arrays = run()
        try:
            _write(path, arrays)
        except OSError as error:
            _warn_once(
                f"The cache {cache_dir()} cannot be written ({error.strerror}), so work will be "
                "repeated."
            )
        return arrays

    return load_or_run


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, stacklevel=1)


def _read(path: Path) -> Arrays:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
        # The format's checksums cover each array, but not the list of them.
        return {name: stored[name] for name in stored["_names"].tolist()}


def _write(path: Path, arrays: Arrays) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    for draft in path.parent.glob(_DRAFT):  # left by a writer that was killed
        with contextlib.suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                draft.unlink()
    draft = path.with_name(f".whm-{uuid.uuid4().hex}.writing")
    try:
        with draft.open("wb") as file:
            np.savez(file, _names=list(arrays), **arrays)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def stored_files() -> dict[Path, int]:
    """Each of the cache's own files, in a folder named for its stage, and its size in bytes."""
    sizes = {}
    for pattern in (_ENTRY, _DRAFT):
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
